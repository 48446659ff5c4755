"""Item-based nearest neighbours (Deshpande and Karypis, 2004)."""

from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from recsys.core.config import Config
from recsys.data.arrays import Floats, Ints
from recsys.data.draws import Draws
from recsys.data.histories import Histories
from recsys.data.statistics import Statistics
from recsys.data.train_data import TrainData
from recsys.models.collaborative.item_weights import ItemWeights
from recsys.models.ops import without_ties
from recsys.models.tensors import tensor


class ItemKnnConfig(Config):
    neighbours: int = Field(100, ge=1, le=10_000)
    """How many of its most similar items can vote for an item."""
    shrinkage: float = Field(0.0, ge=0)
    """Added to the cosine's denominator, it damps pairs with little support."""


class ItemKnn(ItemWeights):
    config_type = ItemKnnConfig
    space: ClassVar[dict[str, Any]] = {
        "model.neighbours": [20, 50, 100, 200, 500],
        "model.shrinkage": [0, 10, 100],
    }

    def __init__(self, config: ItemKnnConfig, items: int, users: int) -> None:
        super().__init__(config, items, users)
        self.neighbours = nn.Buffer(torch.empty(0, 0, dtype=torch.int64))
        self.similarities = nn.Buffer(torch.empty(0, 0))

    def shapes(self, items: int) -> dict[str, tuple[int, int]]:
        return dict.fromkeys(("neighbours", "similarities"), (items, self.config.neighbours))

    def count(self, data: TrainData) -> None:
        def cosine(i: Ints, j: Ints, shared: Floats) -> Floats:
            lengths = np.sqrt(data.item_counts[i] * data.item_counts[j])
            return shared * (i != j) / (lengths + self.config.shrinkage + 1e-6)

        neighbours, similarities = Statistics(data).similar_items(self.config.neighbours, cosine)
        self.neighbours.copy_(tensor(neighbours))
        self.similarities.copy_(tensor(similarities))

    def collate(self, examples: Histories, draws: Draws | None = None) -> Tensor:
        """Build `[items, users]`, with 1 where the user has the item."""
        examples = self._narrowed(examples)
        owned = torch.zeros(len(self.neighbours), len(examples))
        owned[tensor(examples.items), tensor(examples.rows)] = 1
        return owned

    def score(self, inputs: Tensor) -> Tensor:
        votes = F.embedding_bag(
            self.neighbours, inputs, mode="sum", per_sample_weights=self.similarities
        )
        return self._widened(without_ties(votes.T.contiguous()))

    def weights_for(self, item: int, owned: Ints) -> Tensor:
        is_owned = self.neighbours[item].cpu() == tensor(owned)[:, None]
        return (is_owned * self.similarities[item].cpu()).sum(dim=1)
