"""The base class of models that score by the product of a user's and an item's vector."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from recsys.data.arrays import UNKNOWN, Ints
from recsys.data.draws import Draws
from recsys.data.histories import Histories
from recsys.data.train_data import TrainData
from recsys.models.base import Footprint, Load, Model, Queries
from recsys.models.collaborative.config import DEFAULTS, EmbeddingConfig
from recsys.models.collaborative.graph import Graph, recency_weights
from recsys.models.sparse import Csr

_BYTES_PER_EDGE = 130  # while the graph is built


class EmbeddingModel(Model):
    """One table of users and items. A subclass adds `vectors`, `targets` and their `loss`."""

    defaults: ClassVar[Mapping[str, Any]] = DEFAULTS
    id_tables: ClassVar[Mapping[str, tuple[str, ...]]] = {"table": ("users", "items")}

    def __init__(
        self, config: EmbeddingConfig, items: int, users: int, decay: float = 0, window: int = 0
    ) -> None:
        super().__init__(config, items)
        self.users, self._decay = users, decay
        self.graph = Graph(users, items, decay, window)
        self.table = nn.Parameter(torch.empty(users + items, config.dim))
        if config.init_std is None:
            for part in self.table.detach().split([users, items]):
                nn.init.xavier_uniform_(part)
        else:
            nn.init.normal_(self.table, std=config.init_std)
        self._vectors: Tensor | None = None

    @classmethod
    def footprint(cls, config: EmbeddingConfig, load: Load) -> Footprint:
        """Count a share of the table, Adam's moments and the gradient, and the final table."""
        table = 4 * (load.users + load.items) * config.dim
        tables = 4 * table // load.shares + table
        return Footprint(tables, _BYTES_PER_EDGE * load.examples, "Lower model.dim", 4 * table)

    def vectors(self) -> Tensor:
        """The final vectors of all users and items, `[nodes, any]`, which scoring multiplies."""
        raise NotImplementedError

    def targets(self, interactions: Ints, draws: Draws) -> Any:
        """Build the argument of `loss`, from positions among the graph's interactions."""
        raise NotImplementedError

    def fit(self, data: TrainData) -> None:
        assert data.histories is not None
        self.graph.fill(data.histories)

    def collate(self, examples: Any, draws: Draws | None = None) -> Any:
        return self._node_weights(examples) if draws is None else self.targets(examples, draws)

    def before_scoring(self) -> None:
        self._vectors = self.vectors().detach()

    def score(self, inputs: Csr) -> Tensor:
        vectors = self._final()
        return inputs.times(vectors) @ vectors[self.users :].T

    def queries(self, inputs: Csr) -> Queries:
        return Queries(inputs.times(self._final()))

    def index_vectors(self) -> dict[str, Tensor]:
        users, items = self._final().split([self.users, self.items])
        return {"users": users, "items": items}

    def train(self, mode: bool = True) -> Self:
        """Set the mode, and drop the cached final vectors."""
        self._vectors = None
        return super().train(mode)

    def _final(self) -> Tensor:
        return self._vectors if self._vectors is not None else self.vectors()

    def _node_weights(self, histories: Histories) -> Csr:
        """Each user as weights on nodes. A new one averages items, favouring recent, rare ones."""
        known = np.flatnonzero(histories.users != UNKNOWN)
        new = histories.users[histories.rows] == UNKNOWN
        row, node = histories.rows[new], self.users + histories.items[new]
        degree = self.graph.degree[node]
        weight = recency_weights(histories, self._decay)[new] / np.sqrt(degree + 1)
        weight[degree == 0] *= 1e-6  # An item that nobody trained on counts only if all are such.
        weight /= np.bincount(row, weight)[row]
        return Csr.of(
            np.append(known, row),
            np.append(histories.users[known], node),
            np.append(np.ones(len(known)), weight),
            len(histories),
        )
