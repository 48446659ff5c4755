"""`train("auto")`, which chooses the task and the model."""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from typing import Any

from recsys.api.launcher import launcher
from recsys.core.errors import InputError, quoted
from recsys.core.observer import Observer
from recsys.core.workers import Workers
from recsys.storage import files
from recsys.storage.files import PathLike

MINUTES = 10

_log = logging.getLogger(__name__)


def train_auto(
    data: Any,
    *,
    test: Any,
    catalogue: Any,
    log_options: Mapping[str, Any] | None,
    out: PathLike | None,
    given: Mapping[str, Any],
    minutes: float,
    workers: Workers,
    device: str,
    observers: Sequence[Observer],
    metrics_port: int | None,
    metrics_host: str,
    progress: bool,
) -> dict[str, Any]:
    """Run `train("auto")`. `given` merges the settings file with the explicit settings."""
    began = time.monotonic()
    if not isinstance(minutes, int | float) or not 0 < minutes < math.inf:
        raise InputError(f"--minutes must be a number above 0, not {quoted(minutes)}.")

    from recsys.auto.folder import AutoRun, plan
    from recsys.auto.report import write_report
    from recsys.auto.task import choose_task
    from recsys.auto.train import candidate_runner, choose_winner, result_of, winner_work
    from recsys.data.cache import Hold
    from recsys.observers.prometheus.exporter import Exporter
    from recsys.observers.trackers import Trackers
    from recsys.runs.layout import REPORT, RESULT
    from recsys.runs.run import Run
    from recsys.runs.writer import claim
    from recsys.search.monitored import monitored
    from recsys.workflows.training_data import find_dataset

    path = None if out is None else files.storage_path(out)
    choice = choose_task(data, log_options, path)
    _log.info("Task: %s. %s", *choice)
    with Hold() as hold:
        options = {**(log_options or {}), "task": choice.task}
        dataset = find_dataset(
            data, options, [choice.task], test=test, catalogue=catalogue, hold=hold
        )
        planned = plan(dataset, choice, given, minutes, time.monotonic() - began)
        path = path or files.default_folder("auto", planned.identity())
        auto = AutoRun.at(path, planned, given)
        if (path / RESULT).exists() and (path / REPORT).exists():
            _log.info("This run has already finished.")
            return result_of(auto)
        run = Run.of(path, auto.settings_of(auto.record.candidates[0]), dataset)
        status = (exporter := Exporter("auto", path)).overall.run_status
        with (
            exporter.serving(metrics_host, metrics_port),
            Trackers(run, observers) as trackers,
            launcher(workers, device, run.settings, [trackers, status], progress, path) as launch,
            files.writing_to(path),
            hold.for_run(path),
        ):
            auto = AutoRun.at(path, planned, given)  # Another process may have written meanwhile.
            if not (path / RESULT).exists():
                token = claim(path)
                _log.info("Run folder: %s", path)
                runner = candidate_runner(path, dataset, launch)
                choose_winner(auto, monitored(runner, exporter), token)
                run = Run.of(path, auto.settings_of(auto.record.winning()), dataset)
                launch(winner_work(auto, token), run=run, dataset=dataset)
            write_report(result := result_of(auto), dataset, path)
            return trackers.finish(result)
