"""Searches on the real Ray cluster of two nodes."""

import json
import signal
import sys

import pytest

import recsys
from tests.support import SMALL, history, set_options

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("cluster")]

FREE_CPUS = "import ray, time; ray.init(); time.sleep(2); print(ray.available_resources()['CPU'])"


def searching(dataset, folder, rates, settings):
    (folder / "space.json").write_text(json.dumps({"train.lr": rates}))
    options = ("--data", dataset.path, "--out", folder / "search", "--space", folder / "space.json")
    job = (sys.executable, "jobs/tune.py", "gng-ode", "--search", "grid", "--json")
    return (*job, *options, *set_options(SMALL | settings))


def statuses(result):
    return [trial["status"] for trial in sorted(result["trials"], key=lambda t: t["trial"])]


def test_a_killed_and_then_interrupted_search_repeats_no_ended_trial(machine, dataset, tmp_path):
    settings = {"train.epochs": 6, "train.patience": 99}
    command = (
        *searching(dataset, tmp_path, [1e30, 0.01, 0.02, 0.03], settings),
        "--scheduler=none",
    )
    errors = ""
    for ending, how, status in (("finished", signal.SIGKILL, -9), ("", signal.SIGINT, 130)):
        with machine.start(*command) as process:
            try:
                for line in process.stderr:
                    errors += line
                    if line.startswith("Trial ") and ending in line:
                        break
                process.send_signal(how)
                errors += process.communicate(timeout=120)[1]
            finally:
                process.kill()
        assert process.returncode == status, errors
    with machine.start(*command) as process:
        out, last = process.communicate(timeout=300)
    result, errors = json.loads(out), errors + last

    assert "2 at a time, each on one CPU" in errors and "Ray dashboard: http://127.0.0.1" in errors
    assert "Traceback" not in errors
    assert statuses(result) == ["finished", "diverged", "finished", "finished", "finished"]
    assert [errors.count(f"Trial {number} ") for number in range(5)] == [1] * 5
    for trial in result["trials"][:4]:
        assert [line["step"] for line in history(trial["run"])] == [*range(1, trial["steps"] + 1)]
    assert recsys.evaluate(result["best"]["run"])["metrics"] == result["best"]["test"]


def test_a_stopped_trial_frees_its_workers(machine, dataset, tmp_path):
    """The winner's test needs both CPUs of the cluster, right after the stopped trial."""
    command = searching(dataset, tmp_path, [1e-7], {"train.epochs": 9, "train.patience": 99})
    result = json.loads(machine.run(*command, "--workers", 2))

    assert statuses(result) == ["finished", "stopped"] and result["best"]["test"]
    assert len(history(result["trials"][1]["run"])) < result["best"]["steps"]
    assert machine.run(sys.executable, "-c", FREE_CPUS).split()[-1] == "2.0"
