"""The item-item graph: which items users first had shortly after, or before, each item.

With a catalogue, edges also lead to the items that are most alike.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
from torch import nn

from recsys.data.arrays import (
    Ints,
    changes,
    inverse,
    offsets_of,
    pack,
    ranges,
    stable_order,
    unpack,
)
from recsys.data.catalogue.alike import Alike
from recsys.data.counting.pair_keys import blocks, strongest
from recsys.data.counting.sharing import Count, Sharing
from recsys.data.counting.stored_counts import Edges, fingerprint, joined
from recsys.data.visits import Timelines, VisitExamples
from recsys.models.history.gng_ode.graph import basket_order
from recsys.models.tensors import SavedArray, SavedNumber

_REACH = 10  # An edge links items at most this far apart in a user's order of first visits.
_PAIRS = 2**23  # that are counted at a time
_ARRIVALS = 2**13  # arrivals per block, so that their neighbours stay in the CPU's cache
_STORED_FROM = 2**18  # Cache the counts from this many arrivals on. Fewer are quick to count.
ONE = 12
"""The fixed-point unit of the counts. They are integers, so a user's own subtract exactly."""

ALIKE = 32
"""How many of the items that are most like an item may be its neighbours."""
SAME = 160
"""The strength that two items with equal features get. It falls with the square of the cosine."""

_DISTANCE = np.arange(-_REACH - 1, _REACH + 2)
_WEIGHT = np.round(ONE / np.sqrt(np.abs(_DISTANCE).clip(1))) * (np.abs(_DISTANCE) <= _REACH)
_COUNTS = np.column_stack(
    [ONE * (_DISTANCE == 1), _WEIGHT * (_DISTANCE > 0), _WEIGHT * (_DISTANCE < 0)]
).astype(np.int32)


def counts_at(distance: Ints) -> np.ndarray:
    """The counts (next, later, earlier) that two items `distance` apart add to their edge."""
    return _COUNTS.take(distance + _REACH + 1, axis=0, mode="clip")


def strength(counts: np.ndarray) -> Ints:
    """The one number by which an item's edges are ordered."""
    return counts[:, 0] + 2 * counts[:, 1] + counts[:, 2:].sum(axis=1)


_CODE_BITS = 8
_BY_CODE = np.zeros((2**_CODE_BITS, 4), np.int32)  # the counts at each distance, then by likeness
_BY_CODE[: len(_COUNTS), :3] = _COUNTS
_BY_CODE[len(_COUNTS) :, 3] = np.arange(len(_BY_CODE) - len(_COUNTS))
_STRENGTHS = strength(_BY_CODE)


class _Edges(NamedTuple):
    source: Ints
    target: np.ndarray
    counts: np.ndarray


def _as_edges(alike: Alike) -> _Edges:
    counts = np.zeros((len(alike.item), 4), np.int32)
    counts[:, 3] = np.ceil(SAME * alike.cosine**2)
    return _Edges(alike.item, alike.other, counts)


class Arrivals(NamedTuple):
    """Each user's distinct items, and their order of first visit ("arrival")."""

    keys: Ints  # the packed users and items, sorted
    position: Ints  # of each key, in order of user and then of arrival

    @classmethod
    def of(cls, pool: Timelines | VisitExamples, start: Ints, end: Ints, items: int) -> Self:
        """User i has the pool's rows `start[i]:end[i]`."""
        user, row = ranges(start, end)
        item, visit = pool.items[row], pool.begins[row].cumsum()
        keys, first = np.unique(pack(user, item), return_index=True)
        order = basket_order(item[first], visit[first], items)
        return cls(keys, inverse(order))


class Neighbours(nn.Module):
    """Each item's strongest edges: those of item i are `offsets[i]:offsets[i + 1]`, in order.

    It keeps one more than `most`, to know the strength that an edge must exceed to be kept. A last
    row without edges stands for the items outside the vocabulary.
    """

    def __init__(self, items: int, most: int, *, has_likeness: bool) -> None:
        """With `has_likeness`, the `counts` have a fourth column for it."""
        super().__init__()
        self.items, self._limit, self.has_likeness = items, most, has_likeness
        self.most = SavedNumber(0)
        self.users = SavedArray(np.zeros(items + 1, np.int64))  # who have each item
        self.offsets = SavedArray(np.zeros(items + 2, np.int64))
        self.item = SavedArray(np.zeros(0, np.int32), any_length=True)
        self.counts = SavedArray(np.zeros((0, 3 + has_likeness), np.int32), any_length=True)

    def fit(self, timelines: Timelines, alike: Alike | None, sharing: Sharing) -> None:
        arrivals = Arrivals.of(timelines, timelines.offsets[:-1], timelines.offsets[1:], self.items)
        user, item = unpack(arrivals.keys[inverse(arrivals.position)])
        del arrivals
        self.users.values = np.bincount(item, minlength=self.items + 1)
        # Votes only find new items, so keep fewer neighbours if most rows are repeats.
        self.most.value = math.ceil(self._limit * (len(item) / len(timelines.items)) ** 3)
        if not self._limit:
            return
        counter = _Counter(user, item, alike, self.items, int(self.most.value) + 1)
        source, self.item.values, self.counts.values = sharing.all_edges(counter.count())
        self.offsets.values = offsets_of(np.bincount(source, minlength=self.items + 1))

    def add_items(self, count: int, alike: Alike) -> None:
        """Add items that nobody has had, with edges both ways to those that they are `alike`."""
        to_old = alike.take(np.flatnonzero(alike.other < self.items))
        new = _as_edges(Alike.join([alike, to_old.turned()]))
        source = np.arange(self.items + 1).repeat(np.diff(self.offsets.values))
        keys = pack(new.source, 2**31 - strength(new.counts))
        order = np.argsort(keys, kind="stable")
        old_keys = pack(source, 2**31 - strength(self.counts.values))
        places = old_keys.searchsorted(keys[order], "right")
        self.item.values = np.insert(self.item.values, places, new.target[order])
        self.counts.values = np.insert(self.counts.values, places, new.counts[order], axis=0)
        self.items += count
        degrees = np.bincount(np.append(source, new.source), minlength=self.items + 1)
        self.offsets.values = offsets_of(degrees)
        self.users.values = np.pad(self.users.values, (0, count))

    def strongest(self, k: int) -> tuple[Ints, np.ndarray]:
        """Each item's first k neighbours and their strengths, `[items, k]`. Unused slots have 0."""
        start, stop = self.offsets.values[:-2], self.offsets.values[1:-1]
        source, edge = ranges(start, np.minimum(stop, start + k))
        items, weights = np.zeros((self.items, k), np.int64), np.zeros((self.items, k), np.float32)
        slots = source, edge - start[source]
        items[slots], weights[slots] = self.item.values[edge], strength(self.counts.values[edge])
        return items, weights


class _Counter:
    """Counts the `kept` strongest edges of each item, from each user's items in order of arrival.

    A pair is packed with a code, which stands for a distance or a likeness: see `_BY_CODE`.
    """

    def __init__(self, user: Ints, item: Ints, alike: Alike | None, items: int, kept: int) -> None:
        self._user, self._item = user.astype(np.int32), item.astype(np.int32)
        self._alike, self._kept, self._item_bits = alike, kept, items.bit_length()
        self._by_item, self._starts = stable_order(item), offsets_of(np.bincount(item, None, items))

    def count(self) -> Count:
        work = np.diff(self._starts) * 2 * _REACH + ALIKE
        inputs = self._user, self._item, *(self._alike or ()), len(work), self._kept
        key = fingerprint("arrivals", *inputs) if len(self._item) >= _STORED_FROM else None
        return Count(self._edges, work, _PAIRS, key)

    def _edges(self, first: int, stop: int) -> Edges:
        keys = np.concatenate(list(self._keys(first, stop)))
        keys.sort()
        parts = [(np.zeros(0, np.int64), _BY_CODE[:0])]
        for pair, code in blocks(keys, _CODE_BITS):
            bounds = np.append(np.flatnonzero(changes(pair)), len(pair))
            pair, strengths = pair[bounds[:-1]], np.diff(offsets_of(_STRENGTHS[code])[bounds])
            best = np.sort(strongest(pair >> self._item_bits, strengths, self._kept))
            edge, index = ranges(bounds[best], bounds[best + 1])
            sums = [np.bincount(edge, each[code[index]]) for each in _BY_CODE.T]
            parts.append((pair[best], np.column_stack(sums).astype(np.int32)))
        pair, counts = joined(parts)  # An item may span several blocks.
        best = strongest(pair >> self._item_bits, strength(counts), self._kept)
        source, target = pair[best] >> self._item_bits, pair[best] & (2**self._item_bits - 1)
        return source, target.astype(np.int32), counts[best, : 3 if self._alike is None else 4]

    def _keys(self, first: int, stop: int) -> Iterator[Ints]:
        yield np.zeros(0, np.int64)
        for start in range(self._starts[first], self._starts[stop], _ARRIVALS):
            own = self._by_item[start : min(start + _ARRIVALS, self._starts[stop])]
            user, item = self._user[own], self._item[own].astype(np.int64)
            for distance in filter(None, range(-_REACH, _REACH + 1)):
                other = own + distance
                is_pair = self._user.take(other, mode="clip") == user
                is_pair &= (other >= 0) & (other < len(self._user))
                yield self._packed(item[is_pair], self._item[other[is_pair]], distance + _REACH + 1)
        if self._alike is not None:
            rows = slice(*self._alike.item.searchsorted([first, stop]))
            source, target, counts = _as_edges(self._alike.take(rows))
            yield self._packed(source, target, len(_COUNTS) + counts[:, 3])

    def _packed(self, source: Ints, target: np.ndarray, code: int | np.ndarray) -> Ints:
        return ((source << self._item_bits) + target << _CODE_BITS) + code
