"""GTN (Fan et al., SIGIR 2022): graph trend filtering, which limits the effect of noisy edges."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from recsys.data.draws import Draws
from recsys.models.collaborative.config import RankingConfig, published
from recsys.models.collaborative.propagation import Propagation
from recsys.models.collaborative.ranking import RankingModel
from recsys.models.ops import Dropout
from recsys.models.sparse import SparseMatrix

_STEP_SIZES = [0.001, 0.005, 0.01, 0.05, 0.1]


class GtnConfig(RankingConfig):
    layers: int = Field(3, ge=1, le=16)
    """Rounds of the filter."""
    limit: float = Field(4.0, gt=0)
    """The paper's weight of the L1 term, which is the most that an edge can pull."""
    beta: float = Field(0.5, gt=0)
    """The step size of the edges' pulls."""
    gamma: float = Field(1.0, gt=0)
    """The step size of the embeddings."""


class Gtn(RankingModel):
    config_type = GtnConfig
    presets = published({"beta": _STEP_SIZES, "gamma": _STEP_SIZES}, dropout=0.1)

    def __init__(self, config: GtnConfig, items: int, users: int) -> None:
        super().__init__(config, items, users)
        self.dropout = Dropout(config.dropout)

    @classmethod
    def lists_edges(cls, config: GtnConfig) -> bool:
        return True

    def entry_draws(self, draws: Draws) -> None:
        """Draw nothing: dropout applies to the embeddings, not to the graph."""

    def _incidence(self) -> SparseMatrix:
        """The incidence matrix B, `[edges, nodes]`: the difference between an edge's two ends."""
        edges = self.graph.edges
        count, weights = len(edges.weights), np.tile(edges.weights, 2)
        degree = np.bincount(edges.row, weights)[edges.row]
        values = np.repeat([-1, 1], count) * np.sqrt(weights / (degree + 1))
        rows = np.tile(np.arange(count), 2)
        return SparseMatrix.of(rows, edges.row, values, (count, self.graph.nodes))

    def propagate(self, graph: Propagation) -> tuple[Tensor, Tensor]:
        config = self.config
        incidence = self.graph.on_device("incidence", self.table.device, self._incidence)
        final: Tensor = self.table
        pulls, pulled = None, torch.zeros_like(final)  # Z, and gamma B^T Z
        for _ in range(config.layers):
            anchored = torch.lerp(final, self.table, config.gamma)
            change = incidence @ ((anchored - pulled) * (config.beta / config.gamma))
            pulls = change if pulls is None else change.add_(pulls)
            pulls = pulls.clamp(-config.limit, config.limit)
            pulled = (incidence.transposed() @ pulls) * config.gamma
            final = self.dropout(anchored - pulled)
        return graph.select(final), graph.select(self.table)
