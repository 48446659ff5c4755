"""Stream training examples so that a step's global batch is the same on any number of workers.

The training shards are dealt to at most `STREAMS` streams, each of which is shuffled anew in each
epoch. Example j of a stream of n has the key (j + 1/2) / n, and a step takes the next `batch_size`
keys. The manifest's counts therefore tell every worker the whole order, and it reads only the
streams that it has examples in.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recsys.data.arrays import Ints, offsets_of, ranges, stable_order, stable_order_of_reals
from recsys.data.dataset import Dataset
from recsys.data.draws import Purpose, generator
from recsys.data.examples import Examples
from recsys.data.shard_file import Shard

STREAMS = 128
"""A process holds one row group of each stream that it reads, however many shards there are."""

# Streams are read for many steps at a time, which spreads the cost of visiting each of them.
_BLOCK_EXAMPLES = 65_536
_UNEVEN = 1.03  # Workers take whole streams unless one would get over this times its share.
_GOLDEN = (5**0.5 - 1) / 2  # Its multiples modulo 1 form a low-discrepancy sequence.


class Share(NamedTuple):
    """One worker's part of a global batch."""

    examples: Examples | None  # None when this worker has no example of the step
    positions: Ints  # of the examples in the global batch
    global_size: int


def interleave(counts: Ints, start: int, stop: int) -> tuple[Ints, Ints]:
    """The stream, and the index in it, of the examples at positions `start:stop` of an epoch."""
    # About x * total keys lie below x, give or take half a key for each stream.
    margin, total = len(counts), counts.sum()
    low, high = (
        np.clip(np.ceil(position / total * counts - 0.5).astype(np.int64), 0, counts)
        for position in (start - margin, stop + margin)
    )
    number, index = ranges(low, high)
    keys, skipped = (index + 0.5) / counts[number], low.sum()
    order = stable_order_of_reals(keys)[start - skipped : stop - skipped]
    return number[order], index[order]


class Owners:
    """Assigns the examples of the streams, which have these `counts`, evenly to the workers.

    If whole streams would be uneven, they are concatenated and cut into equal lengths. Workers that
    share a stream all read it, and alternate over its examples.
    """

    def __init__(self, counts: Ints, workers: int) -> None:
        whole = np.arange(len(counts)) % workers
        share = counts.sum() / workers
        self._starts, self._lengths = whole.astype(np.float64), np.zeros(len(counts))
        if np.bincount(whole, counts).max() > _UNEVEN * share:
            order = stable_order(whole)
            self._starts[order] = offsets_of(counts[order])[:-1] / share
            self._lengths = counts / share * (1 - 1e-9)  # so that rounding can't overshoot

    def of(self, number: Ints, index: Ints) -> Ints:
        """The worker of each of the examples (stream, index)."""
        within = index * _GOLDEN % 1
        return (self._starts[number] + within * self._lengths[number]).astype(np.int64)

    def streams_of(self, rank: int) -> list[int]:
        ends = self._starts + self._lengths
        return np.flatnonzero((self._starts < rank + 1) & (ends >= rank)).tolist()


def stream(
    dataset: Dataset,
    *,
    seed: int,
    epoch: int,
    first_step: int,
    batch_size: int,
    rank: int,
    workers: int,
) -> Iterator[Share]:
    """Yield this worker's share of each step of an epoch, from its `first_step` on."""
    shards = dataset.manifest.splits["train"].shards
    streams = [shards[first::STREAMS] for first in range(min(len(shards), STREAMS))]
    counts = np.array([sum(shard.examples for shard in each) for each in streams])
    total, owners = int(counts.sum()), Owners(counts, workers)
    readers = {n: _Reader(dataset, streams[n], seed, (epoch, n)) for n in owners.streams_of(rank)}
    dataset.fetch(shard for n in readers for shard in streams[n])
    block_size = batch_size * max(1, _BLOCK_EXAMPLES // batch_size)
    for block_start in range(first_step * batch_size, total, block_size):
        number, index = interleave(counts, block_start, min(block_start + block_size, total))
        own = np.flatnonzero(owners.of(number, index) == rank)
        block = _read(readers, number[own], index[own]) if len(own) else None
        for start in range(0, len(number), batch_size):
            low, high = np.searchsorted(own, (start, start + batch_size))
            yield Share(
                examples=block[low:high] if block and high > low else None,
                positions=own[low:high] - start,
                global_size=min(batch_size, len(number) - start),
            )


def _read(readers: dict[int, "_Reader"], number: Ints, index: Ints) -> Examples:
    """The examples (stream, index), in the order given. Each stream's indices are near together."""
    first, stop = np.full(number.max() + 1, index.max()), np.zeros(number.max() + 1, np.int64)
    np.minimum.at(first, number, index)
    np.maximum.at(stop, number, index + 1)
    counts = (stop - first).clip(0)
    parts: list[Examples] = []
    for each in np.flatnonzero(counts).tolist():
        parts += readers[each].read(first[each], stop[each])
    return Examples.join(parts)[(offsets_of(counts)[:-1] - first)[number] + index]


class _Reader:
    """Reads one stream in one epoch's order, which shuffles its row groups and within each."""

    def __init__(
        self, dataset: Dataset, shards: list[Shard], seed: int, keys: tuple[int, int]
    ) -> None:
        """The `keys` are the numbers of the epoch and of the stream."""
        self._dataset, self._seed, self._keys = dataset, seed, keys
        self._row_groups = [(shard, n) for shard in shards for n in range(len(shard.row_groups))]
        sizes = np.array([shard.row_groups[n] for shard, n in self._row_groups])
        self._order = generator(seed, Purpose.ROW_GROUP_ORDER, *keys).permutation(len(sizes))
        self._offsets = offsets_of(sizes[self._order])
        self._held: dict[int, Examples] = {}

    def read(self, start: int, stop: int) -> Iterator[Examples]:
        while start < stop:
            window = int(np.searchsorted(self._offsets, start, side="right")) - 1
            low, high = self._offsets[window : window + 2]
            yield self._shuffled(int(self._order[window]))[start - low : stop - low]
            start = high

    def _shuffled(self, row_group: int) -> Examples:
        if row_group not in self._held:
            examples = self._dataset.sessions(*self._row_groups[row_group]).examples()
            random = generator(self._seed, Purpose.EXAMPLE_ORDER, *self._keys, row_group)
            self._held = {row_group: examples[random.permutation(len(examples))]}
        return self._held[row_group]
