"""LayerGCN (Zhou et al., ICDE 2023): layers weighted by their cosine with the embeddings."""

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from recsys.data.draws import Draws
from recsys.models.collaborative.config import LAYERS, RankingConfig, published
from recsys.models.collaborative.propagation import Propagation
from recsys.models.collaborative.ranking import RankingModel
from recsys.models.ops import unit
from recsys.models.tensors import tensor, to_device


class LayerGcnConfig(RankingConfig):
    layers: int = Field(4, ge=1, le=16)
    """Hops over the graph."""


class LayerGcn(RankingModel):
    config_type = LayerGcnConfig
    presets = published(LAYERS, init_std=None, penalty=1e-3, dropout=0.1)
    _pruned: tuple[int, Tensor] | None = None  # of the latest epoch

    def entry_draws(self, draws: Draws) -> Draws | None:
        return draws if self.config.dropout else None

    def entry_values(self, drawn: Draws) -> Tensor:
        """Drop a share `dropout` of the edges, by degree in even epochs and uniformly in odd."""
        if self._pruned is None or self._pruned[0] != drawn.epoch:
            edges, count = self.graph.edges, len(self.graph.edges.weights)
            chance = edges.normalised(np.ones(count))[:count] if drawn.epoch % 2 == 0 else 1
            # Sorting exponential draws over their weights samples without replacement.
            order = np.argsort(drawn.per_epoch().exponential(size=count) / chance)
            weights = edges.weights.copy()
            weights[order[int((1 - self.config.dropout) * count) :]] = 0
            values = to_device(tensor(edges.normalised(weights)), self.table.device)
            self._pruned = drawn.epoch, values
        return self._pruned[1]

    def propagate(self, graph: Propagation) -> tuple[Tensor, Tensor]:
        state: Tensor = self.table
        directions, layers = unit(state), []
        for _ in range(self.config.layers):
            state = graph @ state
            lengths = torch.linalg.vector_norm(state, dim=1).clamp(min=1e-8)
            state = state * ((state * directions).sum(dim=1) / lengths)[:, None]
            layers.append(state)
        return graph.select(sum(layers[1:], layers[0])), graph.select(self.table)
