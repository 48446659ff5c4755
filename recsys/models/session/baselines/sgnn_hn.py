"""SGNN-HN (Pan et al., CIKM 2020): SR-GNN with a star node and a highway gate."""

import torch
from torch import Tensor, nn

from recsys.models.session.baselines.recipes import SR_GNN_TRAINING, published
from recsys.models.session.baselines.sr_gnn import SrGnn, SrGnnConfig
from recsys.models.session.layers import SessionGraph, weighted_sums
from recsys.models.session.nodes import Nodes


class SgnnHn(SrGnn):
    presets = published(SR_GNN_TRAINING, dim=256, dropout=0, similarity="centred", layers=6)

    def __init__(self, config: SrGnnConfig, items: int) -> None:
        super().__init__(config, items)
        dim = config.dim
        self.of_star = nn.Linear(dim, 2 * dim, bias=False)  # its key, and its query
        self.node_query, self.node_key, self.context = (
            nn.Linear(dim, dim, bias=False) for _ in range(3)
        )
        self.highway = nn.Linear(2 * dim, dim, bias=False)
        self.positions = nn.Embedding(config.max_length, dim)
        self.draw_uniform()

    def encode(
        self, embeddings: Tensor, nodes: Nodes, graph: SessionGraph
    ) -> tuple[Tensor, Tensor]:
        states = first = self.dropout(embeddings)
        root, clicks, session = self.config.dim**0.5, graph.clicks, nodes.session
        star = weighted_sums(first, first.new_zeros(len(first)), session, nodes.sessions)
        for _ in range(self.config.layers):
            key, query = self.of_star(star).index_select(0, session).chunk(2, dim=1)
            gated = self.step(states, graph.edges)
            share = ((self.node_query(gated) * key).sum(dim=1, keepdim=True) / root).sigmoid()
            states = gated + share * (star.index_select(0, session) - gated)
            logits = (query * self.node_key(states)).sum(dim=1) / root
            star = weighted_sums(states, logits, session, nodes.sessions)
        gate = self.highway(torch.cat([first, states], dim=1)).sigmoid()
        states = states + gate * (first - states)
        positioned = states.index_select(0, clicks.node) + self.positions(clicks.position)
        return states, self.readout(positioned, clicks, self.context(star))
