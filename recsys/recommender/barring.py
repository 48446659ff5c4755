"""Find the items that events such as "shown" or "disliked" block for a user or a session.

Such a block (a "bar") lasts until a later event shows interest in the item. Either event may be
stored with the run or come with the request. Bars match by id, so they also apply to items that the
model didn't train on.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recsys.data.arrays import (
    UNKNOWN,
    Bools,
    Ints,
    changes,
    offsets_of,
    pack,
    ranges,
    stable_order,
)
from recsys.data.examples import TIMES
from recsys.data.histories import Histories
from recsys.data.queries import OwnClicks, QueryBatch
from recsys.data.request_batch import NO_TIME, RequestBatch
from recsys.data.times import latest_plausible_time
from recsys.data.vocabulary import Vocabulary

_JUST_NOW = 2**63 - 1  # the time given to an event without a timestamp


class StoredBars:
    """A run's barring events, indexed by user."""

    def __init__(self, table: pa.Table, log_end: int | None) -> None:
        """`table` is that of `StoredIds.bars`, and `log_end` the time of the run's last click."""
        users = table["user"].combine_chunks().dictionary_encode()
        user = users.indices.to_numpy()
        order = stable_order(user)
        self._users = Vocabulary(users.dictionary)
        self._offsets = offsets_of(np.bincount(user, minlength=len(self._users) + 1))
        self._items = table["item"].combine_chunks().take(order)
        self._times = table["time"].to_numpy()[order]
        is_future_log = (log_end or 0) > (limit := latest_plausible_time())
        dated = self._times if is_future_log else self._times[self._times <= limit]
        self.last_time = int(dated.max()) if len(dated) else None

    def of(self, users: Sequence[str | None]) -> tuple[Ints, list[str], Ints]:
        """Return these users' bars as (index into `users`, item id, time)."""
        user = self._users.encode([id_ or "" for id_ in users] if len(self._users) else [])
        user[user == UNKNOWN] = len(self._users)
        row, bar = ranges(self._offsets[user], self._offsets[user + 1])
        return row, self._items.take(bar).to_pylist(), self._times[bar]


class _Events(NamedTuple):
    row: Ints  # the request
    column: Ints  # of the item's score, or UNKNOWN if the model gives it none
    time: Ints
    is_bar: Bools


def with_bars(queries: QueryBatch, requests: RequestBatch, stored: StoredBars) -> QueryBatch:
    """Attach to each query the bars in force at its time, from `stored` and from `requests`."""
    bar_row, bar_ids, bar_time = stored.of(requests.user_ids)
    if not (len(bar_row) or requests.barring.any()):
        return queries
    own = queries.own_clicks()
    row, is_event = requests.rows(), requests.liked | requests.barring
    time = np.where(requests.is_timed[row], requests.columns[TIMES], _JUST_NOW)
    row, ids = np.append(bar_row, row), bar_ids + requests.item_ids()
    column = _columns(queries, own, row, ids, requests.known)
    is_bar = np.append(np.ones(len(bar_row), bool), requests.barring)
    events = _Events(row, column, np.append(bar_time, time), is_bar)

    at = requests.at[row]
    has_happened = (at == NO_TIME) | (events.time == _JUST_NOW) | (events.time < at + is_bar)
    limit = latest_plausible_time()
    has_happened |= is_bar & (events.time > limit) & (at <= limit)  # Its date is wrong.
    counts = np.append(np.ones(len(bar_row), bool), is_event) & has_happened & (column != UNKNOWN)
    events = _Events(*(each[counts] for each in events))
    if len(own.row):  # A stored interaction can also lift a bar.
        earlier = own.row, own.column, own.values[TIMES], np.zeros(len(own.row), bool)
        events = _Events._make(map(np.append, earlier, events))
    return replace(queries, barred=_last_bars(events, len(queries)))


def _columns(
    queries: QueryBatch, own: OwnClicks, row: Ints, ids: list[str], known: Vocabulary
) -> Ints:
    """Return each item's score column. An unknown item has one only if the query contains it."""
    column, is_unknown = known.encode(ids), own.column >= len(known)
    if is_unknown.any():
        rows, columns = own.row[is_unknown], own.column[is_unknown]
        pairs = zip(rows.tolist(), queries.unknown_ids(rows, columns).to_pylist(), strict=True)
        found = dict(zip(pairs, columns.tolist(), strict=True))
        for index in np.flatnonzero(column == UNKNOWN):
            column[index] = found.get((row[index], ids[index]), UNKNOWN)
    return column


def _last_bars(events: _Events, rows: int) -> Histories:
    """Keep the items whose last event is a bar. Equal times keep the given order."""
    pair = pack(events.row, events.column)
    latest_first = np.lexsort((events.time, pair))[::-1]
    last = latest_first[changes(pair[latest_first])]
    last = last[events.is_bar[last]]
    return Histories.of(events.row[last], events.column[last], rows)
