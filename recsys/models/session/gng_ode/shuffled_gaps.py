"""An ablation: replace the gaps between clicks with random ones from the training split."""

import numpy as np
import torch
from torch import Tensor, nn

from recsys.data.arrays import Floats
from recsys.data.batch import SessionBatch
from recsys.data.times import SECOND
from recsys.data.train_data import TrainData

_BITS = 8


class ShuffledGaps(nn.Module):
    """Draws a click's gap by a hash of its item and real gap, so it is the same in any batch."""

    def fit(self, data: TrainData) -> None:
        gaps = [np.diff(part.times)[part.targets()[1] - 1] for part in data.sessions()]
        levels = (np.arange(2**_BITS) + 0.5) / 2**_BITS
        self._quantiles = np.quantile(np.concatenate(gaps), levels) / SECOND

    def draw(self, batch: SessionBatch) -> Floats:
        items = batch.node_item[batch.click_node]
        key = (batch.click_gap + np.pi).view(np.uint64) + items.view(np.uint64)
        for _ in range(3):
            key = (key ^ (key >> 31)) * np.uint64(0x9E3779B97F4A7C15)
        return self._quantiles[key >> (64 - _BITS)]

    def get_extra_state(self) -> Tensor:
        return torch.from_numpy(self._quantiles)

    def set_extra_state(self, state: Tensor) -> None:
        self._quantiles = state.cpu().numpy()
