"""Which items go together in the training split: by their users, or within sessions."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recsys.data.arrays import Floats, Ints, offsets_of, ranges
from recsys.data.histories import Histories
from recsys.data.train_data import TrainData

_BLOCK = 2**24  # the most entries that a block can have


def cooccurrences(histories: Histories, items: int) -> Iterator[tuple[int, sparse.coo_array]]:
    """G = R^T R, a block at a time: its first item, and its rows."""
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
        block.data = weigh(first + block.row, block.col, block.data)
        own = slice(first, first + block.shape[0])
        neighbours[own], weights[own] = strongest(block, k)
    return neighbours, weights


def followers(data: TrainData, weights: Floats) -> sparse.csr_array:
    """`[items, items]`: the sum of `weights[k - 1]` over the times that j came k clicks after i."""
    shape = (len(data.item_counts),) * 2
    total = sparse.csr_array(shape)
    for sessions in data.sessions():
        session, click = ranges(sessions.offsets[:-1], sessions.offsets[1:])
        earlier, later = ranges(
            click + 1, np.minimum(click + 1 + len(weights), sessions.offsets[session + 1])
        )
        pairs = sessions.items[earlier], sessions.items[later]
        total += sparse.csr_array((weights[later - earlier - 1], pairs), shape)
    return total


def strongest(matrix: sparse.coo_array, k: int) -> tuple[Ints, Floats]:
    """The columns and values of each row's k largest entries. Ties go to the lower column."""
    order = np.lexsort((matrix.col, -matrix.data, matrix.row))
    place = places_in_rows(matrix.row[order])
    best, place = order[place < k], place[place < k]
    columns, values = np.zeros((matrix.shape[0], k), np.int64), np.zeros((matrix.shape[0], k))
    columns[matrix.row[best], place], values[matrix.row[best], place] = (
        matrix.col[best],
        matrix.data[best],
    )
    return columns, values


def places_in_rows(row: Ints) -> Ints:
    """`[0, 0, 3, 3, 3]` gives `[0, 1, 0, 1, 2]`."""
    return np.arange(len(row)) - offsets_of(np.bincount(row))[row]


def without_ties(votes: Tensor) -> Tensor:
    """Items are numbered by popularity, which so decides between equal votes."""
    return votes - torch.linspace(
        0, 1e-10, votes.shape[1], dtype=torch.float64, device=votes.device
    )
