"""A log's sessions or users as requests to a model."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from recsys.data.arrays import UNKNOWN, Ints, offsets_of, ranges
from recsys.data.examples import Examples
from recsys.data.histories import Histories
from recsys.data.summary import describe_rows
from recsys.data.vocabulary import Vocabularies
from recsys.errors import InputError
from recsys.recommender.requests import even_times
from recsys.training.run import Run

if TYPE_CHECKING:
    from recsys.data.logs.requests import Requests

_log = logging.getLogger(__name__)


class Part(NamedTuple):
    ids: pa.Array
    requests: Examples | Histories
    disliked: Histories | None = None
    skipped: int = 0  # others, of whom the model knows nothing


def log_parts(
    run: Run, vocabularies: Vocabularies, log: Any, given: Mapping[str, Any] | None
) -> Iterator[Part]:
    # Only a log needs DuckDB.
    from recsys.data.database import database
    from recsys.data.logs.locations import find_log
    from recsys.data.logs.read import read_clicks
    from recsys.data.logs.requests import requests
    from recsys.data.logs.sessions import form_sessions

    (options, earlier), users = run.log_options(given), vocabularies.users
    with database() as db:
        clicks = read_clicks(db, find_log(log, options.layout), None, options, earlier)
        if users is None:
            form_sessions(db, clicks)
        else:
            seen, disliked = run.known.histories("seen"), run.known.histories("disliked")
        facts = vars(clicks) | {"columns": clicks.columns.names, "kept": clicks.kept}
        _log.info("%s", "\n".join(describe_rows(facts)))
        answered = unknown = met = 0
        for each in requests(db, clicks, vocabularies.items):
            unknown += int((each.items == UNKNOWN).sum())
            if users is not None:
                numbers = users.encode(each.ids.to_pylist())
                part = _of_users(each, numbers, seen, disliked)
                met += int((numbers != UNKNOWN).sum())
            elif clicks.has_times and run.data.has_times:
                part = _of_sessions(each)
            else:
                part = _of_sessions(replace(each, times=even_times(run.data, len(each.times))))
            answered += len(part.ids)
            yield part
    if not answered:
        [example] = vocabularies.items.decode(np.array([0]))
        raise InputError(f"The model knows none of the log's items. Its ids are like {example!r}.")
    if users is not None and not met:
        _log.warning(
            "Warning: every user of the log is new to the model, whose ids are like %r.",
            users.ids[0].as_py(),
        )
    if unknown:
        _log.info("Rows left out because the model doesn't know their item: %s.", f"{unknown:,}")


def _of_sessions(sessions: "Requests") -> Part:
    known = sessions.items != UNKNOWN
    offsets = offsets_of(known.astype(np.int64))[sessions.offsets]
    own = np.flatnonzero(np.diff(offsets))
    start, stop = offsets[own], offsets[own + 1]
    target, wait = np.full(len(own), UNKNOWN), np.full(len(own), np.nan)
    clicks = sessions.items[known], sessions.times[known]
    examples = Examples(*clicks, start, stop, stop, target, wait)
    return Part(sessions.ids.take(own), examples, skipped=len(sessions.ids) - len(own))


def _of_users(users: "Requests", numbers: Ints, seen: Histories, disliked: Histories) -> Part:
    """A user's items are those that the run has, and then those of the log."""
    row, _ = ranges(users.offsets[:-1], users.offsets[1:])
    old = np.flatnonzero(numbers != UNKNOWN)

    def joined(earlier: Histories, wanted: Any) -> Histories:
        earlier, wanted = earlier[numbers[old]], wanted & (users.items != UNKNOWN)
        rows = np.append(old[earlier.rows], row[wanted])
        items = np.append(earlier.items, users.items[wanted])
        first = np.sort(np.unique((rows << 32) + items, return_index=True)[1])
        return replace(Histories.of(rows[first], items[first], len(numbers)), users=numbers)

    liked = joined(seen, users.liked)
    own = np.flatnonzero(liked.lengths)
    hidden = joined(disliked, ~users.liked)[own]
    return Part(users.ids.take(own), liked[own], hidden, len(numbers) - len(own))
