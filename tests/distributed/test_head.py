"""Training on the workers of a real Ray head."""

import json
import re
import shlex
import signal
import time
import urllib.error
import urllib.request
from pathlib import Path

import pytest

import recsys
from recsys.training.run import Run
from tests.support import NO_DROPOUT, SMALL, history, losses, set_options, train

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("head")]


def training(dataset, out, settings, workers=2):
    options = ("--data", dataset.path, "--out", out, "--workers", workers, "--json")
    return ("recsys", "train", "gng-ode", *options, *set_options(SMALL | settings))


def test_ray_workers_agree_with_one_process(machine, dataset, tmp_path):
    settings = NO_DROPOUT | {"train.max_steps": 20}
    alone = train(dataset, tmp_path / "alone", settings)
    result = json.loads(machine.run(*training(dataset, tmp_path / "ray", settings)))

    assert losses(result["run"]) == pytest.approx(losses(alone["run"]), abs=1e-4)
    assert result["test"] == pytest.approx(alone["test"], abs=0.005)


@pytest.mark.parametrize(
    ("form", "script"), [([], "gngode"), (["--working-dir", "."], "godecf")], ids=str
)
def test_the_printed_command_submits_the_job(machine, head, form, script):
    submit, _, job = (
        re.search(r"Submit: +(.*)", head)[1].replace("gngode", script).partition(" -- ")
    )
    settings = set_options(SMALL | {"train.max_steps": 5})
    log = machine.run(*shlex.split(submit), *form, "--", *shlex.split(job), *settings)

    # Lines after the job's own are Ray's verdict.
    ending = re.search(r"2 CPU workers(?s:.*)ndcg@20(?s:.*)\nModel: (.*)\n(.*SUCC.*\n)+\s*$", log)
    assert ending, log
    run = Path(ending[1])
    assert run.parent == machine.home / "runs"
    assert len(recsys.load(run).recommend(["coffee-03"])["items"]) == 20


def test_the_head_takes_no_request_without_its_token(head):
    dashboard = re.search(r"Dashboard: +(\S+)", head)[1]
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    with pytest.raises(urllib.error.HTTPError, match="401"):
        direct.open(f"{dashboard}/api/jobs/")


def test_more_workers_than_the_cluster_can_hold_are_refused(machine, dataset, tmp_path):
    errors = machine.run(*training(dataset, tmp_path / "run", {}, workers=3), status=2)

    assert "3 workers need a CPU each, and the Ray cluster can have at most 2" in errors
    assert not (tmp_path / "run").exists()


def test_a_workers_divergence_reaches_the_user_as_a_message(machine, dataset, tmp_path):
    errors = machine.run(*training(dataset, tmp_path, {"train.lr": 1e30}), status=2)

    assert "Error: Training stopped at step" in errors and "Traceback" not in errors
    assert any(tmp_path.glob("diverged-*"))


def test_ctrl_c_has_the_workers_save_a_checkpoint(machine, dataset, tmp_path):
    endless = {"train.epochs": 10**6, "eval.every": 10**6, "train.checkpoint_every": 10**6}
    with machine.start(*training(dataset, tmp_path, endless)) as process:
        try:
            next(line for line in process.stderr if "2 CPU workers" in line)
            time.sleep(0.5)
            process.send_signal(signal.SIGINT)
            errors = process.communicate(timeout=120)[1]
        finally:
            process.kill()

    assert process.returncode == 130 and "Traceback" not in errors
    [step] = Run.open(tmp_path).checkpoints.steps()
    train(dataset, tmp_path, endless | {"train.max_steps": step + 2})
    assert [line["step"] for line in history(tmp_path)] == list(range(1, step + 3))


def test_bench_runs_on_workers(machine, dataset):
    options = ("--data", dataset.path, *set_options(SMALL), "--seconds", 0, "--json")
    figures = json.loads(machine.run("recsys", "bench", "gng-ode", "--workers", 2, *options))

    assert figures["workers"] == 2 and figures["examples_per_second"] > 0
