"""One of a search's runs, which trains in a thread and can be stopped at any validation."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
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
from recsys.workflows.train import claim_run, train_run

Launch = Callable[..., dict[str, Any]]
"""Takes a `Work`, an `observer`, and by name the run and the dataset."""

_SECONDS_BETWEEN_REPORTS = 1


@dataclass(frozen=True)
class Attempt:
    name: str  # of its folder, within the search's
    trial: int
    settings: Settings
    tests: bool = False  # Only then is the test split read.


@dataclass(frozen=True)
class Report:
    steps: int
    score: float | None = None  # of a validation or, at the end, of the best
    status: Status = "unfinished"
    error: str | None = None
    run_status: RunStatus | None = None


class TrialRunner(LoopObserver):
    """After each validation the loop waits for the next call of `report`, or for `stop`."""

    def __init__(
        self, attempt: Attempt, within: StoragePath, dataset: Dataset, launch: Launch
    ) -> None:
        self._metric = attempt.settings.eval.metric
        self._reports: SimpleQueue[Report | Exception] = SimpleQueue()
        self._heard = threading.Semaphore(0)
        self._run_status, self._awaited, self._stops = RunStatus(), False, False
        run = Run.of(within / attempt.name, attempt.settings, dataset)
        arguments = (run, dataset, launch, attempt.tests)
        self._thread = threading.Thread(target=self._train, args=arguments, daemon=True)
        self._thread.start()

    def report(self) -> Report | OSError:
        """The next news, or soon the step. Raises a crash. An `OSError` would fail any trial."""
        if self._awaited:
            self._heard.release()
        try:
            report, self._awaited = self._reports.get(timeout=_SECONDS_BETWEEN_REPORTS), True
        except Empty:
            report, self._awaited = Report(self._steps), False
        if not isinstance(report, Report | OSError):
            raise report
        run_status = replace(self._run_status)
        return replace(report, run_status=run_status) if isinstance(report, Report) else report

    def stop(self) -> None:
        """Returns once the run has saved a checkpoint and its workers have ended."""
        self._stops = True
        self._heard.release()
        self._thread.join()

    def on_step(self, record: Record) -> None:
        if record.valid is not None and not self._stops:
            self._reports.put(Report(record.step, record.valid[self._metric]))
            self._heard.acquire()

    def wants_stop(self) -> bool:
        return self._stops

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
            self._reports.put(Report(result["steps"], score, "finished"))
        except KeyboardInterrupt:  # how a loop answers `stop`
            pass
        except DivergedError as error:
            self._reports.put(Report(self._steps, None, "diverged", str(error)))
        except (InputError, MemoryError, ChildProcessError) as error:
            self._reports.put(Report(self._steps, None, "failed", str(error) or "Out of memory."))
        except Exception as error:
            self._reports.put(error)
