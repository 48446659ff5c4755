"""Count which items go together, within sessions or by their users, and keep the strongest."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from recsys.core.limits import USER_ITEMS
from recsys.data.arrays import UNKNOWN, Floats, Ints, positions_in_rows, ranges
from recsys.data.examples import Sessions
from recsys.data.histories import Histories

_BLOCK = 2**24  # the most entries in a block of the co-occurrence matrix
_PAIRS = 2**23  # the number of distinct pairs of items up to which counts are exact
_SORTED_ROWS = 512  # at a time
_ITEMS_OF_A_BOT = 1000


class Neighbours(NamedTuple):
    """Each item's k strongest neighbours, strongest first. Unused slots have the weight 0."""

    items: Ints  # [items, k]
    weights: Floats  # [items, k]

    @classmethod
    def top(cls, matrix: sparse.sparray, k: int) -> Self:
        """Take each row's k largest entries. Ties go to the lower column."""
        matrix = matrix.tocsr().sorted_indices()
        rows = matrix.shape[0]
        columns, values = np.zeros((rows, k), np.int64), np.zeros((rows, k))
        for first in range(0, rows, _SORTED_ROWS):
            block = matrix[first : first + _SORTED_ROWS].tocoo()
            order = np.lexsort((-block.data, block.row))
            slot = positions_in_rows(block.row[order])
            best, slot = order[slot < k], slot[slot < k]
            row = first + block.row[best]
            columns[row, slot], values[row, slot] = block.col[best], block.data[best]
        return cls(columns, values)

    def merge(self, parent: Self, source: Ints) -> Self:
        """Add an earlier run's weights. `source` is each item's number there, or `UNKNOWN`."""
        items, k = self.items.shape
        numbers, known = np.zeros(len(parent.items), np.int64), np.flatnonzero(source != UNKNOWN)
        numbers[source[known]] = known
        return self.top(self._matrix(np.arange(items), items) + parent._matrix(numbers, items), k)

    def _matrix(self, numbers: Ints, items: int) -> sparse.csr_array:
        """The weights as `[items, items]`, with each item i renumbered as `numbers[i]`."""
        row, slot = self.weights.nonzero()
        pairs = numbers[row], numbers[self.items[row, slot]]
        return sparse.csr_array((self.weights[row, slot], pairs), (items, items))


def cooccurrences(histories: Histories, items: int) -> Iterator[tuple[int, sparse.coo_array]]:
    """Yield how many users each two items share, in blocks: the first row's item, and the rows.

    A user costs the square of their items, so of a bot that was kept only the latest items count.
    """
    is_counted = (histories.lengths <= USER_ITEMS)[histories.rows]
    is_counted |= histories.later() < _ITEMS_OF_A_BOT
    user, item = histories.rows[is_counted], histories.items[is_counted]
    ones = np.ones(len(item), np.float32)
    by_user = sparse.csr_array((ones, (user, item)), (len(histories), items))
    by_item, height = by_user.T.tocsr(), max(1, _BLOCK // items)
    for first in range(0, items, height):
        yield first, (by_item[first : first + height] @ by_user).tocoo()


def pairs_within(offsets: Ints, window: int) -> tuple[Ints, Ints]:
    """The earlier and the later of each two elements of a row that are at most `window` apart."""
    row, element = ranges(offsets[:-1], offsets[1:])
    return ranges(element + 1, np.minimum(element + 1 + window, offsets[row + 1]))


def count_transitions(
    sessions: Iterable[Sessions], items: int, weights: Floats, k: int, both_ways: bool
) -> Neighbours:
    """Count the k items that most follow each item. One n clicks later adds `weights[n - 1]`.

    Memory doesn't grow with the log: when the pairs get too many, each item drops its weakest.
    """
    total, kept = sparse.csr_array((items, items)), max(2 * k, _PAIRS // 2 // items)
    for values, earlier, later in _pairs(sessions, weights, max(_PAIRS // 8, kept * items // 4)):
        part = sparse.csr_array((values, (earlier, later)), total.shape)
        total += part + part.T if both_ways else part
        if total.nnz > 2 * kept * items:
            columns, values = Neighbours.top(total, kept)
            arrays = values.ravel(), columns.ravel(), kept * np.arange(items + 1)
            total = sparse.csr_array(arrays, total.shape)
            total.sum_duplicates()
    return Neighbours.top(total, k)


def _pairs(parts: Iterable[Sessions], weights: Floats, least: int) -> Iterator[list[np.ndarray]]:
    """Yield pairs' weights, earlier items and later items, in chunks: each rewrites the total."""
    waiting, count = [], 0
    for part in parts:
        earlier, later = pairs_within(part.offsets, len(weights))
        if part.is_new is not None:  # The parent has counted the other pairs.
            is_new = part.is_new[later]
            earlier, later = earlier[is_new], later[is_new]
        waiting.append((weights[later - earlier - 1], part.items[earlier], part.items[later]))
        if (count := count + len(later)) >= least:
            yield [np.concatenate(each) for each in zip(*waiting, strict=True)]
            waiting, count = [], 0
    if waiting:
        yield [np.concatenate(each) for each in zip(*waiting, strict=True)]
