"""Layers that the baselines share. Nothing is padded: rows are nodes, clicks or pairs of them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from recsys.data.arrays import Ints, pack, ranges, unpack
from recsys.data.batch import SessionBatch
from recsys.models.ops import Dropout, segment_softmax
from recsys.models.session.clicks import Clicks
from recsys.models.session.gru_gates import gru_cell
from recsys.models.sparse import SparseMatrix
from recsys.models.tensors import tensor


def distinct_pairs(one: Ints, other: Ints) -> tuple[Ints, Ints]:
    return unpack(np.unique(pack(one, other)))


def earlier_clicks(batch: SessionBatch, clicks: Ints) -> tuple[Ints, Ints]:
    """Pair the index of each of `clicks` with every click of its session up to itself."""
    return ranges(batch.offsets[batch.click_session[clicks]], clicks + 1)


def weighted_sums(values: Tensor, logits: Tensor, segment: Tensor, segments: int) -> Tensor:
    """Sum `[rows, dim]` in each segment, weighted by the softmax of the `[rows]` logits there."""
    terms = values * segment_softmax(logits, segment, segments)[:, None]
    return terms.new_zeros(segments, values.shape[1]).index_add_(0, segment, terms)


class SessionGraph(NamedTuple):
    edges: SparseMatrix  # row 2i: node i's incoming messages; row 2i + 1: its outgoing ones
    clicks: Clicks

    @classmethod
    def of(cls, batch: SessionBatch) -> "SessionGraph":
        """Build the graph of the transitions. An edge counts once, however often it occurs."""
        source, target = distinct_pairs(*batch.transitions()[:2])
        rows, columns = np.append(2 * target, 2 * source + 1), np.append(2 * source, 2 * target + 1)
        edges = SparseMatrix.of(rows, columns, 1 / np.bincount(rows)[rows], (2 * batch.nodes,) * 2)
        return cls(edges, Clicks.of(batch))


class GatedStep(nn.Module):
    """SR-GNN's step: a GRU cell over the means of a node's incoming and outgoing neighbours."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.messages = nn.Linear(dim, 2 * dim)
        self.bias = nn.Parameter(torch.zeros(2 * dim))
        self.gru = nn.GRUCell(2 * dim, dim)

    def forward(self, states: Tensor, edges: SparseMatrix) -> Tensor:
        sent, gru = self.messages(states).view(2 * len(states), -1).float(), self.gru
        means = (edges @ sent).view(len(states), -1) + self.bias
        return gru_cell(means, states, gru.weight_ih, gru.weight_hh, gru.bias_ih, gru.bias_hh)


class SumReadout(nn.Module):
    """SR-GNN's readout: the last click beside a weighted sum of all, without a softmax."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.key = nn.Linear(dim, dim, bias=False)
        self.query = nn.Linear(dim, dim)
        self.attention = nn.Linear(dim, 1, bias=False)
        self.output = nn.Linear(2 * dim, dim)

    def forward(self, states: Tensor, clicks: Clicks, context: Tensor | float = 0) -> Tensor:
        """Pool `[clicks, dim]` to `[sessions, dim]`."""
        last = states.index_select(0, clicks.last)
        hidden = self.key(states) + (self.query(last) + context).index_select(0, clicks.session)
        total = clicks.total(self.attention(hidden.sigmoid()) * states)
        return self.output(torch.cat([total, last], dim=1))


class PairAttention(nn.Module):
    """Scaled dot-product attention in which each query has keys and values of its own."""

    def __init__(self, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, Dropout(dropout)

    def forward(self, queries: Tensor, keys: Tensor, values: Tensor, query: Tensor) -> Tensor:
        """Attend over `[pairs, dim]` keys and values. `query` is each pair's row of `queries`."""
        heads, width = self.heads, queries.shape[1] // self.heads
        logits = (queries.index_select(0, query) * keys).view(-1, width).sum(dim=1) / width**0.5
        segment = (query[:, None] * heads + torch.arange(heads, device=query.device)).flatten()
        weights = self.dropout(segment_softmax(logits, segment, len(queries) * heads))
        terms = (values.reshape(-1, width) * weights[:, None]).view(len(query), -1)
        return terms.new_zeros(queries.shape).index_add_(0, query, terms)


class Pairs(NamedTuple):
    """The (query, key) pairs of causal attention, where some of the clicks are the queries."""

    clicks: Tensor  # [queries]
    query: Tensor  # [pairs]
    key: Tensor  # [pairs], a click

    @classmethod
    def for_blocks(cls, batch: SessionBatch, blocks: int) -> list["Pairs"]:
        """The pairs of each block. The last block is needed only at each session's last click."""
        every, last = np.arange(len(batch.click_node)), batch.last_click
        of = [cls(*map(tensor, (each, *earlier_clicks(batch, each)))) for each in (every, last)]
        return [of[0]] * (blocks - 1) + [of[1]]


class AttentionBlock(nn.Module):
    """SASRec's block. As in its code, only the queries are normalised."""

    def __init__(self, dim: int, dropout: float) -> None:
        super().__init__()
        self.before, self.after = nn.LayerNorm(dim, 1e-8), nn.LayerNorm(dim, 1e-8)
        self.query, self.key_value = nn.Linear(dim, dim), nn.Linear(dim, 2 * dim)
        self.attention = PairAttention(1, dropout)
        self.mlp = nn.Sequential(
            nn.Linear(dim, dim), Dropout(dropout), nn.ReLU(), nn.Linear(dim, dim), Dropout(dropout)
        )

    def forward(self, states: Tensor, pairs: Pairs, relations: Tensor | None = None) -> Tensor:
        """Map `[clicks, dim]` to `[queries, dim]`. `relations` add to each key and value."""
        normal = self.before(states.index_select(0, pairs.clicks))
        both = self.key_value(states).index_select(0, pairs.key)
        keys, values = (both if relations is None else both + relations).chunk(2, dim=1)
        return self.mix(normal, self.attention(self.query(normal), keys, values, pairs.query))

    def mix(self, normal: Tensor, read: Tensor) -> Tensor:
        """Add what the attention has read to the normalised states, and apply the MLP."""
        mixed = self.after(normal + read)
        return mixed + self.mlp(mixed)
