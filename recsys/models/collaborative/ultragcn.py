"""UltraGCN (Mao et al., CIKM 2021): no propagation. The graph only weighs the loss."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from recsys.data.arrays import Floats, Ints
from recsys.data.draws import Draws
from recsys.data.statistics import Statistics
from recsys.data.train_data import TrainData
from recsys.models.base import Preset
from recsys.models.collaborative.config import CLASSIC_TRAINING, EmbeddingConfig
from recsys.models.collaborative.embedding import EmbeddingModel
from recsys.models.ops import Dropout
from recsys.models.tensors import tensor


class UltraGcnConfig(EmbeddingConfig):
    init_std: float | None = Field(0.01, gt=0)
    """The standard deviation of the initial embeddings. null is Xavier's uniform."""
    penalty: float = Field(1e-4, ge=0)
    """The weight of the whole table's squared length, once in each batch."""
    w1: float = Field(1e-7, ge=0)
    """A positive weighs w1 + w2 times the pair's weight from the degrees."""
    w2: float = Field(1.0, ge=0)
    """See `model.w1`."""
    w3: float = Field(1e-7, ge=0)
    """A negative weighs w3 + w4 times the pair's weight from the degrees."""
    w4: float = Field(1.0, ge=0)
    """See `model.w3`."""
    negatives: int = Field(75, ge=1, le=10_000)
    """Uniformly drawn negative samples for each pair."""
    negative_weight: float = Field(10.0, ge=0)
    """The total weight of a pair's negatives in the loss."""
    neighbours: int = Field(10, ge=1, le=1000)
    """How many items that share users with the positive count as positives too."""
    neighbour_weight: float = Field(1e-7, ge=0)
    """The weight of those neighbours in the loss."""


class Inputs(NamedTuple):
    user: Tensor  # [pairs]
    items: Tensor  # [pairs, 1 + neighbours + negatives]
    weights: Tensor  # the same shape
    global_size: int


class UltraGcn(EmbeddingModel):
    """UltraGCN. Its losses are means where the paper has sums, which is the same to Adam."""

    config_type = UltraGcnConfig
    defaults: ClassVar[dict[str, Any]] = CLASSIC_TRAINING | {
        "train.batch_size": 1024,
        "train.warmup_steps": 0,
    }
    space: ClassVar[dict[str, Any]] = {
        **{f"model.w{n}": [1, 1e-3, 1e-5, 1e-7] for n in (1, 2, 3, 4)},
        "model.negative_weight": [10, 50, 100],
    }
    presets: ClassVar[dict[str, Preset]] = {"paper": Preset({})}
    config: UltraGcnConfig

    def __init__(self, config: UltraGcnConfig, items: int, users: int) -> None:
        super().__init__(config, items, users)
        self.dropout = Dropout(config.dropout)

    def fit(self, data: TrainData) -> None:
        super().fit(data)
        histories, self._pool = self.graph.histories, np.flatnonzero(~Statistics(data).cold())
        # Each item's row sum in the co-occurrence matrix.
        sums = np.bincount(histories.items, histories.lengths[histories.rows], self.items)

        def weigh(i: Ints, j: Ints, shared: Floats) -> Floats:
            return shared * _by_degree(sums[i], sums[j])

        self._neighbours = Statistics(data).similar_items(self.config.neighbours, weigh, "ultragcn")

    def targets(self, interactions: Ints, draws: Draws) -> Inputs:
        config, histories = self.config, self.graph.histories
        user, item = histories.rows[interactions], histories.items[interactions]
        picks = draws.per_example(config.negatives) * len(self._pool)
        negatives = self._pool[picks.astype(np.int64)]
        of_user, of_item = self.graph.degree[user, None], self.graph.degree[self.users :]
        neighbours, similarity = (part[item] for part in self._neighbours)
        weights = [
            config.w1 + config.w2 * _by_degree(of_user, of_item[item, None]),
            config.neighbour_weight * similarity,
            (config.w3 + config.w4 * _by_degree(of_user, of_item[negatives]))
            * (config.negative_weight / config.negatives),
        ]
        items = np.hstack([item[:, None], neighbours, negatives])
        return Inputs(tensor(user), tensor(items), tensor(np.hstack(weights)), draws.global_size)

    def loss(self, inputs: Inputs) -> dict[str, Tensor]:
        users, items = self.vectors().split([self.users, self.items])
        queries = self.dropout(users.index_select(0, inputs.user))
        scores = (queries @ items.T).gather(1, inputs.items).float()
        sizes = [1, self.config.neighbours, self.config.negatives]
        parts = zip(scores.split(sizes, dim=1), inputs.weights.split(sizes, dim=1), strict=True)
        signs = {"positive": -1, "neighbours": -1, "negatives": 1}
        terms = {
            name: (weights * F.softplus(sign * part)).sum(dim=1).mean()
            for (name, sign), (part, weights) in zip(signs.items(), parts, strict=True)
        }
        penalty = self.config.penalty / 2 / inputs.global_size * self.table.square().sum()
        return terms | {"penalty": penalty}

    def vectors(self) -> Tensor:
        return self._with_features(self.table)


def _by_degree(own: Floats | Ints, other: Floats | Ints) -> Floats:
    return np.sqrt(own + 1) / own / np.sqrt(other + 1)
