"""NISER+ (Gupta et al., 2019): SR-GNN on embeddings of unit length, with positions."""

from torch import Tensor, nn

from recsys.models.ops import unit
from recsys.models.session.baselines.recipes import SR_GNN_TRAINING, published
from recsys.models.session.baselines.sr_gnn import SrGnn, SrGnnConfig
from recsys.models.session.layers import SessionGraph
from recsys.models.session.nodes import Nodes


class Niser(SrGnn):
    presets = published(SR_GNN_TRAINING, dim=100, dropout=0.1, similarity="cosine", scale=16)

    def __init__(self, config: SrGnnConfig, items: int) -> None:
        super().__init__(config, items)
        self.positions = nn.Embedding(config.max_length, config.dim)
        self.draw_uniform()

    def encode(
        self, embeddings: Tensor, nodes: Nodes, graph: SessionGraph
    ) -> tuple[Tensor, Tensor]:
        states, clicks = self.propagate(unit(self.dropout(embeddings)), graph), graph.clicks
        positioned = states.index_select(0, clicks.node) + self.positions(clicks.position)
        return states, self.readout(positioned, clicks)
