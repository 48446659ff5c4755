"""One worker's rows of a divided item table. It gets the other rows by all-to-all exchanges."""

from dataclasses import dataclass, field
from typing import TypeVar

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor

from recsys.models.row_shard import RowShard
from recsys.parallel.data_parallel import sum_by_id
from recsys.parallel.group import Group

T = TypeVar("T")


@dataclass(frozen=True, eq=False, kw_only=True)
class WorkerShard(RowShard):
    group: Group
    # The items that a step has read so far, and their vectors, which collect its gradient.
    _read: list[tuple[Tensor, Tensor]] = field(default_factory=list)

    @classmethod
    def of(cls, group: Group, names: tuple[str, ...]) -> "WorkerShard":
        return cls(group.rank, group.size, names, group=group)

    def look_up(self, items: Tensor, *tables: Tensor) -> list[Tensor]:
        distinct, inverse = items.unique(return_inverse=True)
        order, sent, received = self._route(distinct)
        asked = self._exchange(distinct[order] // self.count, sent, received)
        place = order.argsort()[inverse]
        answers = (table.detach().index_select(0, asked) for table in tables)
        return [self._exchange(rows, received, sent).index_select(0, place) for rows in answers]

    def vectors(self, items: Tensor, weight: Tensor, *, sparse: bool) -> Tensor:
        distinct, inverse = items.unique(return_inverse=True)
        [rows] = self.look_up(distinct, weight)
        if torch.is_grad_enabled():
            self._read.append((distinct, rows.requires_grad_()))
        return F.embedding(inverse, rows)

    def collect_gradient(self, *, has_examples: bool) -> tuple[Tensor, Tensor]:
        """Send the gradients of the step's `vectors` to their owners.

        Returns the rows of this shard that any worker has read, and each such worker's gradient.
        Call it after the backward pass: within it, the workers might not all exchange at the same
        point among DDP's own exchanges.
        """
        read = [(items, rows.grad) for items, rows in self._read if rows.grad is not None]
        self._read.clear()
        items, gradient = map(torch.cat, zip(*read, strict=True))
        if not has_examples:  # A filler example updates no row.
            items, gradient = items[:0], gradient[:0]
        elif len(read) > 1:
            items, gradient = sum_by_id(items, gradient)
        order, sent, received = self._route(items)
        rows = (items // self.count).int().view(torch.float32)  # One exchange carries both.
        packed = torch.cat([rows[:, None], gradient], dim=1).index_select(0, order)
        packed = self._exchange(packed, sent, received)
        return packed[:, 0].view(torch.int32).long(), packed[:, 1:]

    def broadcast(self, value: T) -> T:
        return self.group.broadcast(value)

    def stack(self, values: Tensor) -> Tensor:
        parts = [torch.empty_like(values) for _ in range(self.count)]
        with self.group.stopwatch.exchanging():
            dist.all_gather(parts, values.contiguous(), group=self._channel(values))
        return torch.stack(parts)

    def sum(self, values: Tensor) -> Tensor:
        with self.group.stopwatch.exchanging():
            dist.all_reduce(values, group=self._channel(values))
        return values

    def _route(self, items: Tensor) -> tuple[Tensor, list[int], list[int]]:
        """The order of `items` by owner, and how many go to and come from each worker."""
        owner, one_each = items % self.count, [1] * self.count
        sent = torch.bincount(owner, minlength=self.count).cpu()
        received = self._exchange(sent, one_each, one_each)
        return owner.argsort(stable=True), sent.tolist(), received.tolist()

    def _exchange(self, rows: Tensor, sent: list[int], received: list[int]) -> Tensor:
        arrived = rows.new_empty(sum(received), *rows.shape[1:])
        with self.group.stopwatch.exchanging():
            dist.all_to_all_single(arrived, rows, received, sent, group=self._channel(rows))
        return arrived

    def _channel(self, values: Tensor) -> dist.ProcessGroup | None:
        """Choose the process group: gloo for CPU tensors, which NCCL can't send."""
        return self.group.host if values.device.type == "cpu" else None
