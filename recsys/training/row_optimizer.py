"""AdamW for a table, at the cost of the rows that a step touches."""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim.adam import adam

from recsys.parallel.group import Group
from recsys.runs.optimizer_state import Moments

_FREE_TO_ASK = ("cpu",)
"""Elsewhere the number of distinct ids would cost a host sync, so duplicates stay."""


class RowGradient(NamedTuple):
    """An id that occurs twice has its whole gradient both times, and so gets one update."""

    ids: Tensor  # [n]
    rows: Tensor  # [n, dim]
    norm: Tensor


class RowOptimizer:
    """Untouched rows keep their weights and their moments, as under `torch.optim.SparseAdam`."""

    def __init__(self, table: Tensor, weight_decay: float, decoupled: bool = True) -> None:
        self._table, self._weight_decay, self._decoupled = table, weight_decay, decoupled

    @cached_property
    def moments(self) -> Moments:
        """Made at first use, so that a resumed run makes none beside those that it loads."""
        mean, square = torch.zeros_like(self._table), torch.zeros_like(self._table)
        return Moments(mean, square, torch.zeros((), device=self._table.device))

    @cached_property
    def _first(self) -> Tensor:
        return torch.zeros(len(self._table), dtype=torch.int64, device=self._table.device)

    def collect(self, group: Group, *, contributes: bool) -> RowGradient:
        """Take the table's sparse gradient, and average it over the workers as DDP would."""
        grad, self._table.grad = self._table.grad, None
        assert grad is not None, "a table must be read in every step"
        own = slice(None) if contributes else slice(0)
        ids, rows = grad._indices()[0, own], grad._values()[own]
        if ids.device.type not in _FREE_TO_ASK:
            ids, rows = group.join_rows(ids, rows)
            return self._with_duplicates(ids, rows / group.size if group.size > 1 else rows)
        ids, rows = _distinct(ids, rows)
        if group.size > 1:
            ids, rows = _distinct(*group.join_rows(ids, rows.div_(group.size)))
        return RowGradient(ids, rows, torch.linalg.vector_norm(rows))

    def _with_duplicates(self, ids: Tensor, rows: Tensor) -> RowGradient:
        places = torch.arange(len(ids), device=ids.device)
        first = self._first.scatter_reduce_(0, ids, places, "amin", include_self=False)[ids]
        sums = torch.zeros_like(rows).index_add_(0, first, rows)
        return RowGradient(ids, sums.index_select(0, first), torch.linalg.vector_norm(sums))

    @torch.no_grad()
    def step(self, ids: Tensor, gradient: Tensor, lr: float | Tensor) -> None:
        wholes = (self._table, self.moments.mean, self.moments.square)
        weight, mean, square = parts = [whole.index_select(0, ids) for whole in wholes]
        adam(
            *([weight], [gradient], [mean], [square], [], [self.moments.step]),
            fused=True,
            amsgrad=False,
            maximize=False,
            lr=lr,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            weight_decay=self._weight_decay,
            decoupled_weight_decay=self._decoupled,
        )
        for whole, part in zip(wholes, parts, strict=True):
            whole.index_copy_(0, ids, part)


def _distinct(ids: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
    ids, places = ids.unique(return_inverse=True)
    return ids, rows.new_zeros(len(ids), rows.shape[1]).index_add_(0, places, rows)
