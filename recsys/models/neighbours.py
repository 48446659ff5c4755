"""Which items go together in the training split: by their users, or within sessions."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from recsys.core.limits import USER_ITEMS
from recsys.data.arrays import UNKNOWN, Floats, Ints, positions_in_rows, ranges
from recsys.data.histories import Histories
from recsys.data.train_data import TrainData

_BLOCK = 2**24  # the most entries that a block can have
_PAIRS = 2**23  # of items, that are counted exactly
_SORTED_ROWS = 512  # at a time
_ITEMS_OF_A_BOT = 1000


def cooccurrences(histories: Histories, items: int) -> Iterator[tuple[int, sparse.coo_array]]:
    """G = R^T R, a block at a time: its first item, and its rows.

    A user costs the square of their items, so of a bot that was kept only the latest items count.
    """
    counts = (histories.lengths <= USER_ITEMS)[histories.rows]
    counts |= histories.later() < _ITEMS_OF_A_BOT
    user, item = histories.rows[counts], histories.items[counts]
    ones = np.ones(len(item), np.float32)
    by_user = sparse.csr_array((ones, (user, item)), (len(histories), items))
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


def followers(
    data: TrainData, weights: Floats, k: int, *, both_ways: bool = False
) -> tuple[Ints, Floats]:
    """Each item's `strongest` k, where one that came n clicks after it adds `weights[n - 1]`.

    Memory doesn't grow with the log: when the pairs get too many, each item drops its weakest.
    """
    items = len(data.item_counts)
    total, kept = sparse.csr_array((items, items)), max(2 * k, _PAIRS // 2 // items)
    for values, earlier, later in _pairs(data, weights, max(_PAIRS // 8, kept * items // 4)):
        part = sparse.csr_array((values, (earlier, later)), total.shape)
        total += part + part.T if both_ways else part
        if total.nnz > 2 * kept * items:
            columns, values = strongest(total, kept)
            arrays = values.ravel(), columns.ravel(), kept * np.arange(items + 1)
            total = sparse.csr_array(arrays, total.shape)
            total.sum_duplicates()
    return strongest(total, k)


def _pairs(data: TrainData, weights: Floats, at_a_time: int) -> Iterator[list[Any]]:
    """Weights, earlier items and later ones, in large parts: adding one rewrites the total."""
    waiting, count = [], 0
    for sessions in data.sessions():
        session, click = ranges(sessions.offsets[:-1], sessions.offsets[1:])
        earlier, later = ranges(
            click + 1, np.minimum(click + 1 + len(weights), sessions.offsets[session + 1])
        )
        if sessions.is_new is not None:  # The parent has counted the other pairs.
            is_new = sessions.is_new[later]
            earlier, later = earlier[is_new], later[is_new]
        waiting.append(
            (weights[later - earlier - 1], sessions.items[earlier], sessions.items[later])
        )
        if (count := count + len(later)) >= at_a_time:
            yield [np.concatenate(each) for each in zip(*waiting, strict=True)]
            waiting, count = [], 0
    if waiting:
        yield [np.concatenate(each) for each in zip(*waiting, strict=True)]


def added(
    own: tuple[Ints, Floats], parent: tuple[Ints, Floats], source: Ints
) -> tuple[Ints, Floats]:
    """Add a parent's neighbours and counts to a model's own, and keep the `strongest`.

    `source` is each item's number in the parent, or `UNKNOWN`.
    """

    def matrix(neighbours: Ints, counts: Floats, number: Ints) -> sparse.csr_array:
        row, place = counts.nonzero()
        places = number[row], number[neighbours[row, place]]
        return sparse.csr_array((counts[row, place], places), (len(source), len(source)))

    number, known = np.zeros(len(parent[0]), np.int64), np.flatnonzero(source != UNKNOWN)
    number[source[known]] = known
    both = matrix(*own, np.arange(len(source))) + matrix(*parent, number)
    return strongest(both, own[0].shape[1])


def strongest(matrix: sparse.sparray, k: int) -> tuple[Ints, Floats]:
    """The columns and values of each row's k largest entries. Ties go to the lower column."""
    matrix = matrix.tocsr().sorted_indices()
    rows = matrix.shape[0]
    columns, values = np.zeros((rows, k), np.int64), np.zeros((rows, k))
    for first in range(0, rows, _SORTED_ROWS):
        block = matrix[first : first + _SORTED_ROWS].tocoo()
        order = np.lexsort((-block.data, block.row))
        place = positions_in_rows(block.row[order])
        best, place = order[place < k], place[place < k]
        row = first + block.row[best]
        columns[row, place], values[row, place] = block.col[best], block.data[best]
    return columns, values


def without_ties(votes: Tensor) -> Tensor:
    """Items are numbered by popularity, which so decides between equal votes."""
    return votes - torch.linspace(
        0, 1e-10, votes.shape[1], dtype=torch.float64, device=votes.device
    )
