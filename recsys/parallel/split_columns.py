"""Share a graph model's table among the workers by its columns.

Â acts on each column alone, so a worker propagates only its own. Every worker takes the whole
batch, and they exchange just the batch's final rows and the few other weights' gradients.
"""

from dataclasses import dataclass
from typing import Any

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

from recsys.models.base import Model
from recsys.models.collaborative.ranking import RankingModel
from recsys.parallel.group import Group

SPLIT = "table"
"""The name of the weight that is split."""

_ROWS = 2**16  # in one exchange


@dataclass(frozen=True)
class Columns:
    group: Group
    width: int

    @classmethod
    def split(cls, model: Model, group: Group) -> None:
        """Leave `model` this worker's columns. Its `state_dict` joins them, so all must call it."""
        assert isinstance(model, RankingModel)
        model.join_columns = columns = cls(group, model.table.shape[1])
        assert next(model.parameters()) is model.table
        model.table = nn.Parameter(columns.cut(model.table.detach()))

        def join(_: nn.Module, state: dict[str, Tensor], *__: Any) -> None:
            state[SPLIT] = columns.to_save(state[SPLIT])

        def cut(_: nn.Module, state: dict[str, Tensor], *__: Any) -> None:
            state[SPLIT] = columns.cut(state[SPLIT])

        model.register_state_dict_post_hook(join)
        model.register_load_state_dict_pre_hook(cut)

    @classmethod
    def of(cls, model: Model) -> "Columns | None":
        return found if isinstance(found := getattr(model, "join_columns", None), cls) else None

    def __call__(self, own: Tensor) -> Tensor:
        """`join`, with a gradient."""
        return _Join.apply(own, self)

    def cut(self, whole: Tensor) -> Tensor:
        own = whole.tensor_split(self.group.size, dim=1)[self.group.rank]
        return own.clone(memory_format=torch.contiguous_format)

    def to_save(self, own: Tensor) -> Tensor:
        """The whole on the leader's host. Other workers get only its shape."""
        return self.join(own, "cpu" if self.group.leads else "meta")

    def join(self, own: Tensor, device: torch.device | str) -> Tensor:
        whole = own.new_empty(len(own), self.width, device=device)
        widest = -(-self.width // self.group.size)
        for rows, target in zip(own.split(_ROWS), whole.split(_ROWS), strict=True):
            padded = F.pad(rows, (0, widest - rows.shape[1])).contiguous()
            received = [torch.empty_like(padded) for _ in range(self.group.size)]
            with self.group.watch.exchanging():
                dist.all_gather(received, padded)
            for part, place in zip(received, target.tensor_split(len(received), 1), strict=True):
                place.copy_(part[:, : place.shape[1]])
        return whole

    def sum_gradients(self, table: Tensor, others: list[Tensor]) -> Tensor:
        """Add up the workers' parts of `others` in place. Returns the whole gradient's norm."""
        square = torch.linalg.vector_norm(table).square().view(1)
        sums = torch.cat([square, *(each.flatten() for each in others)])
        with self.group.watch.exchanging():
            dist.all_reduce(sums)
        for each, total in zip(others, sums[1:].split([e.numel() for e in others]), strict=True):
            each.copy_(total.view_as(each))
        return (sums[0] + sums[1:].square().sum()).sqrt()


class _Join(torch.autograd.Function):
    """Every worker computes the same loss, so each already has its own columns' whole gradient."""

    @staticmethod
    def forward(ctx: Any, own: Tensor, columns: Columns) -> Tensor:
        ctx.columns = columns
        return columns.join(own, own.device)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.columns.cut(grad), None
