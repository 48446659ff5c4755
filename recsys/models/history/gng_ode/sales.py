"""Each item's recent sales at any time of the training data, counted only from earlier rows."""

import numpy as np
from torch import nn

from recsys.data.arrays import Floats, Ints
from recsys.data.visits import Timelines
from recsys.models.tensors import SavedArray

_MOST_PERIODS = 256
_CELLS = 2**24  # A larger catalogue gets fewer periods, to keep the table near this size.
_SPANS = np.array([1, 2, 4, 8, 16, 64, 256]) / 256  # as shares of the training data

STAGES = 16
"""Catalogue-wide trends are computed at the end of each of this many parts of the training data."""

FEATURES = len(_SPANS)


def periods_for(items: int) -> int:
    return int(np.clip(_CELLS // items, STAGES, _MOST_PERIODS)) // STAGES * STAGES


class Sales(nn.Module):
    """Each item's running count of rows, over periods that have equally many rows.

    A time in period p sees only the periods before p, and a time after the training data sees all.
    A last row of zeros stands for the items outside the vocabulary.
    """

    def __init__(self, items: int) -> None:
        super().__init__()
        self._periods = periods = periods_for(items)
        self._spans = np.ceil(_SPANS * periods).astype(np.int64)
        self.ends = SavedArray(np.zeros(periods, np.int64))
        self.before = SavedArray(np.zeros((items + 1, periods + 1), np.int32))
        self.totals = SavedArray(np.zeros(periods + 1, np.int64))

    def fit(self, timelines: Timelines) -> None:
        times, before = np.sort(timelines.times), np.zeros_like(self.before.values)
        last = np.arange(1, self._periods + 1) * len(times) // self._periods - 1
        self.ends.values = times[last.clip(0)]
        np.add.at(before, (timelines.items, self.period(timelines.times) + 1), 1)
        self.before.values = before.cumsum(axis=1, out=before)
        self.totals.values = before.sum(axis=0, dtype=np.int64)

    def add_items(self, count: int) -> None:
        self.before.values = np.pad(self.before.values, [(0, count), (0, 0)])

    def period(self, times: Ints) -> Ints:
        return self.ends.values.searchsorted(times)

    def progress(self, times: Ints) -> Floats:
        """The share of the training data that lies up to the end of each time's period."""
        return (self.period(times) + 1) / self._periods

    def stage(self, times: Ints) -> Ints:
        """How many of the `STAGES` had ended by each time."""
        return self.period(times) * STAGES // self._periods

    def features(self, items: Ints, periods: Ints) -> np.ndarray:
        """The logarithm of each item's sales in several spans before its period, `[..., FEATURES]`.

        Where a span is short of rows, as at the log's start, its counts are scaled up.
        """
        before, totals = self.before.values, self.totals.values
        starts = (np.arange(len(totals))[:, None] - self._spans).clip(0)
        usual = totals[-1] * _SPANS
        scale = (usual / (totals[:, None] - totals[starts]).clip(1)).clip(max=8).astype(np.float32)
        row = items.clip(max=len(before) - 1) * len(totals)
        counts = before.take(row + periods)[..., None] - before.take(
            row[..., None] + starts[periods]
        )
        return np.log1p(counts.astype(np.float32) * scale[periods]) / 3

    def trends(self, items: Ints, stages: Ints) -> np.ndarray:
        """The `features` at the end of these stages."""
        return self.features(items, stages * (self._periods // STAGES))
