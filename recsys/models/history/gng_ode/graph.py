"""A batch's histories as graphs. A user's rows are stored once for all of their examples."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from recsys.data.actions import ACTIONS
from recsys.data.arrays import (
    Bools,
    Floats,
    Ints,
    changes,
    offsets_of,
    pack,
    ranges,
    stable_order,
    unpack,
)
from recsys.data.times import SECOND
from recsys.data.visits import VisitExamples
from recsys.models.history.gng_ode.keys import find_keys, hashed

DAY = 86_400 * SECOND
_WEEK = 7 * DAY
_HASH_BITS = 24


def basket_order(items: Ints, visit: Ints, vocabulary: int) -> Ints:
    """Shuffle each visit's rows by a hash of its items, so that the input order can't matter.

    Unknown items go first, since their numbers differ between requests.
    """
    is_known = items < vocabulary
    salt = np.bincount(visit, items * is_known).astype(np.int64)[visit]
    draws = np.where(is_known, 1 + hashed(items * (2 * salt + 1), _HASH_BITS), 0)
    return stable_order((visit << _HASH_BITS + 1) + draws)


@dataclass(frozen=True)
class HistoryGraph:
    """The rows, visits and nodes that a batch's examples read.

    A *window* is the part of a user's rows that some examples share. A *node* is a distinct item of
    a window. Rows are in order of window, then of time.
    """

    row_window: Ints  # [rows]
    row_item: Ints  # [rows]
    row_action: Ints  # [rows], 0 where the data has no kinds of events
    row_day: Floats  # [rows], days since the window's first row
    row_visit: Ints  # [rows]
    visit_row: Ints  # [visits], each one's first
    by_node: Ints  # [rows], the rows in order of node, then of time
    by_node_keys: Ints  # [rows], their packed nodes and rows
    node_keys: Ints  # [nodes], their packed windows and items, sorted
    node_first: Ints  # [nodes], the node's first row
    window: Ints  # [examples]
    first: Ints  # [examples], the first row that the example reads
    last: Ints  # [examples], the last
    day: Floats  # [examples], the request time, on the scale of `row_day`

    @classmethod
    def of(cls, examples: VisitExamples, items: int, max_length: int, longest_wait: int) -> Self:
        """Build the graph. Windows start every `max_length` rows, whatever else is in the batch.

        A wait beyond `longest_wait` is shortened by whole weeks, which keeps the hour and weekday.
        """
        skipped = ((examples.stop - examples.start) // max_length - 1).clip(0) * max_length
        start, window = np.unique(examples.start + skipped, return_inverse=True)
        stop = start.copy()
        np.maximum.at(stop, window, examples.stop)
        row_window, source = ranges(start, stop)
        begins = examples.begins[source] | changes(row_window)
        visit, times = begins.cumsum() - 1, examples.times[source]
        source = source[basket_order(examples.items[source], visit, items)]
        row_item, row_action = examples.items[source], np.zeros_like(source)
        if ACTIONS in examples.columns:
            row_action[:] = examples.columns[ACTIONS][source]

        offsets = offsets_of(stop - start)
        first = offsets[window]
        last = first + examples.stop - start[window] - 1
        at = examples.at - (examples.at - times[last] - longest_wait).clip(0) // _WEEK * _WEEK
        row_day = (times - times[offsets[row_window]]) / DAY

        keys = pack(row_window, row_item)
        by_node = stable_order(row_window * (row_item.max() + 1) + row_item)
        is_first = changes(keys[by_node])
        rows = row_window, row_item, row_action, row_day, visit, np.flatnonzero(begins)
        nodes = pack(is_first.cumsum() - 1, by_node), keys[by_node[is_first]], by_node[is_first]
        return cls(*rows, by_node, *nodes, window, first, last, (at - times[first]) / DAY)

    def __len__(self) -> int:
        return len(self.window)

    @property
    def node_item(self) -> Ints:
        return unpack(self.node_keys)[1]

    def own_nodes(self) -> tuple[Ints, Ints, Ints]:
        """Return the nodes in order of first visit, and each example's start and count there."""
        arrivals = np.argsort(self.node_first)
        rows = self.node_first[arrivals]
        start = rows.searchsorted(self.first)
        return arrivals, start, rows.searchsorted(self.last, "right") - start

    def find_nodes(self, example: Ints, item: Ints) -> tuple[Ints, Bools]:
        """Each item's node in its example's window, and whether the example has already seen it."""
        node = find_keys(self.node_keys, pack(self.window[example], item))
        return node, (node >= 0) & (self.node_first[node] <= self.last[example])

    def latest_jump(self, example: Ints, node: Ints) -> Ints:
        """The position in `by_node` of each node's latest row that its example has seen."""
        return self.by_node_keys.searchsorted(pack(node, self.last[example]), "right") - 1

    def elapsed(self, example: Ints, row: Ints) -> Floats:
        """The visits and the days from each row until its example's request time, `[n, 2]`."""
        visits = self.row_visit[self.last[example]] - self.row_visit[row]
        return np.column_stack([visits, (self.day[example] - self.row_day[row]).clip(0)])

    def gaps(self, rows: Ints) -> Floats:
        """The visits and the days from each of these rows' predecessor in the list, `[n, 2]`."""
        clocks = np.column_stack([self.row_visit[rows], self.row_day[rows]])
        return np.diff(clocks, axis=0, prepend=clocks[:1]).clip(0)
