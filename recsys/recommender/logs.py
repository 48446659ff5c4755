"""A log's sessions or users as requests to a model."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from recsys.core.errors import InputError
from recsys.core.warning_list import warn
from recsys.data.arrays import UNKNOWN, Ints, offsets_of, ranges
from recsys.data.examples import TIMES, Examples
from recsys.data.histories import Histories
from recsys.data.summary import describe_rows
from recsys.data.vocabulary import Vocabularies, Vocabulary
from recsys.recommender.requests import even_times
from recsys.runs.run import Run

if TYPE_CHECKING:
    from recsys.ingest.logs.requests import Requests

_log = logging.getLogger(__name__)


class Part(NamedTuple):
    ids: pa.Array
    requests: Examples | Histories
    disliked: Histories | None = None
    skipped: int = 0  # others, of whom the model knows nothing
    unknown: pa.Array | None = None  # ids of sessions' items that are numbered after the vocabulary


def log_parts(
    run: Run,
    vocabularies: Vocabularies,
    log: Any,
    given: Mapping[str, Any] | None,
    *,
    needs_known: bool,
) -> Iterator[Part]:
    """The log's sessions or users. With `needs_known`, those without a known item are skipped."""
    # Only a log needs DuckDB.
    from recsys.ingest.database import database
    from recsys.ingest.logs.locations import find_log
    from recsys.ingest.logs.read import read_clicks
    from recsys.ingest.logs.requests import requests
    from recsys.ingest.logs.sessions import form_sessions

    (options, earlier), users = run.log_options(given), vocabularies.users
    with database() as db:
        found = find_log(log, options.layout)
        clicks = read_clicks(db, found, None, options, earlier, known=vocabularies)
        if users is None:
            form_sessions(db, clicks)
        else:
            seen, disliked = run.known.histories("seen"), run.known.histories("disliked")
        facts = vars(clicks) | {"columns": clicks.columns.names, "kept": clicks.kept}
        _log.info("%s", "\n".join(describe_rows(facts)))
        items, size = vocabularies.items, len(vocabularies.items)
        if users is None:
            logged = db.table("SELECT DISTINCT item FROM clicks ORDER BY item")["item"]
            items = _followed_by_others(items, logged.combine_chunks())
        answered = unknown = met = 0
        for each in requests(db, clicks, items):
            is_known = (each.items != UNKNOWN) & (each.items < size)
            unknown += int((~is_known).sum())
            if users is not None:
                numbers = users.encode(each.ids.to_pylist())
                part = _of_users(each, numbers, seen, disliked)
                met += int((numbers != UNKNOWN).sum())
                answered += len(part.ids)
            else:
                has_times = clicks.has_times and run.data.has_times
                times = each.times if has_times else even_times(run.data, len(each.times))
                part = _of_sessions(replace(each, times=times), items, size, needs_known)
                answered += int(is_known.any())
            yield part
    if not answered:
        [example] = vocabularies.items.decode(np.array([0]))
        raise InputError(f"The model knows none of the log's items. Its ids are like {example!r}.")
    if users is not None and not met:
        warn(
            "every user of the log is new to the model, whose ids are like %r.",
            users.ids[0].as_py(),
        )
    if unknown:
        fate = "They are left out" if needs_known else "Only their own sessions are offered those"
        _log.info("Rows whose item the model doesn't know: %s. %s.", f"{unknown:,}", fate)


def _followed_by_others(items: Vocabulary, ids: pa.Array) -> Vocabulary:
    others = ids.filter(items.encode(ids.to_pylist()) == UNKNOWN)
    return Vocabulary(pa.concat_arrays([items.ids, others.cast(items.ids.type)]))


def _of_sessions(sessions: "Requests", items: Vocabulary, size: int, needs_known: bool) -> Part:
    """The model knows the first `size` of the `items`. A part has the ids of its own others."""
    numbers, is_known = sessions.items.copy(), sessions.items < size
    others, place = np.unique(numbers[~is_known], return_inverse=True)
    numbers[~is_known] = size + place
    known = np.diff(offsets_of(is_known.astype(np.int64))[sessions.offsets])
    own = np.flatnonzero(known) if needs_known else np.arange(len(known))
    start, stop = sessions.offsets[own], sessions.offsets[own + 1]
    target, wait = np.full(len(own), UNKNOWN), np.full(len(own), np.nan)
    examples = Examples(numbers, {TIMES: sessions.times}, start, stop, stop, target, wait)
    skipped = len(sessions.ids) - len(own)
    return Part(sessions.ids.take(own), examples, None, skipped, items.ids.take(others))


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
