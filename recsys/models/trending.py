"""The baseline that recommends what has been popular lately."""

import numpy as np

from recsys.data.arrays import Floats, Ints, stable_order_of_reals
from recsys.data.train_data import TrainData
from recsys.models.base import tensor
from recsys.models.popular import Popular

_LATEST = 2_000_000  # clicks that it looks at
_HALVINGS = 12  # of the half-life, from the whole log's length down
_FORECAST = 0.1  # the share of those clicks by which the half-life is chosen
_LIST = 20


class Trending(Popular):
    """An item scores its clicks, each of which counts half as much after every half-life.

    The half-life is the one whose top 20 best foretells the end of the training split. It is a
    number of clicks, so a quiet week or a wrong date changes little. Without times, see `Popular`.
    """

    def fit(self, data: TrainData) -> None:
        super().fit(data)
        items = _latest_items(data)
        if not (future := int(_FORECAST * len(items))):
            return
        coming = np.bincount(items[-future:], minlength=self.items)

        def hits(half_life: float) -> int:
            counts = self._faded(items[:-future], half_life)
            return int(coming[np.argsort(-counts, kind="stable")[:_LIST]].sum())

        half_life = max((len(items) / 2**n for n in range(_HALVINGS)), key=hits)
        # Among items that have faded alike, the one with more clicks leads.
        order = np.lexsort((data.item_counts, self._faded(items, half_life)))
        self.counts[tensor(order)] = tensor(np.arange(1, self.items + 1) / self.items)

    def _faded(self, items: Ints, half_life: float) -> Floats:
        weights = np.exp2(np.arange(1 - len(items), 1) / half_life)
        return np.bincount(items, weights, minlength=self.items).astype(np.float64)


def _latest_items(data: TrainData) -> Ints:
    """In time order. Memory holds twice `_LATEST` clicks at most."""
    parts = [np.zeros((2, 0), np.int64)]

    def latest() -> Ints:
        clicks = np.hstack(parts)
        return clicks[:, stable_order_of_reals(clicks[1].astype(np.float64))[-_LATEST:]]

    held = 0
    for items, times in data.timed_items():
        parts.append(np.stack([items, times]))
        if (held := held + len(items)) > 2 * _LATEST:
            parts[:], held = [latest()], _LATEST
    return latest()[0]
