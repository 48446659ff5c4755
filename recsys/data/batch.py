"""A batch of prefixes as packed clicks and nodes, built without a loop over sessions."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from recsys.data.arrays import Floats, Ints, changes, inverse, offsets_of, ranges, stable_order
from recsys.data.examples import TIMES, ClickColumns, Examples
from recsys.data.times import SECOND

_SPARE = 16
"""Extra sessions in a padded batch. A worker's share of a batch varies by fewer than this."""


@dataclass(frozen=True)
class SessionBatch:
    """A packed batch of session prefixes.

    Clicks are sorted by session, then time. A node is a distinct item within one session.
    """

    offsets: Ints  # [sessions + 1], into the clicks
    wait: Floats  # [sessions], seconds from the last click to the request; NaN if not given
    click_session: Ints  # [clicks]
    click_node: Ints  # [clicks]
    click_elapsed: Floats  # [clicks], seconds since the session's first
    click_gap: Floats  # [clicks], seconds since the session's click before; 0 for its first
    node_item: Ints  # [nodes]
    node_session: Ints  # [nodes]
    node_first: Ints  # [nodes], the node's first click
    node_latest: Ints  # [nodes], its latest click
    click_columns: ClickColumns  # [clicks] each: all but the times, which are made relative above
    fillers: int = 0  # sessions at the end that only pad the batch

    @classmethod
    def pack(cls, examples: Examples, max_length: int) -> Self:
        """Take the latest `max_length` clicks of each prefix. No prefix may be empty."""
        start = np.maximum(examples.start, examples.stop - max_length)
        session, click = ranges(start, examples.stop)
        offsets = offsets_of(examples.stop - start)
        items, times = examples.items[click], examples.times[click]
        gap = np.diff(times, prepend=times[:1]) / SECOND
        gap[offsets[:-1]] = 0
        elapsed = (times - times[offsets[session]]) / SECOND
        node, first, latest = _nodes(session, items)
        clicks = session, node, elapsed, gap
        nodes = items[first], session[first], first, latest
        columns = {name: each[click] for name, each in examples.columns.items() if name != TIMES}
        return cls(offsets, examples.wait, *clicks, *nodes, columns)

    def padded(self) -> Self:
        """Add filler sessions, so that the counts of sessions and of nodes are round numbers.

        A filler's clicks are all at one time, and each is a node. They copy the real nodes' items,
        so that a step touches no other rows of the table. Their other columns are zero.
        """
        fillers = _round_up(max(self.sessions - _SPARE + 1, 1)) + _SPARE - self.sessions
        extra = np.arange(_round_up(self.nodes + fillers) - self.nodes)
        filler, click = extra * fillers // len(extra), self.offsets[-1] + extra
        session, no_time = self.sessions + filler, np.zeros(len(extra))
        added = {
            "offsets": self.offsets[-1] + np.bincount(filler).cumsum(),
            "wait": np.full(fillers, np.nan),
            "click_session": session,
            "click_node": self.nodes + extra,
            "click_elapsed": no_time,
            "click_gap": no_time,
            "node_item": self.node_item.take(extra, mode="wrap"),
            "node_session": session,
            "node_first": click,
            "node_latest": click,
        }
        joined = {name: np.append(getattr(self, name), more) for name, more in added.items()}
        columns = {name: np.pad(each, (0, len(extra))) for name, each in self.click_columns.items()}
        return type(self)(**joined, click_columns=columns, fillers=fillers)

    def with_node_order(self, order: Ints) -> Self:
        """The same batch, with node `order[i]` numbered i."""
        return replace(
            self,
            click_node=inverse(order)[self.click_node],
            node_item=self.node_item[order],
            node_session=self.node_session[order],
            node_first=self.node_first[order],
            node_latest=self.node_latest[order],
        )

    def with_gaps(self, gaps: Floats | float) -> Self:
        """The same batch, with these gaps in seconds between its clicks."""
        gap = np.where(np.diff(self.click_session, prepend=-1) > 0, 0.0, gaps)
        elapsed = gap.cumsum()
        elapsed -= elapsed[self.offsets[self.click_session]]
        return replace(self, click_gap=gap, click_elapsed=elapsed)

    @property
    def sessions(self) -> int:
        return len(self.offsets) - 1

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def nodes(self) -> int:
        return len(self.node_item)

    @property
    def max_transitions(self) -> int | None:
        """A rounded upper bound on a padded batch's transitions, or None if not padded."""
        if not self.fillers:
            return None
        half = self.nodes // 2
        return half * max(math.ceil((len(self.click_node) - self.sessions) / half), 2)

    @property
    def last_click(self) -> Ints:
        return self.offsets[1:] - 1

    @property
    def last_node(self) -> Ints:
        """The node of each session's last click."""
        return self.click_node[self.last_click]

    def smallest_gaps(self, otherwise: float) -> Floats:
        """Each session's smallest gap above zero, or `otherwise` if it has none."""
        gaps = np.where(self.click_gap > 0, self.click_gap, np.inf)
        return np.nan_to_num(np.minimum.reduceat(gaps, self.offsets[:-1]), posinf=otherwise)

    def node_recency(self) -> Ints:
        """How many clicks have followed each node's latest one."""
        return self.last_click[self.node_session] - self.node_latest

    def transitions(self) -> tuple[Ints, Ints, Ints]:
        """Each pair of consecutive clicks: its source node, its target node, its later click."""
        later = np.flatnonzero(~changes(self.click_session))
        return self.click_node[later - 1], self.click_node[later], later


def _nodes(session: Ints, items: Ints) -> tuple[Ints, Ints, Ints]:
    """Each click's node, and each node's first and latest click. Nodes are in order of arrival."""
    order = stable_order(items)  # A session's clicks on one item then lie side by side.
    begins = changes(items[order]) | changes(session[order])
    starts = np.flatnonzero(begins)
    first, latest = order[starts], order[np.append(starts[1:], len(order)) - 1]
    by_first = stable_order(first)
    node = np.empty_like(order)
    node[order] = inverse(by_first)[begins.cumsum() - 1]
    return node, first[by_first], latest[by_first]


def _round_up(count: int) -> int:
    """Round up to one of four sizes for each doubling, which adds less than a quarter."""
    unit = max(8, 2 ** count.bit_length() // 8)
    return math.ceil(count / unit) * unit
