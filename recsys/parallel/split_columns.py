"""Model parallelism for graph models: each worker holds some columns of the embedding table.

The adjacency matrix Â acts on each column separately, so a worker propagates only its own. Every
worker takes the whole batch, and they exchange just the batch's final rows and the few other
weights' gradients. A large batch's groups are divided, so each worker computes a share of the loss.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

from recsys.models.base import Model
from recsys.models.collaborative.columns import Columns
from recsys.models.collaborative.ranking import RankingModel
from recsys.parallel.group import Group
from recsys.parallel.strategy import Loss, Strategy

_TABLE = "table"  # the name of the weight that is split
_ROWS_PER_EXCHANGE = 2**16


class SplitColumns(Strategy):
    graph_scope = "nothing"  # The workers exchange in the middle of the forward pass.

    def __init__(self, group: Group, width: int) -> None:
        super().__init__(group, model_shards=group.size)
        self._columns = _SharedColumns(group, width)

    def shard_model(self, model: Model) -> None:
        assert isinstance(model, RankingModel) and next(model.parameters()) is model.table
        model.table = nn.Parameter(self._columns.own(model.table.detach()))

    def wrap_loss(self, model: Model, dense: list[nn.Parameter]) -> Loss:
        assert isinstance(model, RankingModel)
        return Loss(partial(model.loss, columns=self._columns))

    def finish_gradients(self, dense: list[Tensor], table_norms: dict[str, Tensor]) -> Tensor:
        """All-reduce the gradients after `dense[0]`, the split table's. Returns the total norm."""
        table, *others = dense
        square = torch.linalg.vector_norm(table).square().view(1)
        sums = torch.cat([square, *(each.flatten() for each in others)])
        with self.group.stopwatch.exchanging():
            dist.all_reduce(sums)
        for each, total in zip(others, sums[1:].split([e.numel() for e in others]), strict=True):
            each.copy_(total.view_as(each))
        return (sums[0] + sums[1:].square().sum()).sqrt()

    def gather_weight(self, name: str, own: Tensor) -> Tensor:
        device = "cpu" if self.group.is_leader else "meta"
        return self._columns.gather(own, device) if name == _TABLE else own

    def shard_weight(self, name: str, whole: Tensor) -> Tensor:
        return self._columns.own(whole) if name == _TABLE else whole

    def before_scoring(self, model: Model) -> None:
        if isinstance(model, RankingModel) and model.table.shape[1] < self._columns.width:
            model.before_scoring(self._columns)
        else:  # A baseline, or a model that was loaded whole.
            model.before_scoring()


class _SharedColumns(Columns):
    def __init__(self, group: Group, width: int) -> None:
        self.group, self.width, self.rank, self.workers = group, width, group.rank, group.size
        self._widths = [len(part) for part in torch.arange(width).tensor_split(group.size)]

    def own(self, whole: Tensor) -> Tensor:
        own = whole.split(self._widths, dim=1)[self.rank]
        return own.clone(memory_format=torch.contiguous_format)

    def join(self, own: Tensor) -> Tensor:
        return _Join.apply(own, self)

    def total(self, own: Tensor) -> Tensor:
        total = own.detach().clone()
        with self.group.stopwatch.exchanging():
            dist.all_reduce(total)
        return total + (own - own.detach())

    def to_rows(self, own: Tensor, counts: Sequence[int]) -> Tensor:
        sent, received = self._sizes(counts)
        parts = self._exchange(own.flatten(), sent, received).split(received)
        shapes = [(counts[self.rank], width) for width in self._widths]
        return torch.cat([part.view(shape) for part, shape in zip(parts, shapes, strict=True)], 1)

    def to_columns(self, rows: Tensor, counts: Sequence[int]) -> Tensor:
        received, sent = self._sizes(counts)
        flat = rows.new_empty(rows.numel())
        for part, columns in zip(flat.split(sent), rows.split(self._widths, 1), strict=True):
            part.view_as(columns).copy_(columns)
        return self._exchange(flat, sent, received).view(sum(counts), -1)

    def gather(self, own: Tensor, device: torch.device | str) -> Tensor:
        whole, widest = own.new_empty(len(own), self.width, device=device), max(self._widths)
        chunks = zip(own.split(_ROWS_PER_EXCHANGE), whole.split(_ROWS_PER_EXCHANGE), strict=True)
        for rows, joined in chunks:
            padded = F.pad(rows, (0, widest - rows.shape[1])).contiguous()
            received = [torch.empty_like(padded) for _ in range(self.group.size)]
            with self.group.stopwatch.exchanging():
                dist.all_gather(received, padded)
            for part, target in zip(received, joined.tensor_split(len(received), 1), strict=True):
                target.copy_(part[:, : target.shape[1]])
        return whole

    def _sizes(self, counts: Sequence[int]) -> tuple[list[int], list[int]]:
        """How many numbers `to_rows` sends to each worker, and how many it receives from each."""
        sent = [count * self._widths[self.rank] for count in counts]
        return sent, [counts[self.rank] * width for width in self._widths]

    def _exchange(self, flat: Tensor, sent: list[int], received: list[int]) -> Tensor:
        output = flat.new_empty(sum(received))
        with self.group.stopwatch.exchanging():
            dist.all_to_all_single(output, flat, received, sent)
        return output


class _Join(torch.autograd.Function):
    """All-gathers the columns. Backward only slices, since every worker has the same loss."""

    @staticmethod
    def forward(ctx: Any, own: Tensor, columns: _SharedColumns) -> Tensor:
        ctx.columns = columns
        return columns.gather(own, own.device)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.columns.own(grad), None
