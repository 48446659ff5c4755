"""Build the normalised adjacency matrix Â in blocks of rows, to keep the peak memory low.

An entry takes 8 bytes, and an edge has two. All transitions between two items share one edge.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from recsys.data.arrays import Floats, Ints
from recsys.data.histories import Histories, spans

_BLOCK = 2**21  # entries


def recency(later: Ints, decay: float) -> Floats:
    """The weight of an interaction after which its user had that many `later` ones."""
    return (1.0 + later) ** -decay


def adjacency(histories: Histories, items: int, decay: float, window: int) -> sparse.csr_array:
    """D^-1/2 A D^-1/2, `[nodes, nodes]`, where the users come before the items."""
    nodes = len(histories) + items
    links = sum(int((histories.lengths - n).clip(0).sum()) for n in range(1, window + 1))
    most = 2 * len(histories.items) + min(2 * links, items**2)
    index = sparse.get_index_dtype(maxval=max(most, nodes))
    values, columns = np.empty(most, np.float32), np.empty(most, index)
    offsets, degree = np.zeros(nodes + 1, index), np.zeros(nodes)
    row = 0
    for block in _blocks(histories, items, decay, window):
        start, stop = offsets[row], row + block.shape[0]
        values[start : start + block.nnz] = block.data
        columns[start : start + block.nnz] = block.indices
        offsets[row + 1 : stop + 1], degree[row:stop] = start + block.indptr[1:], block.sum(axis=1)
        row = stop
    values.resize(offsets[-1], refcheck=False)
    columns.resize(offsets[-1], refcheck=False)

    scale = np.where(degree > 0, degree, 1) ** -0.5
    for rows in spans(offsets, _BLOCK):
        own = slice(offsets[rows.start], offsets[rows.stop])
        lengths = np.diff(offsets[rows.start : rows.stop + 1])
        values[own] *= scale[rows].repeat(lengths) * scale[columns[own]]
    return sparse.csr_array((values, columns, offsets), shape=(nodes, nodes))


def _blocks(
    histories: Histories, items: int, decay: float, window: int
) -> Iterator[sparse.csr_array]:
    """The rows of A in order: those of the users, then those of the items."""
    users, nodes = len(histories), len(histories) + items
    for part in histories.parts(_BLOCK):
        arrays = recency(part.later(), decay), users + part.items, part.offsets
        yield sparse.csr_array(arrays, shape=(len(part), nodes))

    by_item = _positions_by_item(histories, items)
    for rows in spans(by_item.indptr, 1 + _BLOCK // (1 + 2 * window)):
        own = by_item[rows].tocoo()
        item, user, position = own.row, own.col, own.data
        earlier = position - histories.offsets[user]
        later = histories.offsets[user + 1] - 1 - position
        entries = [(recency(later, decay), item, user)]
        for n in range(1, window + 1):
            for step, room in ((n, later), (-n, earlier)):
                [near] = np.nonzero(room >= n)
                other = users + histories.items[position[near] + step]
                entries.append((np.full(len(near), 1 / n), item[near], other))
        weight, row, column = map(np.concatenate, zip(*entries, strict=True))
        yield sparse.csr_array((weight, (row, column)), shape=(own.shape[0], nodes))


def _positions_by_item(histories: Histories, items: int) -> sparse.csr_array:
    """The position of each interaction, as `[items, users]`."""
    index = sparse.get_index_dtype(maxval=max(len(histories.items), items))
    positions = np.arange(len(histories.items), dtype=index)
    arrays = positions, histories.items.astype(index), histories.offsets.astype(index)
    return sparse.csc_array(arrays, shape=(items, len(histories))).tocsr()
