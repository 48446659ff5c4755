"""Count each item's top successors in sessions, exactly, for one range of items at a time."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain, pairwise

import numpy as np

from recsys.data.arrays import Floats, Ints, changes, stable_order
from recsys.data.counting.click_file import ClickFile, encode
from recsys.data.counting.pair_keys import blocks, strongest
from recsys.data.counting.sharing import Count, Sharing
from recsys.data.counting.split_sessions import SplitSessions
from recsys.data.counting.stored_counts import Edges, fingerprint, joined
from recsys.data.examples import Sessions
from recsys.data.neighbours import Neighbours

_PAIRS = 2**22, 2**26  # bounds on the pairs held in memory, at 8 bytes each
_PAIRS_IN_AN_EDGE = 32  # the memory cost of a kept edge and its copies, in pairs
_STORED_FROM = 2**18  # Cache the counts from this many clicks on. Fewer are quick to count.
_ADDED_TO_FROM = 2**22  # From this many training examples on, catching up adds to their counts.

Sums = tuple[Ints, np.ndarray]
"""Distinct pairs of items, packed and in order, and each one's weight."""


def count_transitions(
    sessions: Callable[[], Iterator[Sessions]],
    sharing: Sharing,
    items: int,
    weights: Floats,
    k: int,
    *,
    backward: float,
    rows: slice,
) -> Neighbours:
    """See `Statistics.transitions`."""

    def counter(encoded: Iterable[np.ndarray]) -> _Counter:
        return _Counter(ClickFile(encoded, items), weights, k, backward)

    if not isinstance(sessions, SplitSessions):
        count = counter(encode([part]) for part in sessions()).count()
    else:
        parts = sessions.dataset.train_parts()
        shards = [sessions.shared(part, sharing.workers, encode) for part in parts]
        if len(parts) == 1:
            count = counter(shards[0]).count()
        elif parts[0].manifest.splits["train"].examples < _ADDED_TO_FROM:
            count = counter(chain(*shards)).count()._replace(key=None)
        else:
            earlier = counter(shards[0]).count()
            count = counter(chain(*shards[1:])).added_to(earlier, sharing)

    wanted = range(items)[rows]
    return Neighbours.of(sharing.edges(count, wanted), wanted, k)


class _Counter:
    """Scans the clicks once for each range of items, and sorts the pairs that it finds."""

    def __init__(self, file: ClickFile, weights: Floats, k: int, backward: float) -> None:
        self._file, self._k, self._both_ways = file, k, backward > 0
        weights = np.asarray(weights, np.float64)[: max(file.longest - 1, 1)]
        self._window = len(weights)
        self._weights = np.r_[backward * weights[::-1], 0, weights]  # by distance + window
        self._pairs_of_a_click = self._window * (1 + self._both_ways)  # at most
        self._most = int(np.clip(file.clicks.sum() // 2, *_PAIRS))
        self._item_bits = len(file.clicks).bit_length()
        self._code_bits = len(self._weights).bit_length()
        self._keys = np.empty(0, np.int64)  # reused, since fresh memory is slow to touch

    def count(self) -> Count:
        """Return the counting job. It ends at the last clicked item, to fit larger vocabularies."""
        clicks = self._file.clicks
        items = len(clicks) - int(np.argmax(clicks[::-1] > 0))
        key = fingerprint("transitions", self._file.digest, self._weights, self._k)
        is_stored = clicks.sum() >= _STORED_FROM
        return Count(self._edges, self._work()[:items], self._most, key if is_stored else None)

    def added_to(self, earlier: Count, sharing: Sharing) -> Count:
        """Add these clicks' pairs to the edges that an `earlier` count has kept."""
        work, known = self._work(), len(earlier.work)
        work[:known] += earlier.work

        def edges(first: int, stop: int) -> Edges:
            kept = sharing.edges_of(earlier, first, min(stop, known)) if first < known else None
            return self._edges(first, stop, kept)

        return Count(edges, work, earlier.most)

    def _work(self) -> np.ndarray:
        work = self._file.clicks * np.float32(self._pairs_of_a_click)
        work += _PAIRS_IN_AN_EDGE * work.clip(max=self._k)
        return work

    def _edges(self, first: int, stop: int, kept: Edges | None = None) -> Edges:
        sums = self._sums(first, stop)
        if kept is not None:
            sums = _with(sums, (kept[0].astype(np.int64) << self._item_bits) + kept[1], kept[2])
        none = np.zeros(0, np.int64), np.zeros(0, np.float32)
        pair, weight = joined([none, *(self._strongest(*each) for each in sums)])
        order = stable_order(pair - (first << self._item_bits))  # An item may span several blocks.
        pair, weight = self._strongest(pair[order], weight[order])
        item, other = pair >> self._item_bits, pair & (2**self._item_bits - 1)
        return item.astype(np.int32), other.astype(np.int32), weight

    def _strongest(self, pair: Ints, weight: np.ndarray) -> tuple[Ints, np.ndarray]:
        weight = weight.astype(np.float32)  # Positive floats sort like their bits as integers.
        best = strongest(pair >> self._item_bits, weight.view(np.int32), self._k)
        return pair[best], weight[best]

    def _sums(self, first: int, stop: int) -> Iterator[Sums]:
        pairs = self._file.clicks[first:stop].astype(np.int64) * self._pairs_of_a_click
        [huge] = np.nonzero(pairs > self._most)
        for low, high in pairwise(np.unique([0, *huge, *huge + 1, len(pairs)]).tolist()):
            if not (bound := int(pairs[low:high].sum())):
                continue
            found = self._file.pairs(
                first + low, first + high, self._window, both_ways=self._both_ways
            )
            if low in huge:
                yield self._summed_by_item(found, first + low)
            else:
                yield from self._summed_by_sorting(found, bound)

    def _summed_by_sorting(
        self, found: Iterator[tuple[Ints, np.ndarray, int]], bound: int
    ) -> Iterator[Sums]:
        if len(self._keys) < bound:
            self._keys = np.empty(max(bound, 2 * self._most), np.int64)
        keys, filled = self._keys, 0
        for item, other, distance in found:
            part = keys[filled : (filled := filled + len(item))]
            np.left_shift(item, self._item_bits, out=part)
            part += other
            part <<= self._code_bits
            part += distance + self._window
        keys[:filled].sort()
        for pair, code in blocks(keys[:filled], self._code_bits):
            is_first = changes(pair)
            yield pair[is_first], np.bincount(is_first.cumsum(), self._weights[code])[1:]

    def _summed_by_item(self, found: Iterator[tuple[Ints, np.ndarray, int]], item: int) -> Sums:
        """Sum the pairs of one very frequent item in a dense array, instead of by sorting."""
        totals = np.zeros(len(self._file.clicks))
        for _, other, distance in found:
            np.add.at(totals, other, self._weights[distance + self._window])
        [other] = np.nonzero(totals)
        return (item << self._item_bits) + other, totals[other]


def _with(sums: Iterable[Sums], pair: Ints, weight: np.ndarray) -> Iterator[Sums]:
    """Add the weighted pairs to `sums`. Pairs that aren't in `sums` are yielded last."""
    order = np.argsort(pair)
    pair, weight, is_left = pair[order], weight[order], np.ones(len(pair), bool)
    for own, total in sums:
        if len(own):
            near = np.arange(pair.searchsorted(own[0]), pair.searchsorted(own[-1], "right"))
            place = own.searchsorted(pair[near])
            is_left[near] = own[place] != pair[near]
            total[place[~is_left[near]]] += weight[near[~is_left[near]]]
            yield own, total
    yield pair[is_left], weight[is_left]
