"""Neighbour votes: a session's items give probability to those clicked near them in training.

Counts are informative after a few clicks on a rare item, long before its vector is. With a
catalogue, an item also votes for its most similar items, which need no click at all.
"""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor, nn

from recsys.data.arrays import UNKNOWN, Floats, Ints, changes, ranges, stable_order
from recsys.data.batch import SessionBatch
from recsys.data.catalogue.features import Features
from recsys.data.examples import Examples
from recsys.data.neighbours import Neighbours
from recsys.data.statistics import Statistics
from recsys.data.train_data import TrainData
from recsys.models.base import Repeats, Votes
from recsys.models.row_shard import current_shard
from recsys.models.session.alike_items import AlikeItems
from recsys.models.session.config import NeuralConfig
from recsys.models.session.nodes import Nodes
from recsys.models.session.repeat_head import Choice
from recsys.models.session.vote_weights import VoteWeights
from recsys.models.tensors import tensor

WINDOW = 10  # Two clicks count as 1 / their distance, up to this distance.
_LOOKAHEAD = 200  # clicks that are searched for a session's own counts, to bound a step's cost
_SHRINKAGE = 4.0  # added to an item's total count, so that a rare item's votes weigh less
# Votes are scaled down in scoring: they train against popularity, but then compete with the
# stronger softmax.
_VOTE_SCALE, _WEIGHED_VOTE_SCALE = 0.5, 0.22
_EVEN_TRUST = 0.5  # with `weigh_votes`, a weight shared evenly by a session's voters


def pair_weights(distances: Ints, backward: float) -> Floats:
    """The weight of a pair of clicks `distances` apart: 1 / distance, times `backward` if < 0."""
    apart = np.abs(distances).clip(1)
    return np.where(distances < 0, backward, 1) * (apart <= WINDOW) / apart


class NextClicks(NamedTuple):
    item: Tensor  # [sessions]
    chance: Tensor  # [sessions], the item's probability by popularity
    own: Tensor  # [nodes], what the node's own session added to its count with that item

    @classmethod
    def of(
        cls, examples: Examples, batch: SessionBatch, chance: Floats, backward: float
    ) -> "NextClicks":
        """Find each example's next click, and what its own session added to the counts.

        Only examples whose next item is new train the votes, so only those get `own`. It misses
        earlier clicks of that item which `max_length` has cut off.
        """
        is_new = np.ones(len(examples), dtype=bool)
        is_new[batch.node_session[batch.node_item == examples.target[batch.node_session]]] = False
        reach = np.minimum(examples.end - examples.stop, _LOOKAHEAD) * is_new
        example, click = ranges(examples.stop, examples.stop + reach)
        is_target = examples.items[click] == examples.target[example]
        example, click = example[is_target], click[is_target]
        pair, near = ranges(
            np.maximum(click - WINDOW, examples.start[example]),
            np.minimum(click + WINDOW + 1, examples.end[example]),
        )
        weight = pair_weights(click[pair] - near, backward)
        voters = np.flatnonzero(is_new[batch.node_session])
        items = np.append(examples.items[near], batch.node_item[voters])
        keys = items * len(examples) + np.append(example[pair], batch.node_session[voters])
        order, key = stable_order(keys), np.empty_like(keys)
        key[order] = changes(keys[order]).cumsum()
        own = np.zeros(batch.nodes, np.float32)
        own[voters] = np.bincount(key[: len(near)], weight, len(keys) + 1)[key[len(near) :]]
        return cls(tensor(examples.target), tensor(chance), tensor(own))


class NodeRows(NamedTuple):
    """Each node's neighbours, and then any alike items."""

    items: Tensor  # [nodes, slots]
    counts: Tensor  # [nodes, slots]
    totals: Tensor  # [nodes], of the counts and the shrinkage


class NeighbourVotes(nn.Module):
    """Each item's k neighbours with their counts, and the votes that follow from those.

    Under a sharded table, a worker has the neighbours of its own items.
    """

    def __init__(self, config: NeuralConfig, items: int) -> None:
        super().__init__()
        self._shard, self._total, self._backward = current_shard(), items, config.backward
        shape = self._shard.length(items), config.votes
        self.items: Tensor = nn.Buffer(torch.zeros(shape, dtype=torch.int32))
        self.counts: Tensor = nn.Buffer(torch.zeros(shape))
        self.alike = AlikeItems(items) if config.features else None
        self.weights = VoteWeights(items) if config.weigh_votes else None

    def fit(self, data: TrainData) -> None:
        if self.weights:
            self.counts.zero_()
            self.weights.fit(data)
        weights, k = 1 / np.arange(1, WINDOW + 1), self.items.shape[1]
        found = Statistics(data).transitions(
            weights, k, backward=self._backward, rows=self._shard.rows
        )
        own = np.arange(self._total)[self._shard.rows]
        for rows in self._shard.blocks(self._total):
            items, counts = found.items[rows], found.weights[rows]
            self._store(rows, Neighbours(items, counts * (items != own[rows, None])))
        if self.alike:
            self.alike.fit(data)

    def add_items(self, features: Features) -> None:
        """Add rows without counts. `features` are those of all items, the new ones last."""
        assert self.alike is not None
        count = len(features) - len(self.items)
        more = 0, 0, 0, count
        self.items, self.counts = F.pad(self.items, more), F.pad(self.counts, more)
        if self.weights:
            self.weights.add_items(count)
        self.alike.add_items(features)
        self._total = len(features)

    def inherit(self, parent: "NeighbourVotes", source: Ints) -> None:
        """Add the parent's counts. `source` is each item's number there, or `UNKNOWN`."""
        numbers, [known] = np.zeros(parent._total, np.int64), np.nonzero(source != UNKNOWN)
        numbers[source[known]] = known
        for rows in self._shard.blocks(self._total):
            old = tensor(source[self._shard.rows][rows])
            items, counts = self._shard.look_up(old.clip(0), parent.items, parent.counts)
            counts *= (old != UNKNOWN)[:, None]
            columns = np.hstack([self.items[rows].numpy(), numbers[items.numpy()]])
            weights = np.hstack([self.counts[rows].numpy(), counts.numpy()])
            row, slot = weights.nonzero()
            entries = weights[row, slot], (row, columns[row, slot])
            both = sparse.csr_array(entries, (len(old), self._total))
            self._store(rows, Neighbours.top(both, self.items.shape[1]))

    def loss(self, voters: Choice, nodes: Nodes, rows: NodeRows, next_clicks: NextClicks) -> Tensor:
        """For each session, -log P(its next click), by the votes or else by popularity.

        A session's own clicks are subtracted from the counts, or they would leak its next click.
        """
        items, counts, totals = rows
        is_next = items == next_clicks.item.index_select(0, nodes.session)[:, None]
        matches, k = counts * is_next, self.items.shape[1]
        count = (matches[:, :k].sum(dim=1) - next_clicks.own).relu_()
        if self.alike:
            count = count + matches[:, k:].sum(dim=1)
        votes = voters.node.exp() * count / totals
        return -(voters.none.exp() * next_clicks.chance).index_add(0, nodes.session, votes).log()

    def vote(
        self, voters: Choice, nodes: Nodes, rows: NodeRows, repeats: Repeats
    ) -> tuple[Repeats, Votes]:
        """Split P(new) between the votes and the softmax. The session's own items get none.

        An item outside the vocabulary has no neighbours, and casts no vote.
        """
        items, counts, totals = rows
        first, is_known = nodes.session * self._total, repeats.item < self._total
        is_new = torch.isin(first[:, None] + items, (first + nodes.item)[is_known], invert=True)
        votes = counts * is_new * (self._trust(voters, nodes) * is_known / totals)[:, None]
        total = voters.none.exp().index_add(0, nodes.session, votes.sum(dim=1))
        votes *= (repeats.new.exp() / total).index_select(0, nodes.session)[:, None]
        node, slot = votes.nonzero(as_tuple=True)
        cast = nodes.session[node], items[node, slot].long(), votes[node, slot]
        return (
            repeats._replace(new=repeats.new + voters.none - total.log()),
            Votes(*cast, nodes.item[node], slot >= self.items.shape[1]),
        )

    def _trust(self, voters: Choice, nodes: Nodes) -> Tensor:
        """The weight of each node's votes in scoring, against `voters.none` for the softmax."""
        trust = voters.node.exp()
        if not self.weights:
            return _VOTE_SCALE * trust
        sizes = torch.zeros_like(voters.none).index_add_(0, nodes.session, torch.ones_like(trust))
        return _WEIGHED_VOTE_SCALE * (trust + _EVEN_TRUST / sizes[nodes.session])

    def rows_of(self, nodes: Nodes) -> NodeRows:
        items, counts = self._shard.look_up(nodes.item, self.items, self.counts)
        if self.alike:
            others, pseudo_counts = self.alike(nodes.item)
            items, counts = torch.cat([items, others], 1), torch.cat([counts, pseudo_counts], 1)
        return NodeRows(items, counts, counts.sum(dim=1) + _SHRINKAGE)

    def _store(self, rows: slice, neighbours: Neighbours) -> None:
        before = self.counts[rows].sum(dim=1) + _SHRINKAGE
        self.items[rows], self.counts[rows] = map(tensor, neighbours)
        if self.weights:
            self.weights.counts_grew(rows, (self.counts[rows].sum(dim=1) + _SHRINKAGE) / before)
