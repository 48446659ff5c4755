"""AdamW for a sparse table: it updates only the rows that a step has read."""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.optim.adam import adam

from recsys.parallel.data_parallel import sum_by_id
from recsys.parallel.strategy import Strategy
from recsys.runs.optimizer_state import Moments
from recsys.settings.train_config import TrainConfig

_DEDUPLICATING_DEVICES = ("cpu",)
"""On other devices, counting the distinct ids would make the host wait, so duplicates stay."""


class RowGradient(NamedTuple):
    """A table's sparse gradient. Each copy of a repeated id holds that id's summed gradient."""

    ids: Tensor  # [n]
    rows: Tensor  # [n, dim]
    norm: Tensor


class RowOptimizer:
    """AdamW in which unread rows keep their weights and moments, as under `SparseAdam`."""

    def __init__(self, table: Tensor, config: TrainConfig) -> None:
        self._table, self._config = table, config

    @cached_property
    def moments(self) -> Moments:
        """Adam's state, allocated lazily so that resuming never holds two copies."""
        mean, square = torch.zeros_like(self._table), torch.zeros_like(self._table)
        return Moments(mean, square, torch.zeros((), device=self._table.device))

    @cached_property
    def _first(self) -> Tensor:
        """Scratch space for the position at which each id first occurs in a step."""
        return torch.zeros(len(self._table), dtype=torch.int64, device=self._table.device)

    def take_gradient(self, strategy: Strategy, *, has_examples: bool) -> RowGradient:
        """Return the table's gradient, averaged over the workers, and clear it."""
        ids, rows = strategy.table_gradient(self._table, has_examples=has_examples)
        if ids.device.type not in _DEDUPLICATING_DEVICES:
            return self._with_duplicates(ids, rows)
        ids, rows = sum_by_id(ids, rows)
        return RowGradient(ids, rows, torch.linalg.vector_norm(rows))

    def _with_duplicates(self, ids: Tensor, rows: Tensor) -> RowGradient:
        positions = torch.arange(len(ids), device=ids.device)
        first = self._first.scatter_reduce_(0, ids, positions, "amin", include_self=False)[ids]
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
            beta2=self._config.beta2,
            eps=self._config.epsilon,
            weight_decay=self._config.weight_decay,
            decoupled_weight_decay=self._config.decoupled_decay,
        )
        for whole, part in zip(wholes, parts, strict=True):
            whole.index_copy_(0, ids, part)
