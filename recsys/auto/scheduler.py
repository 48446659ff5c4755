"""Try the candidates one after another, within their share of the time."""

import logging
import time

from recsys.auto.folder import AutoRun, Candidate
from recsys.runs.run import Run
from recsys.runs.writer import check_claim
from recsys.search.scheduler import TrialScheduler
from recsys.search.trial_runner import Report, TrialSpec

_log = logging.getLogger(__name__)

_SHARE = 0.5  # of the time left after preparing; the rest is for the test and catching up
_SECONDS_BETWEEN_SAVES = 15


class CandidateScheduler(TrialScheduler):
    """Scores every baseline, then trains models while there is time. None reads the test split."""

    def __init__(self, auto: AutoRun, token: str) -> None:
        """`token` is the command's claim on the folder."""
        self._auto, self._record, self._token = auto, auto.record, token
        self._clock = self._saved = time.monotonic()
        for candidate in self._record.candidates:
            if candidate.status == "failed":  # Retry: the cause may have been temporary.
                candidate.status, candidate.error = "unfinished", None

    def has_more(self) -> bool:
        return self._next() is not None

    def take(self) -> TrialSpec:
        candidate = self._next()
        assert candidate is not None
        self._save()
        if candidate.is_cut_short:  # It resumes with no step left, and so is only scored.
            saved = Run.open(self._auto.path / candidate.name).checkpoints.steps()
            candidate.settings["train.max_steps"] = max(saved, default=1)
            _log.info("%s has run out of time, and is scored as it is.", candidate.model)
        elif not candidate.is_baseline:
            _log.info("Trying %s.", candidate.model)
        self._clock, number = time.monotonic(), self._record.candidates.index(candidate)
        return TrialSpec(candidate.name, number, self._auto.settings_of(candidate))

    def on_report(self, attempt: TrialSpec, report: Report) -> bool:
        candidate, now = self._record.candidates[attempt.trial], time.monotonic()
        candidate.seconds, self._clock = candidate.seconds + now - self._clock, now
        last_step = report.run_status and report.run_status.last_step  # if it is training
        if report.status != "unfinished":
            self._end(candidate, report)
            return False
        if last_step and report.steps < last_step:
            if self._seconds_left() <= 0 and not candidate.is_cut_short:
                candidate.is_cut_short = True
                return False
            if now - self._saved > _SECONDS_BETWEEN_SAVES:
                _log.info("%s: step %d of %d.", candidate.model, report.steps, last_step)
                self._save()
        return True

    def _next(self) -> Candidate | None:
        """Return the first unfinished candidate that may run.

        A model starts only if more time is left than the slowest so far has taken. One without
        training steps can't be interrupted, and one that is stopped early seldom wins.
        """
        candidates = self._record.candidates
        slowest = max(each.seconds for each in candidates if not each.is_baseline)
        for each in candidates:
            may_run = each.is_baseline or each.seconds or self._seconds_left() > slowest
            if each.status == "unfinished" and may_run:
                return each
        return None

    def _end(self, candidate: Candidate, report: Report) -> None:
        candidate.status, candidate.error = report.status, report.error
        candidate.outcome = report.outcome
        self._save()
        if report.score is not None:
            metric, percent = self._record.metric, 100 * report.score
            _log.info("%s: validation %s %.2f%%.", candidate.model, metric, percent)

    def _seconds_left(self) -> float:
        record = self._record
        used = sum(each.seconds for each in record.candidates)
        return _SHARE * (60 * record.minutes - record.preparing) - used

    def _save(self) -> None:
        check_claim(self._auto.path, self._token)
        self._auto.save()
        self._saved = time.monotonic()
