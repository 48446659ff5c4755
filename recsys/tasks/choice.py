"""Choose the session or the history task for a log, and give the reason.

Collaborative filtering is never chosen: a history model reads the same log, and its order too.
"""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from recsys.core.errors import InputError
from recsys.tasks import prepare_options
from recsys.tasks.history import HistoryTask
from recsys.tasks.session import SessionTask

if TYPE_CHECKING:
    from recsys.ingest.files.locations import Log

_LEAST_RETURNING = 0.5  # the share of rows from returning users at which the history task is chosen


class Choice(NamedTuple):
    task: str
    reason: str  # as a sentence


SYNTHETIC = Choice(SessionTask.name, "No data was given, and the synthetic shop has sessions.")


def task_for_options(given: Mapping[str, Any]) -> Choice | None:
    """The task that the `given` options name, or that one of them needs."""
    if "task" in given:
        return Choice(prepare_options(given).task, "It was asked for with --task.")
    for task, other in ((SessionTask, HistoryTask), (HistoryTask, SessionTask)):
        for key in task.own_options:
            if given.get(key, False) is not False and key not in other.own_options:
                return Choice(task.name, f"The option --{key.replace('_', '-')} calls for it.")
    return None


def task_for_log(log: "Log", given: Mapping[str, Any]) -> Choice:
    """Take a log as histories if most of it is of users who come back, and else as sessions."""
    from recsys.ingest.logs.returning import count_returning

    options = prepare_options({**given, "task": HistoryTask.name})
    try:
        found = count_returning(log, options)
    except InputError:  # Errors other than a missing user column recur when it is prepared.
        return Choice(SessionTask.name, "No column of the log was recognised as its users.")
    if found.users < 2:
        return Choice(SessionTask.name, "Fewer than two of the log's users came back.")
    if not found.has_times and found.has_sessions:
        return Choice(SessionTask.name, "The log has sessions or orders, but no times.")
    who = "came back for another visit" if found.has_times else "have several"
    share = f"{int(100 * found.share)}% of the log's rows are of users who {who}"
    if found.share < _LEAST_RETURNING:
        return Choice(SessionTask.name, f"Only {share}, so most visitors have no history.")
    return Choice(HistoryTask.name, f"{share}, so their histories are used.")
