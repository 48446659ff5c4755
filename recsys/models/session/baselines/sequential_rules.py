"""Sequential rules (Ludewig and Jannach, 2018): what followed the last item, and how soon."""

from typing import Any, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from recsys.core.config import Config
from recsys.data.arrays import Ints
from recsys.data.draws import Draws
from recsys.data.examples import Examples
from recsys.data.statistics import Statistics
from recsys.data.train_data import TrainData
from recsys.models.base import Model, Reason
from recsys.models.ops import without_ties
from recsys.models.reasons import confirmed
from recsys.models.tensors import tensor


class SequentialRulesConfig(Config):
    window: int = Field(10, ge=1, le=1000)
    """How many later clicks a click makes a rule with."""
    decay: float = Field(1.0, ge=0, le=10)
    """A rule over k clicks weighs k^-this."""
    neighbours: int = Field(20, ge=1, le=10_000)
    """How many of its rules an item keeps."""


class SequentialRules(Model):
    config_type = SequentialRulesConfig
    space: ClassVar[dict[str, Any]] = {"model.window": [2, 5, 10, 20], "model.decay": [1, 2]}

    def __init__(self, config: SequentialRulesConfig, items: int) -> None:
        super().__init__(config, items)
        self.followers = nn.Buffer(torch.zeros(items, config.neighbours, dtype=torch.int64))
        self.weights = nn.Buffer(torch.zeros(items, config.neighbours))

    def fit(self, data: TrainData) -> None:
        by_distance = np.arange(1.0, self.config.window + 1) ** -self.config.decay
        items, weights = Statistics(data).transitions(by_distance, self.config.neighbours)
        self.followers.copy_(tensor(items))
        self.weights.copy_(tensor(weights))

    def collate(self, examples: Examples, draws: Draws | None = None) -> Tensor:
        return tensor(examples.items[examples.stop - 1])

    def score(self, inputs: Tensor) -> Tensor:
        votes = self.weights.new_zeros(len(inputs), self.items)
        return without_ties(votes.scatter_add_(1, self.followers[inputs], self.weights[inputs]))

    def reasons(self, examples: Examples, row: Ints, column: Ints) -> list[Reason]:
        last = self.collate(examples)
        has_rule = (self.score(last.to(self.weights.device))[row, column] > 0).tolist()
        rules = zip(last[row].tolist(), has_rule, strict=True)
        reasons = [Reason("follows", item) if has else Reason("none") for item, has in rules]
        return confirmed(self, examples, row, column, reasons)
