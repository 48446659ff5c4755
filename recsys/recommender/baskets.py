"""Estimate what else is in a basket that has a given item, from the visits that a run has stored.

The constants were chosen on Online Retail, with `benchmarks/together.py --cut 2011-10-15`.
"""

from typing import Self

import numpy as np
import scipy.sparse as sp

from recsys.data.arrays import Floats, Ints
from recsys.data.times import parse_duration
from recsys.data.visits import Timelines

_PAIR_HALF_LIFE = parse_duration("120d")  # Co-occurrence changes slowly.
_TREND_HALF_LIFE = parse_duration("10d")  # Sales change quickly.
_TREND_POWER = 0.3
_SIZE_POWER = 0.5  # down-weights large baskets
_USER_POWER = 0.25  # down-weights the baskets of frequent customers


class Baskets:
    """Estimates the share of an item's future baskets that will contain each other item.

    The estimate is the other item's share of recent baskets, plus the pair's co-occurrence beyond
    chance, scaled by the trend in the other item's sales.
    """

    def __init__(self, timelines: Timelines, items: int) -> None:
        """Items that are numbered `items` or more are ignored."""
        basket, is_known = timelines.begins.cumsum() - 1, timelines.items < items
        user, time = timelines.row_users()[timelines.begins], timelines.times[timelines.begins]
        weight = np.bincount(basket) ** -_SIZE_POWER * np.bincount(user)[user] ** -_USER_POWER
        weight, age = weight / weight.mean(), time.max() - time
        cells = basket[is_known], timelines.items[is_known]
        self._contents = sp.csr_array((np.ones(is_known.sum()), cells), (len(time), items))

        slow, fast = (weight * np.exp2(-age / h) for h in (_PAIR_HALF_LIFE, _TREND_HALF_LIFE))
        self._baskets_of = (self._contents.T @ sp.diags_array(slow)).tocsr()
        self._counts = self._contents.T @ slow
        self._usual_share = self._counts / slow.sum()
        self._latest_share = self._contents.T @ fast / fast.sum()
        self._trend = (self._latest_share / self._usual_share.clip(1e-300)) ** _TREND_POWER

    @classmethod
    def of(cls, timelines: Timelines, items: int) -> Self | None:
        """Build the estimator, or return None unless most rows are in multi-item visits."""
        alone = np.count_nonzero(np.bincount(timelines.begins.cumsum()) == 1)
        return cls(timelines, items) if 2 * alone < len(timelines.items) else None

    def expected(self, items: Ints) -> tuple[Floats, Floats]:
        """Return the weighted count of each item's baskets, and of those with each other item.

        The shapes are `[len(items), 1]` and `[len(items), all items]`.
        """
        counts = self._counts[items, None]
        shared = (self._baskets_of[items] @ self._contents).toarray()
        excess = (shared - counts * self._usual_share).clip(0)
        return counts, counts * self._latest_share + excess * self._trend
