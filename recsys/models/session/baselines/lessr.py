"""LESSR (Chen and Wong, KDD 2020): layers that keep the edges' order, and shortcut layers."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from recsys.data.arrays import offsets_of, stable_order
from recsys.data.batch import SessionBatch
from recsys.models.ops import Dropout
from recsys.models.session.baselines.recipes import published
from recsys.models.session.clicks import Sequences
from recsys.models.session.config import NeuralConfig
from recsys.models.session.layers import distinct_pairs, earlier_clicks, weighted_sums
from recsys.models.session.neural import NeuralSessionModel
from recsys.models.session.nodes import Nodes
from recsys.models.session.scores import capped
from recsys.models.tensors import tensor


class LessrConfig(NeuralConfig):
    layers: int = Field(2, ge=1, le=8)
    """The number of layers. Edge-order and shortcut layers alternate."""


class Graphs(NamedTuple):
    sources: Tensor  # of each node's incoming edges in order; a node without any has itself
    sequences: Sequences
    ends: Tensor  # [nodes], into `sources`
    has_edges: Tensor  # [nodes, 1]
    source: Tensor  # [shortcuts]
    target: Tensor  # [shortcuts]

    @classmethod
    def of(cls, batch: SessionBatch) -> "Graphs":
        source, target, _ = batch.transitions()
        edges = np.bincount(target, minlength=batch.nodes)
        source, target = (np.append(each, np.flatnonzero(edges == 0)) for each in (source, target))
        lengths = edges.clip(1)
        later, earlier = earlier_clicks(batch, np.arange(len(batch.click_node)))
        shortcuts = distinct_pairs(batch.click_node[earlier], batch.click_node[later])
        rest = offsets_of(lengths)[1:] - 1, edges[:, None] > 0, *shortcuts
        return cls(tensor(source[stable_order(target)]), Sequences.of(lengths), *map(tensor, rest))


class _Norm(nn.BatchNorm1d):
    def forward(self, input: Tensor) -> Tensor:
        """Normalise the batch. A single row has no variance, and uses the running statistics."""
        if len(input) > 1:
            return super().forward(input.float())
        return F.batch_norm(
            input.float(), self.running_mean, self.running_var, self.weight, self.bias
        )


class _OrderLayer(nn.Module):
    def __init__(self, width: int, dim: int) -> None:
        super().__init__()
        self.gru = nn.GRU(width, width)
        self.output = nn.Linear(2 * width, dim, bias=False)

    def forward(self, normal: Tensor, dropped: Tensor, graphs: Graphs) -> Tensor:
        read = graphs.sequences.run(self.gru, dropped.index_select(0, graphs.sources))
        incoming = read.index_select(0, graphs.ends) * graphs.has_edges
        return self.output(torch.cat([normal, incoming], dim=1))


class _ShortcutLayer(nn.Module):
    def __init__(self, width: int, dim: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, dim)
        self.key, self.value = (nn.Linear(width, dim, bias=False) for _ in range(2))
        self.attention = nn.Linear(dim, 1, bias=False)

    def forward(self, normal: Tensor, dropped: Tensor, graphs: Graphs) -> Tensor:
        source, target = graphs.source, graphs.target
        queries = self.query(dropped).index_select(0, source)
        keys = self.key(dropped).index_select(0, target)
        logits = self.attention((queries + keys).sigmoid()).squeeze(1)
        values = self.value(dropped).index_select(0, source)
        return weighted_sums(values, logits, target, len(normal))


class Lessr(NeuralSessionModel):
    config_type = LessrConfig
    presets = published(
        {"train.weight_decay": 1e-4, "train.patience": 2}, dim=64, layers=4, similarity="capped"
    )

    def __init__(self, config: LessrConfig, items: int) -> None:
        dim, layers = config.dim, config.layers
        super().__init__(config, items, state_dim=(width := (layers + 1) * dim))
        kinds = (_OrderLayer, _ShortcutLayer)
        self.layers = nn.ModuleList(kinds[n % 2]((n + 1) * dim, dim) for n in range(layers))
        self.norms = nn.ModuleList(_Norm((n + 1) * dim) for n in range(layers + 1))
        self.slopes = nn.ModuleList(nn.PReLU(dim) for _ in range(layers + 1))
        self.key, self.query = nn.Linear(width, dim, bias=False), nn.Linear(width, dim)
        self.attention = nn.Linear(dim, 1, bias=False)
        self.summary = nn.Linear(width, dim, bias=False)
        self.output = nn.Sequential(
            _Norm(width + dim), Dropout(config.dropout), nn.Linear(width + dim, dim, bias=False)
        )

    def arrange(self, batch: SessionBatch) -> tuple[SessionBatch, Graphs]:
        return batch, Graphs.of(batch)

    def encode(self, embeddings: Tensor, nodes: Nodes, graphs: Graphs) -> tuple[Tensor, Tensor]:
        states = capped(embeddings)
        for layer, norm, slope in zip(self.layers, self.norms, self.slopes, strict=False):
            normal = norm(states)
            states = torch.cat([slope(layer(normal, self.dropout(normal), graphs)), states], dim=1)
        x = self.dropout(self.norms[-1](states))
        keys, query = self.key(x), self.query(x.index_select(0, nodes.last))
        logits = self.attention((keys + query.index_select(0, nodes.session)).sigmoid()).squeeze(1)
        pooled = weighted_sums(x, logits, nodes.session, nodes.sessions)
        whole = self.slopes[-1](self.summary(pooled))
        return states, self.output(torch.cat([states.index_select(0, nodes.last), whole], dim=1))
