"""Negatives for a sampled softmax."""

from typing import Self

import numpy as np

from recsys.data.arrays import Bools, Floats, Ints, changes
from recsys.data.statistics import Statistics
from recsys.data.train_data import TrainData

_TABLE = 2**16


class NegativeSampler:
    """Draws half of the items uniformly and half by popularity. A draw costs log(items)."""

    def __init__(self, counts: Ints, cold: Bools | None = None) -> None:
        """`cold` items are never drawn: they may lack clicks only because nobody saw them."""
        self.items = len(counts)
        self.pool = np.arange(self.items) if cold is None else np.flatnonzero(~cold)
        self._counts = counts
        self._cumulative = np.cumsum(counts)

    @classmethod
    def of(cls, data: TrainData) -> Self:
        return cls(data.item_counts, Statistics(data).cold())

    def full_bias(self) -> Floats | None:
        """What a softmax over all items adds to their logits, to leave out any cold ones."""
        if len(self.pool) == self.items:
            return None
        bias = np.full(self.items, -np.inf)
        bias[self.pool] = 0
        return bias

    def chance(self, items: Ints) -> Floats:
        """The probability that a draw is each of these."""
        return (self._counts[items] / self._cumulative[-1] + 1 / len(self.pool)) / 2

    def draw(
        self, random: np.random.Generator, size: int, *, padded: bool = False
    ) -> tuple[Ints, Floats]:
        """Draw `size` times. Returns the sorted distinct items, and their logits' corrections.

        A correction is log(times drawn / times expected), which makes the sum of the exponentials
        an unbiased estimate of the sum over the catalogue. The result is padded to a multiple of 64
        with entries of no weight, since each new shape costs a new bf16 kernel. With `padded`, its
        length is fixed.
        """
        clicks, popular = self._cumulative[-1], size // 2
        picks = np.sort(random.integers(clicks, size=popular))  # In order, they are found faster.
        by_popularity = self._cumulative.searchsorted(picks, "right")
        uniform = self.pool[random.integers(len(self.pool), size=size - popular)]
        drawn, times = np.unique(np.concatenate([by_popularity, uniform]), return_counts=True)
        expected = popular * self._counts[drawn] / clicks + (size - popular) / len(self.pool)
        count = min(size, len(self.pool)) if padded else len(drawn)
        extra, bias = (0, count + -count % 64 - len(drawn)), np.log(times / expected)
        return np.pad(drawn, extra, "edge"), np.pad(bias, extra, constant_values=-np.inf)


def find(items: Ints, negatives: Ints) -> tuple[Ints, Ints]:
    """Look up `items` in the sorted `negatives`. Returns each match's index in both."""
    # A hash table on the ids' last bits avoids a binary search, except where two ids collide.
    table = np.full(_TABLE, -1, np.int32)
    distinct = np.flatnonzero(changes(negatives))
    table[negatives[distinct] & (_TABLE - 1)] = distinct
    guesses = table[items & (_TABLE - 1)]
    suspects = np.flatnonzero(guesses >= 0)
    items, indices = items[suspects], guesses[suspects].astype(np.int64)
    unsure = np.flatnonzero(negatives[indices] != items)
    indices[unsure] = negatives.searchsorted(items[unsure]).clip(max=len(negatives) - 1)
    is_there = negatives[indices] == items
    return suspects[is_there], indices[is_there]
