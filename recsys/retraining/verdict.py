"""The rules that decide whether a day's model is published. `docs/retraining.md` states them."""

from collections.abc import Callable
from typing import NamedTuple

from recsys.comparison.ranked_examples import stored_ranks
from recsys.core.arguments import argument
from recsys.core.errors import InputError
from recsys.core.warning_list import warn
from recsys.data.times import format_time, latest_plausible_time
from recsys.evaluation.metrics import Metrics
from recsys.evaluation.significance import FEWEST_UNITS
from recsys.retraining.journal import Journal, Outcome
from recsys.retraining.new_rows import DayData, DayLog
from recsys.retraining.scores import Comparison, Hits
from recsys.runs.run import Run

_PATIENCE = 3  # After this many suspect days in a row, assume that the data has really changed.


class Verdict(NamedTuple):
    outcome: Outcome
    reason: str
    rows: DayData  # the new ones
    usual: Metrics
    run: Run | None = None
    comparison: Comparison | None = None


def judge_day(
    log: DayLog, journal: Journal, train: Callable[[DayData], Run], *, force: bool
) -> Verdict:
    """Check the day's data with the live model, and only then train and compare a new one."""
    live, learned_until = log.live, log.live.data.last_time or 0
    rows = log.new_rows(since=journal.left_out_until(learned_until))
    if not rows.has_new_rows:
        reason = f"The log has nothing to learn after {format_time(learned_until)}."
        return Verdict("nothing_new", reason, rows, {})
    if not force:
        _refuse_future(rows.end, learned_until)
    journal.forget(live.path.name, rows.end)
    if not (usual := journal.usual()):
        warn("%s has no test or validation score, so this log can't be checked by it.", live.path)
    if shortfall := rows.live_hits.shortfall(usual):
        low = f"On this log's latest rows, the live model's {shortfall}."
        if not force and journal.low_days_in_a_row() < _PATIENCE:
            return Verdict("suspect", f"{low} {_advice()}", rows, usual)
        warn("%s A new model is trained all the same.", low)
    elif not force:
        rows = _without_suspect_days(log, rows, journal.suspect_ends(learned_until), usual)
        if not rows.has_new_rows:
            return Verdict("nothing_new", "Only suspect rows are left to learn.", rows, {})

    if rows.live_hits.are_few and not force:
        advice = f"Keep these rows in the next log, or give {argument('force')}."
        return Verdict("undecided", f"{_too_little(rows)} {advice}", rows, usual)
    data = rows if live.settings.model_type.has_loss() else log.whole(rows)
    run = train(data)
    ranks = data.live_ranks
    comparison = None if ranks is None else Comparison.of(live, ranks, run)
    outcome, reason = _by_comparison(comparison) if comparison else ("undecided", _too_little(rows))
    if shortfall and comparison and (still := Hits.of(run, stored_ranks(run)).shortfall(usual)):
        outcome, reason = "suspect", f"Even after training on this log, the {still}."
    if force and outcome != "published":
        outcome, reason = "published", f"{reason} {argument('force')} overrules that."
    elif outcome == "suspect":
        reason += f" {_advice()}"
    return Verdict(outcome, reason, rows, usual, run, comparison)


def _refuse_future(end: int, learned_until: int) -> None:
    """Refuse a log that ends in the future, unless the live model's did too."""
    if learned_until <= latest_plausible_time() < end:
        raise InputError(
            f"The log ends in the future, at {format_time(end)}. A model that learned it would "
            f"take every later day for an old one. Repair its times, or give {argument('force')}."
        )


def _too_little(rows: DayData) -> str:
    if rows.start == rows.end:
        return (
            "All new rows have the same time, as when a log has only dates, so none can be held "
            "out to compare a new model with the live one."
        )
    return (
        "There is too little new data to compare a new model with the live one. The latest new "
        f"rows, which are held out for that, need at least {FEWEST_UNITS} {rows.live.task.owner}s."
    )


def _by_comparison(comparison: Comparison) -> tuple[Outcome, str]:
    if comparison.is_worse:
        return "worse", f"The new model is worse: {comparison}."
    if comparison.is_unclear:
        return "undecided", f"The new model may be worse, or unlucky: {comparison}."
    if comparison.new < comparison.live:
        return "published", f"The new model is lower, but within chance: {comparison}."
    return "published", f"The new model is no worse: {comparison}."


def _without_suspect_days(log: DayLog, rows: DayData, ends: list[int], usual: Metrics) -> DayData:
    """Exclude the rows up to the latest suspect day that still looks suspect in this log."""
    for until in (end for end in ends if rows.start < end <= rows.end):
        if log.new_rows(since=rows.since, until=until).live_hits.shortfall(usual):
            break
    else:
        return rows
    suspect = f"the new rows before {format_time(until)} are still suspect"
    if not log.live.settings.model_type.has_loss():
        warn("%s. This model is built from all of the log, so remove them from it.", suspect)
        return rows
    warn("%s, and are left out.", suspect)
    return log.new_rows(since=until)


def _advice() -> str:
    return f"Check the log's ids and times. If they are right, give {argument('force')}."
