"""A session is the mean of its items, of which the last has a weight of its own."""

from typing import Any, ClassVar

from pydantic import Field
from torch import Tensor

from recsys.plugins import NeuralConfig, NeuralSessionModel, Nodes


class MeanConfig(NeuralConfig):
    last_weight: float = Field(1.0, ge=0)
    """Of the last click, beside the mean's 1."""


class Mean(NeuralSessionModel):
    config_type = MeanConfig
    space: ClassVar[dict[str, Any]] = {"model.last_weight": [0, 1, 4]}

    def encode(self, embeddings: Tensor, nodes: Nodes, structure: Any) -> tuple[Tensor, Tensor]:
        """From `[nodes, dim]` to the nodes' states and `[sessions, dim]`."""
        zeros = embeddings.new_zeros(nodes.sessions, self.config.dim)
        sums = zeros.index_add(0, nodes.session, embeddings)
        counts = zeros[:, 0].index_add(0, nodes.session, embeddings.new_ones(len(embeddings)))
        last = embeddings.index_select(0, nodes.last)
        return embeddings, sums / counts[:, None] + self.config.last_weight * last
