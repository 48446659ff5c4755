"""The workers of a run. One process alone is a group of one that never communicates."""

import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, TypeVar, cast

import torch
import torch.distributed as dist
from torch import Tensor

from recsys.core.devices import choose_device
from recsys.core.stopwatch import Stopwatch

T = TypeVar("T")


@dataclass(frozen=True)
class Group:
    """This worker's device and rank, and the collectives with the other workers."""

    device: torch.device
    rank: int = 0
    size: int = 1
    host: dist.ProcessGroup | None = None  # gloo, so that values on the host never wait for a GPU
    stopwatch: Stopwatch = field(default_factory=Stopwatch)

    @classmethod
    def join(cls, device: torch.device) -> "Group":
        """The group of the default `torch.distributed` process group."""
        return cls(device, dist.get_rank(), dist.get_world_size(), dist.new_group(backend="gloo"))

    @property
    def distributed(self) -> bool:
        return self.host is not None

    @property
    def workers(self) -> int | None:
        return self.size if self.distributed else None

    @property
    def is_leader(self) -> bool:
        """Whether this is rank 0, which alone writes files and reports progress."""
        return self.rank == 0

    def gather(self, value: T) -> list[T]:
        """Every worker's value, in the order of the ranks."""
        values: list[Any] = [value] * self.size
        if self.distributed:
            dist.all_gather_object(values, value, group=self.host)
        return values

    def broadcast(self, value: T) -> T:
        """The leader's value, once every worker has called this."""
        values = [value if self.is_leader else None]
        if self.distributed:
            self.gather(None)
            dist.broadcast_object_list(values, 0, self.host)
        return cast(T, values[0])

    def scatter(self, values: Sequence[T]) -> list[T]:
        """Send `values[n]` to worker n. Returns what each worker sent to this one."""
        if not self.distributed:
            return list(values)
        parts = [pickle.dumps(each) for each in values]
        sent, sizes = [len(part) for part in parts], torch.empty(self.size, dtype=torch.int64)
        dist.all_to_all_single(sizes, torch.tensor(sent), group=self.host)
        own = torch.frombuffer(bytearray().join(parts), dtype=torch.uint8)
        received = torch.empty(int(sizes.sum()), dtype=torch.uint8)
        dist.all_to_all_single(received, own, sizes.tolist(), sent, group=self.host)
        return [pickle.loads(part.numpy().data) for part in received.split(sizes.tolist())]

    def sum_tables(self, *tables: Sequence[Sequence[float]]) -> list[Sequence[Sequence[float]]]:
        """Sum tables of numbers over the workers, all in one call."""
        if not self.distributed:
            return list(tables)
        own = [value for table in tables for row in table for value in row]
        sums = iter(self._sum_on_host(torch.tensor(own, dtype=torch.float64)).tolist())
        return [[list(islice(sums, len(row))) for row in table] for table in tables]

    def average(self, tensors: list[Tensor]) -> None:
        """Average tensors on the device over the workers, in place and in one call."""
        flat = torch.cat([each.flatten() for each in tensors]).div_(self.size)
        with self.stopwatch.exchanging():
            dist.all_reduce(flat)
        parts = flat.split([each.numel() for each in tensors])
        means = [part.view_as(each) for part, each in zip(parts, tensors, strict=True)]
        torch._foreach_copy_(tensors, means)

    def gather_rows(self, ids: Tensor, rows: Tensor) -> tuple[Tensor, Tensor]:
        """Every worker's `ids`, `[n]`, and fp32 `rows`, `[n, dim]`. One call carries both."""
        own = torch.zeros(self.size, dtype=torch.int64)
        own[self.rank] = len(ids)
        sizes = self._sum_on_host(own).tolist()
        packed = rows.new_zeros(max(sizes), 1 + rows.shape[1])
        packed[: len(ids), 0] = ids.int().view(torch.float32)
        packed[: len(ids), 1:] = rows
        received = [torch.empty_like(packed) for _ in sizes]
        with self.stopwatch.exchanging():
            dist.all_gather(received, packed)
        joined = torch.cat([part[:size] for part, size in zip(received, sizes, strict=True)])
        return joined[:, 0].view(torch.int32).long(), joined[:, 1:].contiguous()

    def _sum_on_host(self, values: Tensor) -> Tensor:
        with self.stopwatch.exchanging():
            dist.all_reduce(values, group=self.host)
        return values


Work = Callable[..., dict[str, Any]]
"""A function that every worker runs. It takes a `Group`, a `LoopObserver` and keywords."""


def launch_here(work: Work, observer: object, device: str, **folders: Any) -> dict[str, Any]:
    """Run `work` in this process, as a group of one."""
    return work(Group(choose_device(device)), observer, **folders)
