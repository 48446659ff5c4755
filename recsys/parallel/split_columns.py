"""Model parallelism for graph models: each worker holds some columns of the embedding table.

Â acts on each column alone, so a worker propagates only its own. Every worker takes the whole
batch, and they exchange just the batch's final rows and the few other weights' gradients.
"""

from functools import partial
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

from recsys.models.base import Model
from recsys.models.collaborative.ranking import RankingModel
from recsys.parallel.group import Group
from recsys.parallel.strategy import Loss, Strategy

_TABLE = "table"  # the name of the weight that is split
_ROWS_PER_EXCHANGE = 2**16


class SplitColumns(Strategy):
    graph_scope = "nothing"  # The workers exchange in the middle of the forward pass.

    def __init__(self, group: Group, width: int) -> None:
        super().__init__(group, model_shards=group.size)
        self._width = width

    def shard_model(self, model: Model) -> None:
        assert isinstance(model, RankingModel) and next(model.parameters()) is model.table
        model.table = nn.Parameter(self._own_columns(model.table.detach()))

    def wrap_loss(self, model: Model, dense: list[nn.Parameter]) -> Loss:
        assert isinstance(model, RankingModel)
        return Loss(partial(model.loss, join_columns=self._join_with_gradient))

    def finish_gradients(self, dense: list[Tensor], table_norms: list[Tensor]) -> Tensor:
        """The table comes first. Of each other gradient, a worker has only its columns' term."""
        table, *others = dense
        square = torch.linalg.vector_norm(table).square().view(1)
        sums = torch.cat([square, *(each.flatten() for each in others)])
        with self.group.stopwatch.exchanging():
            dist.all_reduce(sums)
        for each, total in zip(others, sums[1:].split([e.numel() for e in others]), strict=True):
            each.copy_(total.view_as(each))
        return (sums[0] + sums[1:].square().sum()).sqrt()

    def gather_weight(self, name: str, own: Tensor) -> Tensor:
        return self._join(own, "cpu" if self.group.is_leader else "meta") if name == _TABLE else own

    def shard_weight(self, name: str, whole: Tensor) -> Tensor:
        return self._own_columns(whole) if name == _TABLE else whole

    def before_scoring(self, model: Model) -> None:
        if isinstance(model, RankingModel) and model.table.shape[1] < self._width:
            model.before_scoring(self._join_with_gradient)
        else:  # A baseline, or a model that was loaded whole.
            model.before_scoring()

    def _own_columns(self, whole: Tensor) -> Tensor:
        own = whole.tensor_split(self.group.size, dim=1)[self.group.rank]
        return own.clone(memory_format=torch.contiguous_format)

    def _join_with_gradient(self, own: Tensor) -> Tensor:
        return _Join.apply(own, self)

    def _join(self, own: Tensor, device: torch.device | str) -> Tensor:
        whole = own.new_empty(len(own), self._width, device=device)
        widest = -(-self._width // self.group.size)
        chunks = zip(own.split(_ROWS_PER_EXCHANGE), whole.split(_ROWS_PER_EXCHANGE), strict=True)
        for rows, joined in chunks:
            padded = F.pad(rows, (0, widest - rows.shape[1])).contiguous()
            received = [torch.empty_like(padded) for _ in range(self.group.size)]
            with self.group.stopwatch.exchanging():
                dist.all_gather(received, padded)
            for part, target in zip(received, joined.tensor_split(len(received), 1), strict=True):
                target.copy_(part[:, : target.shape[1]])
        return whole


class _Join(torch.autograd.Function):
    """Every worker computes the same loss, so each already has its own columns' whole gradient."""

    @staticmethod
    def forward(ctx: Any, own: Tensor, strategy: SplitColumns) -> Tensor:
        ctx.strategy = strategy
        return strategy._join(own, own.device)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.strategy._own_columns(grad), None
