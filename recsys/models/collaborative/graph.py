"""The graph of users and items, and its normalised adjacency matrix Â."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from recsys.data.arrays import Floats, check_numbers
from recsys.data.histories import Histories
from recsys.models.collaborative.adjacency import adjacency, recency
from recsys.models.collaborative.edge_list import EdgeList
from recsys.models.sparse import Csr, SparseMatrix
from recsys.models.tensors import tensor, to_device

T = TypeVar("T")

_HOST = torch.device("cpu")


def random_int32(random: np.random.Generator, count: int) -> Tensor:
    return tensor(random.integers(-(2**31), 2**31, count, dtype=np.int32))


class Graph(nn.Module):
    """The user-item graph. Only its interactions are saved; the matrices are built lazily."""

    def __init__(self, users: int, items: int, decay: float, window: int) -> None:
        super().__init__()
        self._window = window
        self.users, self.nodes, self._decay = users, users + items, decay
        self.fill(Histories.of(np.zeros(0, np.int64), np.zeros(0, np.int64), users))

    def fill(self, histories: Histories) -> None:
        self.histories = histories
        of_items = np.bincount(histories.items, minlength=self.nodes - self.users)
        self.degree = np.append(histories.lengths, of_items)  # in interactions
        self._own: sparse.csr_array | None = None
        self._resident: dict[tuple[str, torch.device], Any] = {}

    def add_nodes(self, count: int) -> None:
        """Append items without edges."""
        self.nodes += count
        self.degree = np.pad(self.degree, (0, count))
        if self._own is not None:
            self._own.resize(self.nodes, self.nodes)
        self._resident = {}

    @property
    def edges(self) -> EdgeList:
        return self.on_device("edges", _HOST, lambda: self._build(EdgeList))

    def sum_by_item(self, power: int) -> Floats:
        """For each item, the sum of its interactions' weights to this power."""
        total = np.zeros(self.nodes - self.users)
        for part in self.histories.parts():
            np.add.at(total, part.items, recency(part.later(), power * self._decay))
        return total

    def matrix(self, device: torch.device, values: Tensor | None = None) -> SparseMatrix:
        """Return Â, `[nodes, nodes]`, or the matrix with these `values` for those of `edges`."""
        if values is None:
            own = self.on_device("matrix", device, lambda: _csr(self._on_host()))
            return SparseMatrix(own, own)
        own = self.on_device("entries", device, lambda: _csr(self.edges.matrix(self.edges.values)))
        order = self.on_device("order", device, lambda: tensor(self.edges.order))
        both = values, values.roll(len(values) // 2)
        return SparseMatrix(*(own._replace(values=each.index_select(0, order)) for each in both))

    def rows_of_matrix(self, nodes: Tensor, values: Tensor | None = None) -> SparseMatrix:
        """Return the rows Â[nodes], on the host."""
        whole = self._on_host() if values is None else self.edges.matrix(values.numpy())
        rows = whole[nodes.numpy()]
        return SparseMatrix(_csr(rows), _csr(rows.T.tocsr()))

    def after_dropout(self, rate: float, key: Tensor) -> Tensor:
        """Apply edge dropout to Â, and return its values. `key` is two random int32 on a device.

        Each entry has a fixed random number, which the key rehashes. So every worker and every kind
        of device drops the same entries, and only the key is sent to it.
        """
        values = self.on_device("values", key.device, lambda: tensor(self.edges.values))
        numbers = self.on_device("numbers", key.device, self._entry_numbers)
        is_kept = (numbers * (key[0] | 1)).add_(key[1]) >= int(rate * 2**32) - 2**31
        return (values * is_kept).div_(1 - rate)

    def has(self, users: Tensor, items: Tensor) -> Tensor:
        """Whether each user has each item, `[users, items]`. Both are given as nodes."""
        pairs = self.on_device("pairs", users.device, self._sorted_pairs)
        wanted = users[:, None] * self.nodes + items
        return pairs[torch.searchsorted(pairs[:-1], wanted)] == wanted

    def get_extra_state(self) -> Tensor:
        """The interactions as `[2, interactions]`: users and items, each user's oldest first."""
        user = np.arange(self.users, dtype=np.int32).repeat(self.histories.lengths)
        return tensor(np.stack([user, self.histories.items], dtype=np.int32))

    def set_extra_state(self, state: Tensor) -> None:
        if torch.equal(state.cpu(), self.get_extra_state()):  # as in a checkpoint of this run
            return
        user, item = state.cpu().long().numpy()
        user, item = check_numbers(user, self.users), check_numbers(item, self.nodes - self.users)
        self.fill(Histories.of(user, item, self.users))

    def on_device(self, name: str, device: torch.device, build: Callable[[], T]) -> T:
        """Return the result of `build` on a device, cached by `name`."""
        if (name, device) not in self._resident:
            self._resident[name, device] = to_device(build(), device)
        return self._resident[name, device]

    def _build(self, form: Callable[[Histories, int, float, int], T]) -> T:
        return form(self.histories, self.nodes - self.users, self._decay, self._window)

    def _on_host(self) -> sparse.csr_array:
        if self._own is None:
            self._own = self._build(adjacency)
        return self._own

    def _entry_numbers(self) -> Tensor:
        return random_int32(np.random.default_rng(0), len(self.edges.values))

    def _sorted_pairs(self) -> Tensor:
        pairs = (np.arange(self.users) * self.nodes + self.users).repeat(self.histories.lengths)
        pairs += self.histories.items
        pairs.sort()
        return tensor(pairs)


def _csr(matrix: sparse.csr_array) -> Csr:
    return Csr(tensor(matrix.indptr[:-1]), tensor(matrix.indices), tensor(matrix.data))
