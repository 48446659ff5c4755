"""SR-GNN (Wu et al., AAAI 2019): gated steps over the session's graph."""

from pydantic import Field
from torch import Tensor

from recsys.data.batch import SessionBatch
from recsys.models.session.baselines.recipes import SR_GNN_TRAINING, published
from recsys.models.session.config import NeuralConfig
from recsys.models.session.layers import GatedStep, SessionGraph, SumReadout
from recsys.models.session.neural import NeuralSessionModel
from recsys.models.session.nodes import Nodes


class SrGnnConfig(NeuralConfig):
    layers: int = Field(1, ge=1, le=16)
    """Gated steps, which share their weights."""


class SrGnn(NeuralSessionModel):
    config_type = SrGnnConfig
    presets = published(SR_GNN_TRAINING, dim=100, dropout=0)

    def __init__(self, config: SrGnnConfig, items: int) -> None:
        super().__init__(config, items)
        self.step, self.readout = GatedStep(config.dim), SumReadout(config.dim)
        self.draw_uniform()

    def arrange(self, batch: SessionBatch) -> tuple[SessionBatch, SessionGraph]:
        return batch, SessionGraph.of(batch)

    def encode(
        self, embeddings: Tensor, nodes: Nodes, graph: SessionGraph
    ) -> tuple[Tensor, Tensor]:
        states = self.propagate(self.dropout(embeddings), graph)
        return states, self.readout(states.index_select(0, graph.clicks.node), graph.clicks)

    def propagate(self, states: Tensor, graph: SessionGraph) -> Tensor:
        for _ in range(self.config.layers):
            states = self.step(states, graph.edges)
        return states
