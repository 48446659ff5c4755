"""The baselines that recommend the same to everyone: popular items, and trending ones."""

from collections.abc import Sized

import torch
from torch import Tensor, nn

from recsys.core.config import Config
from recsys.data.arrays import Ints
from recsys.data.draws import Draws
from recsys.data.statistics import Statistics
from recsys.data.train_data import TrainData
from recsys.models.base import Model, Reason
from recsys.models.tensors import tensor


class Popular(Model):
    """An item scores its number of clicks in the training split."""

    def __init__(self, config: Config, items: int, users: int = 0) -> None:
        super().__init__(config, items)
        self.counts = nn.Buffer(torch.zeros(items))

    def fit(self, data: TrainData) -> None:
        self.counts.copy_(tensor(Statistics(data).popularity))

    def collate(self, examples: Sized, draws: Draws | None = None) -> int:
        return len(examples)

    def score(self, inputs: int) -> Tensor:
        return self.counts.repeat(inputs, 1)

    def reasons(self, examples: Sized, row: Ints, column: Ints) -> list[Reason]:
        return [Reason("popular")] * len(row)


class Trending(Popular):
    """An item scores by its recent clicks. Without times, this is `Popular`."""

    def fit(self, data: TrainData) -> None:
        self.counts.copy_(tensor(Statistics(data).trending()))

    def reasons(self, examples: Sized, row: Ints, column: Ints) -> list[Reason]:
        return [Reason("trending")] * len(row)
