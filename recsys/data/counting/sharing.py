"""Divide the counting of item-item edges among workers, and send each the rows that it needs."""

import time
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple, Protocol, TypeVar

import numpy as np

from recsys.data.arrays import changes, offsets_of, ranges
from recsys.data.counting.stored_counts import Arrays, Edges, StoredCount, joined
from recsys.storage.files import StoragePath

T = TypeVar("T")

_SECONDS_BETWEEN_NOTES = 15


class Workers(Protocol):
    """What counting needs of a `Group`."""

    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...
    def gather(self, value: T) -> list[T]: ...
    def broadcast(self, value: T) -> T: ...
    def scatter(self, values: Sequence[T]) -> list[T]: ...


class _Alone:
    rank, size = 0, 1

    def gather(self, value: T) -> list[T]:
        return [value]

    def broadcast(self, value: T) -> T:
        return value

    def scatter(self, values: Sequence[T]) -> list[T]:
        return list(values)


class Count(NamedTuple):
    """A job that counts item-item edges. Its result must not depend on how items are divided."""

    edges: Callable[[int, int], Edges]  # counts those of the items `first:stop`
    work: np.ndarray  # [items], what each one costs
    most: int  # about the most work that `edges` is given at a time
    key: str | None = None  # its `fingerprint`, if it is worth storing


class Progress:
    """Logs a long job's progress periodically."""

    def __init__(self, note: Callable[[str], None], text: str, total: int) -> None:
        """`text` has a field for the share that is done."""
        self._note, self._text, self._total = note, text, total
        self._done, self._noted = 0, time.monotonic()

    def add(self, done: int) -> None:
        self._done += done
        if time.monotonic() - self._noted > _SECONDS_BETWEEN_NOTES:
            self._note(self._text.format(f"{self._done / max(self._total, 1):.0%}"))
            self._noted = time.monotonic()


@dataclass(frozen=True)
class Sharing:
    """The workers that count together, and their cache folder. All must make the same calls."""

    workers: Workers = field(default_factory=_Alone)
    folder: StoragePath | None = None
    note: Callable[[str], None] = lambda _: None

    def compute_once(self, compute: Callable[[], Arrays], key: str | None = None) -> Arrays:
        """Give all workers the arrays that the first one computes, or finds stored as `key`."""
        arrays, stored = None, self._stored(key)
        if self.workers.rank == 0 and (arrays := stored.read("whole") if stored else None) is None:
            arrays = compute()
            if stored:
                stored.write("whole", arrays)
        return self.workers.broadcast(arrays or ())

    def all_edges(self, count: Count) -> Edges:
        parts = sorted(self.edges(count, range(len(count.work))), key=lambda e: e[0][:1].tolist())
        return joined(parts)

    def edges(self, count: Count, wanted: range) -> Iterator[Edges]:
        """Yield the edges of the `wanted` items, in chunks of any order.

        In each round, every worker counts one range. The rounds are shuffled, so that concurrent
        runs mostly find each other's ranges in the cache.
        """
        workers = self.workers
        spans = list(pairwise(_bounds(count.work, count.most, workers.size)))
        rounds = [spans[n : n + workers.size] for n in range(0, len(spans), workers.size)]
        order = workers.broadcast(np.random.default_rng().permutation(len(rounds)))
        wishes = workers.gather(wanted)
        progress = Progress(self.note, "Counted {} of the items' neighbours.", len(rounds))
        for number in order:
            own = rounds[number][workers.rank : workers.rank + 1]
            edges = self.edges_of(count, *own[0]) if own else None
            if all(each == wanted for each in wishes):
                parts = workers.gather(edges and _only(edges, wanted))
            else:
                parts = workers.scatter([edges and _only(edges, each) for each in wishes])
            yield from filter(None, parts)
            progress.add(1)

    def edges_of(self, count: Count, first: int, stop: int) -> Edges:
        """Read or count a range's edges, without the other workers."""
        stored = self._stored(count.key)
        if (edges := stored.read_edges(first, stop) if stored else None) is None:
            edges = count.edges(first, stop)
            if stored:
                stored.write_edges(first, stop, edges)
        return edges

    def _stored(self, key: str | None) -> StoredCount | None:
        return StoredCount(self.folder / key) if self.folder and key else None


def _bounds(work: np.ndarray, most: int, workers: int) -> list[int]:
    """Cut the items into ranges of about equal work, and equally many for each worker."""
    before = offsets_of(work.astype(np.int64))
    pieces = workers * (int(before[-1]) // (most * workers) + 1)
    starts = before.searchsorted(np.arange(pieces) * int(before[-1]) // pieces)
    return [*starts[changes(starts) & (starts < len(work))].tolist(), len(work)]


def _only(edges: Edges, wanted: range) -> Edges:
    if not len(items := edges[0]):
        return edges
    own = wanted[bisect_left(wanted, items[0]) : bisect_left(wanted, items[-1] + 1)]
    if len(own) > items[-1] - items[0]:
        return edges
    rows = np.arange(own.start, own.stop, own.step, dtype=items.dtype)
    _, index = ranges(items.searchsorted(rows), items.searchsorted(rows, "right"))
    return [each[index] for each in edges]
