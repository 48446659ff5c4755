"""Bars: events such as "disliked" that block an item for a user until they show interest in it."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from recsys.data.arrays import UNKNOWN, Ints, changes, offsets_of, ranges, unpack
from recsys.data.histories import Histories
from recsys.data.pairs import pack_pairs, pair_numbers
from recsys.data.visits import Timelines
from recsys.data.vocabulary import Vocabulary

BARRED = "barred.parquet"

BARS = pa.schema({"user": pa.string(), "item": pa.string(), "time": pa.int64()})
"""In a log without times, a bar's time lies just before the position of its user's next row."""

_NEVER = np.iinfo(np.int64).max


def distinct_bars(*tables: pa.Table) -> pa.Table:
    every = pa.concat_tables(tables).group_by(BARS.names, use_threads=False).aggregate([])
    return every.cast(BARS)


@dataclass(frozen=True)
class Bars:
    """Bars as index arrays. One applies to a request at `t` if `time < t <= until`."""

    user: Ints  # [bars], in ascending order
    item: Ints  # [bars]
    time: Ints  # [bars]
    until: Ints  # [bars], the time of the row that lifts it

    @classmethod
    def of(
        cls, bars: pa.Table, users: Vocabulary, items: Vocabulary, rows: Timelines | None = None
    ) -> Self:
        """Index a `BARS` table, dropping unknown ids. A user's later row in `rows` lifts a bar."""
        if not len(bars):
            return cls(*np.zeros((4, 0), np.int64))
        pair, time = pair_numbers(bars, users, items), bars["time"].to_numpy()
        pair, time = pair[pair != UNKNOWN], time[pair != UNKNOWN]
        order = np.lexsort((time, pair))
        pair, time = pair[order], time[order]
        until = np.full(len(pair), _NEVER) if rows is None else _next_row(pair, time, rows)
        is_first = changes(pair) | changes(until)  # To bar an item again changes nothing.
        user, item = unpack(pair[is_first])
        return cls(user, item, time[is_first], until[is_first])

    def __len__(self) -> int:
        return len(self.user)

    def in_force(self, users: Ints, at: Ints | None = None) -> Histories:
        """The items that are barred for each of `users` at that time, or else at the end."""
        row, bar = ranges(self.user.searchsorted(users), self.user.searchsorted(users, "right"))
        asked = _NEVER if at is None else at[row]
        holds = (self.time[bar] < asked) & (asked <= self.until[bar])
        offsets = offsets_of(np.bincount(row[holds], minlength=len(users)))
        return Histories(users, offsets, self.item[bar[holds]])


def _next_row(pair: Ints, time: Ints, rows: Timelines) -> Ints:
    """For each packed (user, item) pair, the time of its first row after `time`."""
    own = pack_pairs(Histories(np.arange(len(rows)), rows.offsets, rows.items))
    is_barred = np.isin(own, pair)
    # A sentinel row ends the search. Rows sort before bars, so a row at a bar's own time doesn't
    # lift it.
    pairs = np.concatenate([own[is_barred], [_NEVER], pair])
    times = np.concatenate([rows.times[is_barred], [_NEVER], time])
    order, first_bar = np.lexsort((times, pairs)), len(pairs) - len(pair)
    [row_at], [bar_at] = np.nonzero(order < first_bar), np.nonzero(order >= first_bar)
    following = np.empty(len(pair), np.int64)
    following[order[bar_at] - first_bar] = order[row_at[row_at.searchsorted(bar_at)]]
    return np.where(pairs[following] == pair, times[following], _NEVER)
