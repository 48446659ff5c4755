"""Row sharding of the item table: which rows a process holds, and how it reads the others."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.nn.functional as F
from torch import Tensor

T = TypeVar("T")

BLOCK = 2**16
"""The number of rows to initialise, copy or send at a time in a pass over a whole table."""


@dataclass(frozen=True, eq=False)
class RowShard:
    """One shard of the item tables: the rows `index`, `index + count`, `index + 2 * count`...

    Items are numbered by popularity, so round-robin rows give all shards the same work. A shard's
    scores have the columns of its own items, in the same order.

    This base class is an unsharded table. In `parallel.WorkerShard`, `look_up` and the methods
    after it are collectives, which all workers must call in the same order.
    """

    index: int = 0
    count: int = 1
    names: tuple[str, ...] = ()  # of the divided tensors in the model's `state_dict`

    @property
    def rows(self) -> slice:
        return slice(self.index, None, self.count)

    def length(self, items: int) -> int:
        """How many of the first `items` items are this shard's."""
        return len(range(items)[self.rows])

    def blocks(self, items: int, *, reads: int = 1) -> list[slice]:
        """Cut this shard's rows into blocks. All shards get equally many: the last may be empty.

        They are shorter if each row `reads` several others.
        """
        height, most = -(-BLOCK // reads), -(-items // self.count)
        return [slice(first, first + height) for first in range(0, most, height)]

    def divides(self, name: str) -> bool:
        """Whether a saved tensor is divided. A weight's moments are divided as it is."""
        return name.removesuffix(".mean").removesuffix(".square") in self.names

    def for_tensor(self, name: str) -> "RowShard":
        """The rows that this process has of a saved tensor: this shard's, or all of them."""
        return self if self.divides(name) else WHOLE

    def select(self, items: Any, *others: Any) -> tuple[Any, ...]:
        """Keep this shard's `items`, as their rows here, and the matching entries of the `others`.

        They are all tensors, or all arrays.
        """
        if self.count == 1:
            return items, *others
        is_own = items % self.count == self.index
        return items[is_own] // self.count, *(each[is_own] for each in others)

    def look_up(self, items: Tensor, *tables: Tensor) -> list[Tensor]:
        """Look up the rows of any `items` in sharded tables, without gradient."""
        return [table.detach().index_select(0, items) for table in tables]

    def vectors(self, items: Tensor, weight: Tensor, *, sparse: bool) -> Tensor:
        """Look up the rows of any `items` in a sharded weight, with gradient."""
        return F.embedding(items, weight, sparse=sparse)

    def broadcast(self, value: T) -> T:
        """The first shard's `value`."""
        return value

    def stack(self, values: Tensor) -> Tensor:
        """All shards' `values`, which have one shape, along a new first dimension."""
        return values[None]

    def sum(self, values: Tensor) -> Tensor:
        """Add the other shards' `values` to these, in place."""
        return values

    def logsumexp(self, scores: Tensor) -> Tensor:
        """Each row's logsumexp over all shards' columns, `[rows, 1]`."""
        own = scores.logsumexp(dim=1, keepdim=True)
        return own if self.count == 1 else torch.logsumexp(self.stack(own), dim=0)


WHOLE = RowShard()

_current = ContextVar("row_shard", default=WHOLE)


@contextmanager
def building(shard: RowShard) -> Iterator[None]:
    """Give the models that are built in this block only the rows of this shard."""
    token = _current.set(shard)
    try:
        yield
    finally:
        _current.reset(token)


def current_shard() -> RowShard:
    """The shard for a module that is being built: see `building`."""
    return _current.get()
