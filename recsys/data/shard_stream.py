"""Stream training examples so that a step's global batch is the same on any number of workers.

Each training shard is a stream of its examples, shuffled anew in each epoch. Example j of a shard
of n has the key (j + 1/2) / n, and a step takes the next `batch_size` keys. The manifest's counts
therefore tell every worker the whole order, and it reads only the shards that it owns.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recsys.data.arrays import Ints, offsets_of, ranges, stable_order_of_reals
from recsys.data.dataset import Dataset
from recsys.data.draws import Purpose, generator
from recsys.data.examples import Examples

# Shards are read for many steps at a time, which spreads the cost of visiting each of them.
_BLOCK_EXAMPLES = 65_536


class Share(NamedTuple):
    """One worker's part of a global batch."""

    examples: Examples | None  # None when no example of the step is in this worker's shards
    positions: Ints  # of the examples in the global batch
    global_size: int


def interleave(counts: Ints, start: int, stop: int) -> tuple[Ints, Ints]:
    """The shard, and the index within it, of the examples at positions `start:stop` of an epoch."""
    # About x * total keys lie below x, give or take half a key for each shard.
    margin, total = len(counts), counts.sum()
    low, high = (
        np.clip(np.ceil(position / total * counts - 0.5).astype(np.int64), 0, counts)
        for position in (start - margin, stop + margin)
    )
    shard, index = ranges(low, high)
    keys, skipped = (index + 0.5) / counts[shard], low.sum()
    order = stable_order_of_reals(keys)[start - skipped : stop - skipped]
    return shard[order], index[order]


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
    dataset.fetch(shards[rank::workers])
    counts = np.array([each.examples for each in shards])
    total = int(counts.sum())
    readers = {n: _ShardReader(dataset, n, seed, epoch) for n in range(rank, len(counts), workers)}
    block_size = batch_size * max(1, _BLOCK_EXAMPLES // batch_size)
    for block_start in range(first_step * batch_size, total, block_size):
        shard, index = interleave(counts, block_start, min(block_start + block_size, total))
        own = np.flatnonzero(shard % workers == rank)
        block = _read(readers, shard[own], index[own]) if len(own) else None
        for start in range(0, len(shard), batch_size):
            low, high = np.searchsorted(own, (start, start + batch_size))
            yield Share(
                examples=block[low:high] if block and high > low else None,
                positions=own[low:high] - start,
                global_size=min(batch_size, len(shard) - start),
            )


def _read(readers: dict[int, "_ShardReader"], shard: Ints, index: Ints) -> Examples:
    """The examples (shard, index), in the order given. Each shard's indices are consecutive."""
    counts, first = np.bincount(shard), np.full(shard.max() + 1, index.max())
    np.minimum.at(first, shard, index)
    parts: list[Examples] = []
    for number in np.flatnonzero(counts).tolist():
        parts += readers[number].read(first[number], first[number] + counts[number])
    return Examples.join(parts)[(offsets_of(counts)[:-1] - first)[shard] + index]


class _ShardReader:
    """Reads one shard in one epoch's order, which shuffles its row groups and within each."""

    def __init__(self, dataset: Dataset, number: int, seed: int, epoch: int) -> None:
        self._dataset, self._seed, self._keys = dataset, seed, (epoch, number)
        self._shard = dataset.manifest.splits["train"].shards[number]
        sizes = np.array(self._shard.row_groups)
        self._order = generator(seed, Purpose.ROW_GROUP_ORDER, *self._keys).permutation(len(sizes))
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
            examples = self._dataset.sessions(self._shard, row_group).examples()
            random = generator(self._seed, Purpose.EXAMPLE_ORDER, *self._keys, row_group)
            self._held = {row_group: examples[random.permutation(len(examples))]}
        return self._held[row_group]
