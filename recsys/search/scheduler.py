"""Schedulers, which decide what to train next and when to stop a trial."""

import logging
import time
from abc import ABC, abstractmethod

import torch

from recsys.data.dataset import Dataset
from recsys.parallel.group import Group
from recsys.runs.writer import check_claim, claim
from recsys.search import results
from recsys.search.asha import falls_behind, rungs_for
from recsys.search.folder import Search, Trial
from recsys.search.proposals import propose
from recsys.search.space import Resolve
from recsys.search.table import describe
from recsys.search.trial_runner import Report, TrialSpec
from recsys.tasks.bound import BoundTask

_log = logging.getLogger(__name__)

_SECONDS_BETWEEN_SAVES = 10
_SECONDS_BETWEEN_LINES = 15


class TrialScheduler(ABC):
    @abstractmethod
    def has_more(self) -> bool: ...

    @abstractmethod
    def take(self) -> TrialSpec:
        """Hand out the next run to train. Call it only if `has_more`."""

    @abstractmethod
    def on_report(self, attempt: TrialSpec, report: Report) -> bool:
        """Record a run's progress or validation score. Returns False to stop the run."""


class SearchScheduler(TrialScheduler):
    """The scheduler of a search: first its unfinished and failed trials, then new ones."""

    def __init__(
        self, search: Search, dataset: Dataset, resolve: Resolve, budget: tuple[float, float]
    ) -> None:
        self._search, self._dataset, self._resolve = search, dataset, resolve
        self._most_trials, self._most_seconds = budget
        self._record = search.record
        self._waiting = [t for t in self._record.trials if t.status in ("unfinished", "failed")]
        self.running: dict[str, Trial] = {}
        self._steps_per_epoch: dict[str, int] = {}
        default = self._task({})
        uses_asha = self._record.plan.scheduler == "asha"
        self._rungs = rungs_for(default.last_step / default.steps_per_epoch) if uses_asha else []
        self._token: str | None = None
        self._clock = self._saved = 0.0

    def has_more(self) -> bool:
        if self._is_out_of_time():
            return not self._record.trials or any(trial.number == 0 for trial in self._waiting)
        has_room = len(self._record.trials) < self._most_trials
        return bool(self._waiting) or (has_room and propose(self._record) is not None)

    def take(self) -> TrialSpec:
        if self._token is None:
            self._token, self._clock = claim(self._search.path), time.monotonic()
        trial = self._waiting.pop(0) if self._waiting else self._new_trial()
        trial.status, trial.error = "unfinished", None
        task = self._task(trial.settings)
        self.running[trial.name], self._steps_per_epoch[trial.name] = trial, task.steps_per_epoch
        self._save()
        return TrialSpec(trial.name, trial.number, task.settings)

    def on_report(self, attempt: TrialSpec, report: Report) -> bool:
        trial, now = self.running[attempt.name], time.monotonic()
        self._record.seconds, self._clock = self._record.seconds + now - self._clock, now
        trial.steps = report.steps or trial.steps  # A resumed run starts at 0 until it has loaded.
        if report.status != "unfinished":
            trial.status, trial.score, trial.error = report.status, report.score, report.error
        elif report.score is not None:
            self._note_validation(trial, report.score)

        if trial.status != "unfinished" or (trial.number and self._is_out_of_time()):
            self._end(trial)
            return False
        if report.score is not None or now - self._saved > _SECONDS_BETWEEN_SAVES:
            self._save()
        return True

    def _end(self, trial: Trial) -> None:
        del self.running[trial.name]
        results.write_hparams(self._search, trial)
        self._save()
        _log.info("%s", describe(results.row(self._search, trial), self._record.plan.metric))

    def _note_validation(self, trial: Trial, score: float) -> None:
        epochs = trial.steps / self._steps_per_epoch[trial.name]
        earlier = {at: value for at, value in trial.validations.items() if at < epochs}
        trial.validations = earlier | {epochs: score}
        trial.score = max(trial.validations.values())
        # The default settings are never stopped early, so that the winner is at least as good.
        may_stop = trial.number and trial.steps < trial.last_step
        if may_stop and falls_behind(trial, self._record.trials, self._rungs):
            trial.status = "stopped"

    def _new_trial(self) -> Trial:
        values, trials = propose(self._record), self._record.trials
        assert values is not None
        last_step = self._task(values).last_step
        trials.append(Trial(number=len(trials), settings=values, last_step=last_step))
        return trials[-1]

    def _task(self, values: dict[str, object]) -> BoundTask:
        return BoundTask(self._dataset, self._resolve(values), Group(torch.device("cpu")))

    def _is_out_of_time(self) -> bool:
        return self._record.seconds >= self._most_seconds

    def _save(self) -> None:
        assert self._token is not None
        check_claim(self._search.path, self._token)
        self._search.save()
        self._saved = time.monotonic()


class ListScheduler(TrialScheduler):
    """A scheduler that trains a fixed list of runs, and stops none early."""

    def __init__(self, attempts: list[TrialSpec]) -> None:
        self._waiting = list(attempts)
        self.errors: dict[str, str] = {}
        self._logged = time.monotonic()

    def has_more(self) -> bool:
        return bool(self._waiting)

    def take(self) -> TrialSpec:
        attempt = self._waiting.pop(0)
        _log.info("Training and testing %s.", attempt.name)
        return attempt

    def on_report(self, attempt: TrialSpec, report: Report) -> bool:
        if (
            report.run_status
            and report.steps
            and time.monotonic() - self._logged > _SECONDS_BETWEEN_LINES
        ):
            _log.info("%s: step %d of %s.", attempt.name, report.steps, report.run_status.last_step)
            self._logged = time.monotonic()
        if report.error:
            self.errors[attempt.name] = report.error
        return report.status == "unfinished"
