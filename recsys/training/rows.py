"""AdamW for a table, at the cost of the rows that a step touches."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim.adamw import adamw

from recsys.training.group import Group


class RowGradient(NamedTuple):
    """An id that occurs twice has its whole gradient both times, and so gets one update."""

    ids: Tensor  # [n]
    rows: Tensor  # [n, dim]
    norm: Tensor


class RowOptimizer:
    """Untouched rows keep their weights and their moments, as under `torch.optim.SparseAdam`."""

    def __init__(self, table: Tensor, weight_decay: float) -> None:
        self._table, self._weight_decay = table, weight_decay
        self._mean, self._square = torch.zeros_like(table), torch.zeros_like(table)
        self._step = torch.zeros((), device=table.device)
        self._first = torch.zeros(len(table), dtype=torch.int64, device=table.device)

    def collect(self, group: Group, *, contributes: bool) -> RowGradient:
        """Take the table's sparse gradient, and average it over the workers as DDP would.

        Duplicates are summed without `unique`, whose result's size would need a host sync.
        """
        grad, self._table.grad = self._table.grad, None
        assert grad is not None, "a table must be read in every step"
        own = slice(None) if contributes else slice(0)
        ids, rows = group.join_rows(grad._indices()[0, own], grad._values()[own])
        places = torch.arange(len(ids), device=ids.device)
        first = self._first.scatter_reduce_(0, ids, places, "amin", include_self=False)[ids]
        sums = torch.zeros_like(rows).index_add_(0, first, rows)
        if group.size > 1:
            sums /= group.size
        return RowGradient(ids, sums.index_select(0, first), torch.linalg.vector_norm(sums))

    @torch.no_grad()
    def step(self, ids: Tensor, gradient: Tensor, lr: float) -> None:
        wholes = (self._table, self._mean, self._square)
        weight, mean, square = parts = [whole.index_select(0, ids) for whole in wholes]
        adamw(
            *([weight], [gradient], [mean], [square], [], [self._step]),
            fused=True,
            amsgrad=False,
            maximize=False,
            lr=lr,
            beta1=0.9,
            beta2=0.999,
            eps=1e-8,
            weight_decay=self._weight_decay,
        )
        for whole, part in zip(wholes, parts, strict=True):
            whole.index_copy_(0, ids, part)

    def state_dict(self) -> dict[str, Tensor]:
        return {"mean": self._mean, "square": self._square, "step": self._step}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        for name, value in self.state_dict().items():
            value.copy_(state[name])
