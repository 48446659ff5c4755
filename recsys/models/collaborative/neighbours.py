"""Items that share users: G = R^T R, a block of rows at a time."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy import sparse

from recsys.data.arrays import Floats, Ints, offsets_of
from recsys.data.histories import Histories

_BLOCK = 2**24  # the most entries that a block can have


def cooccurrences(histories: Histories, items: int) -> Iterator[tuple[int, sparse.coo_array]]:
    """Each block's first item, and its rows of G."""
    ones = np.ones(len(histories.items), np.float32)
    by_user = sparse.csr_array((ones, (histories.rows, histories.items)), (len(histories), items))
    by_item, height = by_user.T.tocsr(), max(1, _BLOCK // items)
    for first in range(0, items, height):
        yield first, (by_item[first : first + height] @ by_user).tocoo()


def nearest(
    histories: Histories, items: int, k: int, weigh: Callable[[Ints, Ints, Floats], Floats]
) -> tuple[Ints, Floats]:
    """For each item i, the k items j with the most `weigh(i, j, G_ij)`, and those weights.

    Both are `[items, k]`. Places that are left over have the weight 0.
    """
    neighbours, weights = np.zeros((items, k), np.int64), np.zeros((items, k))
    for first, block in cooccurrences(histories, items):
        weight = weigh(first + block.row, block.col, block.data)
        order = np.lexsort((block.col, -weight, block.row))
        row = block.row[order]
        place = np.arange(len(order)) - offsets_of(np.bincount(row))[row]
        best = place < k
        neighbours[first + row[best], place[best]] = block.col[order[best]]
        weights[first + row[best], place[best]] = weight[order[best]]
    return neighbours, weights
