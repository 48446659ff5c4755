"""Facts about the training split that `collate` needs."""

import numpy as np
import torch
from torch import Tensor, nn

from recsys.data.train_data import TrainData
from recsys.models.sampling import NegativeSampler


class Statistics(nn.Module):
    """Saved with the weights like buffers, but always on the host: reading them costs no sync."""

    def __init__(self, items: int) -> None:
        super().__init__()
        self.fill(TrainData(item_counts=np.ones(items, dtype=np.int64), median_gap=1.0))

    def fill(self, data: TrainData) -> None:
        self._counts = data.item_counts
        self.sampler = NegativeSampler(data.item_counts)
        self.median_gap = data.median_gap

    def get_extra_state(self) -> Tensor:
        """One tensor, which is what safetensors can hold: the counts, then the median gap."""
        return torch.from_numpy(np.append(self._counts, self.median_gap))

    def set_extra_state(self, state: Tensor) -> None:
        values = state.cpu().numpy()
        self.fill(TrainData(item_counts=values[:-1].astype(np.int64), median_gap=float(values[-1])))
