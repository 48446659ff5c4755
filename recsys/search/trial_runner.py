"""Train one of a search's runs in a thread, so that it can be stopped at any validation."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath
from queue import Empty, SimpleQueue
from typing import Any

from recsys.core.errors import DivergedError, InputError
from recsys.core.loop_observer import LoopObserver, Observers
from recsys.core.observer import Record
from recsys.data.dataset import Dataset
from recsys.observers.prometheus.run_status import RunStatus
from recsys.observers.trackers import Trackers
from recsys.runs.resume import finished_result
from recsys.runs.run import Run
from recsys.search.folder import Status
from recsys.settings.run_settings import Settings
from recsys.storage import files
from recsys.storage.files import StoragePath
from recsys.workflows.train import Validated, claim_run, train_run

Launch = Callable[..., dict[str, Any]]
"""A function that runs a job. It takes a `Work`, and an `observer`, `run` and `dataset` by name."""

_SECONDS_BETWEEN_REPORTS = 1


@dataclass(frozen=True)
class TrialSpec:
    """A run to train: a trial, a repeat of the best one, or a run of an experiment."""

    name: str  # of its folder, within the search's
    trial: int
    settings: Settings
    tests: bool = False  # Only then is the test split read.


@dataclass(frozen=True)
class Report:
    """A run's progress, as its scheduler gets it."""

    steps: int
    score: float | None = None  # of a validation or, at the end, of the best
    status: Status = "unfinished"
    error: str | None = None
    run_status: RunStatus | None = None
    outcome: Validated | None = None  # at the end of a run that doesn't test


class TrialRunner(LoopObserver):
    """A run in a thread. After each validation it pauses until the next `report`, or `stop`."""

    def __init__(
        self, attempt: TrialSpec, within: StoragePath, dataset: Dataset, launch: Launch
    ) -> None:
        self._metric = attempt.settings.eval.metric
        self._reports: SimpleQueue[Report | Exception] = SimpleQueue()
        self._may_continue = threading.Semaphore(0)
        self._run_status, self._is_paused, self._stopping = RunStatus(), False, False
        run = Run.of(within / attempt.name, attempt.settings, dataset)
        run = replace(run, depth=len(PurePosixPath(attempt.name).parts))
        arguments = (run, dataset, launch, attempt.tests)
        self._thread = threading.Thread(target=self._train, args=arguments, daemon=True)
        self._thread.start()

    def report(self) -> Report | OSError:
        """Wait up to a second for a score or the run's end, or else report its current step.

        A crash is raised. An `OSError` is returned: it would fail every trial, so none is retried.
        """
        if self._is_paused:
            self._may_continue.release()
        try:
            report, self._is_paused = self._reports.get(timeout=_SECONDS_BETWEEN_REPORTS), True
        except Empty:
            report, self._is_paused = Report(self._steps), False
        if not isinstance(report, Report | OSError):
            raise report
        run_status = replace(self._run_status)
        return replace(report, run_status=run_status) if isinstance(report, Report) else report

    def stop(self) -> None:
        """Stop the run, and wait until it has saved a checkpoint and its workers have ended."""
        self._stopping = True
        self._may_continue.release()
        self._thread.join()

    def on_step(self, record: Record) -> None:
        if record.valid is not None and not self._stopping:
            self._reports.put(Report(record.step, record.valid[self._metric]))
            self._may_continue.acquire()

    def wants_stop(self) -> bool:
        return self._stopping

    @property
    def _steps(self) -> int:
        return self._run_status.step or 0

    def _train(self, run: Run, dataset: Dataset, launch: Launch, tests: bool) -> None:
        try:
            with files.writing_to(run.path), Trackers(run) as trackers:
                finished_result(run)  # Refuses another run's folder.
                work = partial(train_run, token=claim_run(run, dataset), tests=tests)
                observer = Observers(self._run_status, trackers, self)
                result = trackers.finish(launch(work, observer=observer, run=run, dataset=dataset))
            score = result["valid"] and result["valid"][self._metric]
            outcome = None if tests else Validated(**result)
            self._reports.put(Report(result["steps"], score, "finished", outcome=outcome))
        except KeyboardInterrupt:  # The loop raises this after `stop`.
            pass
        except DivergedError as error:
            self._reports.put(Report(self._steps, None, "diverged", str(error)))
        except (InputError, MemoryError, ChildProcessError) as error:
            self._reports.put(Report(self._steps, None, "failed", str(error) or "Out of memory."))
        except Exception as error:
            self._reports.put(error)
