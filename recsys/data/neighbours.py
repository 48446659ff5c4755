"""Count which items go together, within sessions or by their users, and keep the strongest."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from recsys.core.limits import USER_ITEMS
from recsys.data.arrays import UNKNOWN, Floats, Ints, positions_in_rows, ranges
from recsys.data.counting.sharing import Count
from recsys.data.counting.stored_counts import Edges, fingerprint, joined
from recsys.data.histories import Histories

_BLOCK = 2**24  # the most entries in a block of the co-occurrence matrix
_PRODUCTS = 2**27  # that a worker takes at a time
_PRODUCTS_IN_AN_EDGE = 64  # the cost of an edge; a worker then holds at most 2**21
_STORED_FROM = 2**22  # Cache the result from this many products on. Fewer are quick.
_SORTED_ROWS = 512  # at a time
_ITEMS_OF_A_BOT = 1000


class Neighbours(NamedTuple):
    """Each item's k strongest neighbours, strongest first. Unused slots have the weight 0."""

    items: np.ndarray  # [items, k]
    weights: np.ndarray  # [items, k]

    @classmethod
    def of(cls, parts: Iterable[Edges], rows: range, k: int) -> Self:
        """Build the neighbour table of the items `rows` from their sorted edges."""
        found = cls(np.zeros((len(rows), k), np.int32), np.zeros((len(rows), k), np.float32))
        for item, other, weight in parts:
            if len(item):
                cells = (item - rows.start) // rows.step, positions_in_rows(item - item[0])
                found.items[cells], found.weights[cells] = other, weight
        return found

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
    """Yield the item co-occurrence matrix (shared users) as (first row, block of rows)."""
    return _SharedUsers(histories, items).blocks(0, items)


def similar_items(
    histories: Histories,
    items: int,
    k: int,
    weigh: Callable[[Ints, Ints, Floats], Floats],
    name: str | None,
) -> Count:
    """See `Statistics.similar_items`."""
    shared = _SharedUsers(histories, items)

    def edges(first: int, stop: int) -> Edges:
        parts = []
        for start, block in shared.blocks(first, stop):
            block.data = weigh(start + block.row, block.col, block.data)
            other, weight = Neighbours.top(block, k)
            row, slot = weight.nonzero()
            parts.append((start + row, other[row, slot], weight[row, slot]))
        return joined(parts)

    work, key = shared.work() + _PRODUCTS_IN_AN_EDGE * k, None
    if name and work.sum() >= _STORED_FROM:
        key = fingerprint("similar", name, k, items, histories.offsets, histories.items)
    return Count(edges, work, _PRODUCTS, key)


class _SharedUsers:
    """Computes item co-occurrence. Cost is quadratic per user, so a bot's history is truncated."""

    def __init__(self, histories: Histories, items: int) -> None:
        is_counted = (histories.lengths <= USER_ITEMS)[histories.rows]
        is_counted |= histories.later() < _ITEMS_OF_A_BOT
        user, item = histories.rows[is_counted], histories.items[is_counted]
        ones = np.ones(len(item), np.float32)
        self._by_user = sparse.csr_array((ones, (user, item)), (len(histories), items))
        self._by_item = self._by_user.T.tocsr()

    def work(self) -> Ints:
        """The products that each item's row takes."""
        return (self._by_item @ np.diff(self._by_user.indptr)).astype(np.int64)

    def blocks(self, first: int, stop: int) -> Iterator[tuple[int, sparse.coo_array]]:
        height = max(1, _BLOCK // self._by_item.shape[0])
        for start in range(first, stop, height):
            yield start, (self._by_item[start : min(start + height, stop)] @ self._by_user).tocoo()


def pairs_within(offsets: Ints, window: int) -> tuple[Ints, Ints]:
    """Return the index pairs (earlier, later) at most `window` apart within each ragged row."""
    row, element = ranges(offsets[:-1], offsets[1:])
    return ranges(element + 1, np.minimum(element + 1 + window, offsets[row + 1]))
