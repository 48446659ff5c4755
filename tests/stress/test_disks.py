"""On a full or read-only disk a command says so, and the same command succeeds once it can."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import set_options

APART = ["unshare", "--map-root-user", "--mount"]


@pytest.mark.slow
def test_each_writer_on_a_real_disk(released, tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = [*APART, "mount", "-t", "tmpfs", "small", disk]
    if not shutil.which("unshare") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("this system has no mount namespaces")
    log = tmp_path / "log.csv"
    log.write_text("user,item\n" + "".join(f"{n // 40},{n % 7}\n" for n in range(2000)))
    data, run = released / "session/data", released / "session/run"
    settings = ["--config", run / "settings.yaml", *set_options({"train.max_steps": 6})]
    users = released / "collaborative/run"
    commands = {
        "prepare": (["prepare", log, "--out", disk / "data"], ["4k", "12k"]),
        "temporary": (["prepare", log, "--out", tmp_path / "data"], ["4k"]),
        "cached": (["train", "popular", "--data", log], ["4k"]),
        "train": (
            ["train", "gng-ode", "--data", data, "--out", disk / "run", *settings],
            [f"{size}k" for size in (4, 12, 20, 28, 100, 140)],
        ),
        "export": (["export", run, "--out", disk / "export"], ["4k", "40k"]),
        "lists": (["recommend", users, "-k", "100", "--output", disk / "lists.csv"], ["4k"]),
    }
    plans = {name: (words, ["read-only", *sizes]) for name, (words, sizes) in commands.items()}
    script = [sys.executable, Path(__file__).with_name("small_disk.py"), disk]
    found = json.loads(subprocess.check_output([*APART, *script, json.dumps(plans, default=str)]))

    for name, attempts in found.items():
        for attempt in attempts:
            size, first, then = attempt.values()
            cause = "Read-only file system" if size == "read-only" else "Make room on the disk"
            assert first["status"] in (1, 2) and cause in first["err"], (name, size, first)
            assert "Traceback" not in first["err"] and then["status"] == 0, (name, size, then)
    scores = [json.loads(attempt["then"]["out"])["test"] for attempt in found["train"]]
    assert all(each == scores[0] for each in scores)
