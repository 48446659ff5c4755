"""A control for ablations: gaps as long as the real ones on the whole, that say nothing."""

import numpy as np
import torch
from torch import Tensor, nn

from recsys.data.arrays import Floats
from recsys.data.batch import SessionBatch
from recsys.data.times import SECOND
from recsys.data.train_data import TrainData

_BITS = 8


class ShuffledGaps(nn.Module):
    """A hash of a click's item and real gap picks a quantile, whatever the prefix and batch."""

    def fit(self, data: TrainData) -> None:
        gaps = [np.diff(part.times)[part.targets()[1] - 1] for part in data.sessions()]
        levels = (np.arange(2**_BITS) + 0.5) / 2**_BITS
        self._quantiles = np.quantile(np.concatenate(gaps), levels) / SECOND

    def draw(self, batch: SessionBatch) -> Floats:
        key = (batch.click_gap + np.pi).view(np.uint64) + batch.node_item[batch.click_node].view(
            np.uint64
        )
        for _ in range(3):
            key = (key ^ (key >> 31)) * np.uint64(0x9E3779B97F4A7C15)
        return self._quantiles[key >> (64 - _BITS)]

    def get_extra_state(self) -> Tensor:
        return torch.from_numpy(self._quantiles)

    def set_extra_state(self, state: Tensor) -> None:
        self._quantiles = state.cpu().numpy()
