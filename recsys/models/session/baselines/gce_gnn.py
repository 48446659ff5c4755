"""GCE-GNN (Wang et al., SIGIR 2020): the session's graph, and one hop over that of all sessions."""

from typing import NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from recsys.data.arrays import Ints, pack, unpack
from recsys.data.batch import SessionBatch
from recsys.data.catalogue.table import Catalogue
from recsys.data.neighbours import Neighbours
from recsys.data.statistics import Statistics
from recsys.data.train_data import TrainData
from recsys.models.session.baselines.recipes import SR_GNN_TRAINING, published
from recsys.models.session.clicks import Clicks
from recsys.models.session.config import NeuralConfig
from recsys.models.session.layers import weighted_sums
from recsys.models.session.neural import NeuralSessionModel
from recsys.models.session.nodes import Nodes
from recsys.models.tensors import tensor

_WINDOW = 3


class GceGnnConfig(NeuralConfig):
    neighbours: int = Field(12, ge=1, le=1000)
    """How many neighbours an item has in the graph of all training sessions."""


class Graph(NamedTuple):
    node: Tensor  # [edges]
    neighbour: Tensor  # [edges]
    kind: Tensor  # [edges]: 0 for a node itself, 1 outgoing, 2 incoming, 3 both
    clicks: Clicks

    @classmethod
    def of(cls, batch: SessionBatch) -> "Graph":
        (source, target, _), own = batch.transitions(), np.arange(batch.nodes)
        forward, backward = pack(source, target), pack(target, source)
        edges = np.unique(np.concatenate([forward, backward, pack(own, own)]))
        node, neighbour = unpack(edges)
        kind = (np.isin(edges, forward) + 2 * np.isin(edges, backward)) * (node != neighbour)
        return cls(tensor(node), tensor(neighbour), tensor(kind), Clicks.of(batch))


class GceGnn(NeuralSessionModel):
    config_type = GceGnnConfig
    presets = published(SR_GNN_TRAINING | {"train.epochs": 20}, dim=100, dropout=0.5)

    def __init__(self, config: GceGnnConfig, items: int) -> None:
        super().__init__(config, items)
        dim = config.dim
        self.neighbours: Tensor = nn.Buffer(
            torch.zeros(items, config.neighbours, dtype=torch.int64)
        )
        self.counts: Tensor = nn.Buffer(torch.zeros(items, config.neighbours))
        self.kinds, self.positions = nn.Embedding(4, dim), nn.Embedding(config.max_length, dim)
        self.relevance = nn.Sequential(
            nn.Linear(dim + 1, dim, bias=False), nn.LeakyReLU(0.2), nn.Linear(dim, 1, bias=False)
        )
        # `place` joins a click's state with its position's embedding.
        self.hop, self.place = (nn.Linear(2 * dim, dim, bias=False) for _ in range(2))
        self.key, self.query = nn.Linear(dim, dim), nn.Linear(dim, dim, bias=False)
        self.attention = nn.Linear(dim, 1, bias=False)
        self.draw_uniform()

    def fit(self, data: TrainData) -> None:
        super().fit(data)
        if not data.resumes:
            k = self.config.neighbours
            self._store(Statistics(data).transitions(np.ones(_WINDOW), k, backward=1))

    def inherit(self, parent: Self, source: Ints) -> None:
        super().inherit(parent, source)
        self._store(self._stored().merge(parent._stored(), source))

    def add_items(self, catalogue: Catalogue) -> None:
        super().add_items(catalogue)
        new = torch.arange(len(self.neighbours), self.items, device=self.neighbours.device)
        own = new[:, None].expand(-1, self.config.neighbours)
        self.neighbours = torch.cat([self.neighbours, own])
        self.counts = F.pad(self.counts, (0, 0, 0, len(new)))

    def _store(self, graph: Neighbours) -> None:
        """Fill the buffers. An item with few neighbours repeats them; one with none has itself."""
        found = (graph.weights > 0).sum(axis=1, keepdims=True)
        slots = np.arange(self.config.neighbours) % found.clip(1)
        neighbours, counts = (np.take_along_axis(each, slots, 1) for each in graph)
        self.neighbours.copy_(tensor(np.where(found, neighbours, np.arange(self.items)[:, None])))
        self.counts.copy_(tensor(counts))

    def _stored(self) -> Neighbours:
        """Undo `_store`: a row's repeats begin where its first neighbour comes again."""
        neighbours = self.neighbours.numpy()
        is_distinct = (neighbours == neighbours[:, :1]).cumsum(axis=1) == 1
        return Neighbours(neighbours, self.counts.numpy() * is_distinct)

    def arrange(self, batch: SessionBatch) -> tuple[SessionBatch, Graph]:
        return batch, Graph.of(batch)

    def encode(self, embeddings: Tensor, nodes: Nodes, graph: Graph) -> tuple[Tensor, Tensor]:
        clicks, others = graph.clicks, embeddings.index_select(0, graph.neighbour)
        products = embeddings.index_select(0, graph.node) * others * self.kinds(graph.kind)
        logits = F.leaky_relu(products.sum(dim=1), 0.2)
        local = weighted_sums(others, logits, graph.node, len(embeddings))

        near = self.table(self.neighbours.index_select(0, nodes.item))  # [nodes, neighbours, dim]
        mean = clicks.mean(embeddings.index_select(0, clicks.node)).index_select(0, nodes.session)
        counts = self.counts.index_select(0, nodes.item)[:, :, None]
        weights = self.relevance(torch.cat([mean[:, None] * near, counts], dim=2)).softmax(dim=1)
        joined = torch.cat([embeddings, (weights * near).sum(dim=1)], dim=1)
        states = self.dropout(local) + self.dropout(self.hop(self.dropout(joined)).relu())

        y = states.index_select(0, clicks.node)
        z = self.place(torch.cat([self.positions(clicks.back), y], dim=1)).tanh()
        hidden = self.key(z) + self.query(clicks.mean(y)).index_select(0, clicks.session)
        return states, clicks.total(self.attention(hidden.sigmoid()) * y)
