"""Run `train auto`: try the candidates, name the winner, and make it the folder's model."""

import logging
from collections.abc import Iterator
from functools import partial
from typing import Any

from recsys.auto.folder import AutoRun, Candidate
from recsys.auto.lead import lead_of
from recsys.auto.scheduler import CandidateScheduler
from recsys.core.errors import InputError
from recsys.core.warning_list import warn, warnings_so_far
from recsys.data.dataset import Dataset
from recsys.parallel.group import Work, launch_here
from recsys.runs.layout import REPORT
from recsys.runs.run import Run
from recsys.runs.writer import check_claim
from recsys.search.local import run_here
from recsys.search.trial_runner import Launch
from recsys.search.tune import Runner
from recsys.storage.files import StoragePath
from recsys.workflows.winner import finish_winner

_log = logging.getLogger(__name__)


def candidate_runner(path: StoragePath, dataset: Dataset, launch: Launch) -> Runner:
    """Run each candidate on all of the workers or, if it trains no weights, in this process."""

    def launch_one(work: Work, run: Run, **others: Any) -> dict[str, Any]:
        if run.settings.model_type.has_loss():
            return launch(work, run=run, **others)
        return launch_here(work, device="cpu", run=run, **others)

    return partial(run_here, within=path, dataset=dataset, launch=launch_one)


def choose_winner(auto: AutoRun, runner: Runner, token: str) -> None:
    """Try the candidates and store which is best on validation data, unless that is stored."""
    if (record := auto.record).winner is None:
        runner(CandidateScheduler(auto, token))
        for each in record.candidates:
            if each.is_baseline and each.outcome is None:  # The comparison needs every baseline.
                raise InputError(f"The baseline {each.model} could not be scored. {each.error}")
        record.winner = record.ranked()[0].model
        check_claim(auto.path, token)
        auto.save()
    _log.info("%s is the best on the validation split.", record.winner)
    for text in _shortfalls(auto):
        warn("%s", text)


def winner_work(auto: AutoRun, token: str) -> partial[dict[str, Any]]:
    """The `Work` that tests the winner and lets it catch up, given its `run` and `dataset`."""
    winner = auto.record.winning()
    assert winner.outcome is not None
    return partial(
        finish_winner,
        trial=winner.name,
        outcome=winner.outcome,
        token=token,
        warnings=warnings_so_far(),
    )


def result_of(auto: AutoRun) -> dict[str, Any]:
    """The result of `train`, and what `auto` adds to it."""
    record, run = auto.record, Run.open(auto.path)
    return run.result() | {
        "task": record.task,
        "task_reason": record.task_reason,
        "metric": record.metric,
        "candidates": [_row(auto, each) for each in record.ranked()],
        "lead": lead_of(run),
        "learned_valid": run.data.learned_valid,
        "report": str(auto.path / REPORT),
    }


def _row(auto: AutoRun, candidate: Candidate) -> dict[str, Any]:
    status = {"unfinished": "skipped"}.get(candidate.status, candidate.status)
    return {
        "model": candidate.model,
        "baseline": candidate.is_baseline,
        "status": "stopped" if status == "finished" and candidate.is_cut_short else status,
        "score": auto.record.score(candidate),
        "steps": candidate.outcome.steps if candidate.outcome else 0,
        "seconds": candidate.seconds,
        "error": candidate.error,
    }


def _shortfalls(auto: AutoRun) -> Iterator[str]:
    """Warn of the models that failed, and of a main model that lacked the time to finish."""
    models = [each for each in auto.record.candidates if not each.is_baseline]
    yield from (f"{each.model} is left out. {each.error}" for each in models if each.error)
    if (main := models[0]).is_cut_short or main.status == "unfinished":
        when = "finished" if main.is_cut_short else "begun"
        yield f"the time ran out before {main.model} had {when}. More --minutes may do better."
