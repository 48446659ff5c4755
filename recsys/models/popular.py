"""The baseline that recommends the same to everyone."""

from collections.abc import Sized

import torch
from torch import Tensor, nn

from recsys.core.config import Config
from recsys.data.draws import Draws
from recsys.data.train_data import TrainData
from recsys.models.base import Model, tensor


class Popular(Model):
    """An item scores its number of clicks in the training split."""

    def __init__(self, config: Config, items: int, users: int = 0) -> None:
        super().__init__(config, items)
        self.counts = nn.Buffer(torch.zeros(items))

    def fit(self, data: TrainData) -> None:
        self.counts.copy_(tensor(data.item_counts))

    def collate(self, examples: Sized, draws: Draws | None = None) -> int:
        return len(examples)

    def score(self, inputs: int) -> Tensor:
        return self.counts.repeat(inputs, 1)
