"""Searches on the real Ray cluster of two nodes."""

import json
import signal
import sys
import time

import pytest

import recsys
from tests.observers.prometheus.scraper import samples, scraping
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


@pytest.mark.slow
@pytest.mark.parametrize("victims", ["trial", "driver and trial"])
def test_a_search_survives_kills_and_repeats_no_ended_trial(
    machine, cluster, dataset, tmp_path, victims
):
    rates, settings = (
        [1e30, 0.015, 0.02, 0.03, 0.04, 0.05, 0.06],
        {"train.epochs": 6, "train.patience": 99},
    )
    command = (*searching(dataset, tmp_path, rates, settings), "--scheduler=none")

    def start(disturb, status):
        """Disturbs the search once a trial has ended."""
        with machine.start(*command) as process:
            try:
                lines = [process.stderr.readline()]
                while lines[-1] and not lines[-1].startswith("Trial "):
                    lines.append(process.stderr.readline())
                disturb(process)
                out, errors = process.stdout.read(), "".join(lines) + process.stderr.read()
                assert process.wait() == status, errors
            finally:
                process.kill()
        return out, errors

    def kill_a_trial(_):
        while not (
            found := [p for p in cluster.node.family() if "ray::_Trial" in "".join(p.cmdline())]
        ):
            assert time.monotonic() < deadline
            time.sleep(0.05)
        found[0].kill()

    deadline, errors = time.monotonic() + 300, ""
    if "driver" in victims:
        errors += start(lambda process: process.kill(), -signal.SIGKILL)[1]
        errors += start(lambda process: process.send_signal(signal.SIGINT), 130)[1]
    with scraping(every=0.5) as (port, texts):
        command += ("--metrics-port", port)
        out, last = start(kill_a_trial, 0)
    result, errors = json.loads(out), errors + last

    assert "2 at a time, each on one CPU" in errors and "Ray dashboard: http://127.0.0.1" in errors
    assert "Traceback" not in errors
    losses = [sample for text in set(texts) for sample in samples(text, "recsys_loss")]
    # If Tune drops the killed trial, that keeps its slot until it has run again.
    assert {sample.labels["slot"] for sample in losses} in ({"0", "1"}, {"0", "1", "2"})
    assert statuses(result) == ["finished", "diverged", *["finished"] * 6]
    assert [errors.count(f"Trial {number} ") for number in range(8)] == [1] * 8
    for trial in result["trials"][:-1]:
        assert [line["step"] for line in history(trial["run"])] == [*range(1, trial["steps"] + 1)]
    assert recsys.evaluate(result["best"]["run"])["metrics"] == result["best"]["test"]


@pytest.mark.slow
def test_a_stopped_trial_frees_its_workers(machine, dataset, tmp_path):
    """The winner's test needs both CPUs of the cluster, right after the stopped trial."""
    command = searching(dataset, tmp_path, [1e-7], {"train.epochs": 9, "train.patience": 99})
    result = json.loads(machine.run(*command, "--workers", 2))

    assert statuses(result) == ["finished", "stopped"] and result["best"]["test"]
    assert len(history(result["trials"][1]["run"])) < result["best"]["steps"]
    assert machine.run(sys.executable, "-c", FREE_CPUS).split()[-1] == "2.0"


@pytest.mark.slow
def test_an_experiment_spreads_every_session_model_over_the_cluster(machine, dataset, tmp_path):
    study, options = "experiments/gng-ode/same-recipe.yaml", ("--data", dataset.path, "--json")
    command = ("recsys", "experiment", study, *options, *set_options(SMALL))

    spread = json.loads(machine.run(*command, "--ray", "--out", tmp_path / "ray"))
    one_thread = ("env", "OMP_NUM_THREADS=1")  # as on Ray. More would round otherwise.
    alone = json.loads(machine.run(*one_thread, *command, "--out", tmp_path / "alone"))

    assert len(spread["groups"]) == 16 and not spread["failed"]
    assert [g["metrics"] for g in spread["groups"]] == [g["metrics"] for g in alone["groups"]]
