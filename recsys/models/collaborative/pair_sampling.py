"""What a step trains on: pairs of a user and an item, and negatives for them."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from torch import Tensor

from recsys.data.arrays import Bools, Floats, Ints, positions_in_rows, ranges
from recsys.data.draws import Draws
from recsys.data.histories import Histories
from recsys.models.collaborative.adjacency import recency
from recsys.models.collaborative.config import RankingConfig
from recsys.models.collaborative.graph import Graph
from recsys.models.negative_sampling import NegativeSampler, find
from recsys.models.tensors import tensor

_DENSE = 0.1  # above this share of masked entries, a boolean mask is cheaper than indices


class Pairs(NamedTuple):
    rows: Tensor  # the nodes of the step, distinct unless it is padded
    indices: Tensor  # into `rows`: each pair's user, each pair's item, then the negatives
    weight: Tensor  # [pairs], 1 on average over an epoch
    bias: Tensor | None  # [negatives], the softmax's correction for sampling
    masked: Tensor | None  # on a CPU, the user's own items, as `log_partition` takes them


class PairGroup(NamedTuple):
    """Some pairs of a large batch, with negatives of their own."""

    nodes: Tensor  # each pair's user, each pair's item, then the negatives
    weight: Tensor  # [pairs]
    bias: Tensor | None  # [negatives]

    @property
    def own_nodes(self) -> Tensor:
        """The nodes less any shared negatives, which are no pair's own."""
        return self.nodes if self.bias is None else self.nodes[: 2 * len(self.weight)]


class PairSampler:
    def __init__(self, graph: Graph, config: RankingConfig, cold: Bools | None = None) -> None:
        self._graph, self._config = graph, config
        self._negatives = NegativeSampler(graph.degree[graph.users :], cold)
        self._mean_weight = graph.sum_by_item(1).sum() / len(graph.histories.items)

    def __call__(self, interactions: Ints, draws: Draws, *, masks: bool, padded: bool) -> Pairs:
        """Draw a step's pairs. `masks` adds a mask of the negatives that each user has."""
        user, item, weight, negatives = self._pairs(interactions, draws)
        group = self._group(user, item, weight, negatives, draws, padded=padded)
        rows, indices = group.nodes.numpy(), np.arange(len(group.nodes))
        if not padded:
            rows, indices = np.unique(rows, return_inverse=True)
        masked = self.masked(group) if masks and negatives is None else None
        return Pairs(tensor(rows), tensor(indices), group.weight, group.bias, masked)

    def in_groups(self, interactions: Ints, draws: Draws, size: int) -> list[PairGroup]:
        """Draw a step's pairs. Their places in the global batch decide their groups."""
        user, item, weight, negatives = self._pairs(interactions, draws)
        bounds = draws.positions.searchsorted(np.arange(0, draws.global_size + size, size))
        groups = []
        for own in map(slice, bounds[:-1], bounds[1:]):
            own_negatives = None if negatives is None else negatives[own]
            groups.append(self._group(user[own], item[own], weight[own], own_negatives, draws))
        return [group for group in groups if len(group.weight)]

    def masked(self, group: PairGroup) -> Tensor:
        """The shared negatives that each pair's user has, as `log_partition` takes them."""
        user, _, negatives = np.split(group.nodes.numpy(), np.array([1, 2]) * len(group.weight))
        return tensor(self._mask(user, negatives - self._graph.users))

    @cached_property
    def _unseen(self) -> "UnseenItems":
        histories, pool = self._graph.histories, self._negatives.pool
        return UnseenItems(replace(histories, items=pool.searchsorted(histories.items)), len(pool))

    def _pairs(self, interactions: Ints, draws: Draws) -> tuple[Ints, Ints, Floats, Ints | None]:
        """Each pair's user, item and weight and, under BPR, its negative."""
        histories, pool = self._graph.histories, self._negatives.pool
        if self._config.pairs == "by-user":
            user = (draws.per_example() * len(histories)).astype(np.int64)
            within = (draws.per_example() * histories.lengths[user]).astype(np.int64)
            # After a warm start a user may have no training item. The draw then takes the next
            # user's.
            interactions = (histories.offsets[user] + within) % len(histories.items)
        order, user = np.argsort(interactions), np.empty_like(interactions)  # for a faster search
        user[order] = histories.offsets.searchsorted(interactions[order], "right") - 1
        item, later = histories.items[interactions], histories.offsets[user + 1] - 1 - interactions
        weight = recency(later, self._config.recency_decay) / self._mean_weight
        if self._config.loss != "bpr":
            return user, item, weight, None
        negatives = pool[self._unseen.pick(user, draws.per_example())]
        return user, item, weight * (histories.lengths[user] < len(pool)), negatives

    def _group(
        self,
        user: Ints,
        item: Ints,
        weight: Floats,
        negatives: Ints | None,
        draws: Draws,
        *,
        padded: bool = False,
    ) -> PairGroup:
        """Put pairs together. Without `negatives` of their own, they get shared ones."""
        bias, first_item = None, self._graph.users
        if negatives is None:
            count = self._config.negatives
            negatives, correction = self._negatives.draw(draws.shared, count, padded=padded)
            bias = tensor(correction)
        nodes = np.concatenate([user, first_item + item, first_item + negatives])
        return PairGroup(tensor(nodes), tensor(weight), bias)

    def _mask(self, user: Ints, negatives: Ints) -> Ints | Bools:
        """Mask each pair's negatives that its user has. A user's history is read only once."""
        users, row = np.unique(user, return_inverse=True)
        histories = self._graph.histories[users]
        drawn, column = find(histories.items, negatives)
        offsets = drawn.searchsorted(histories.offsets)
        if np.diff(offsets)[row].sum() > _DENSE * len(user) * len(negatives):
            is_own = np.zeros((len(users), len(negatives)), dtype=bool)
            is_own[histories.rows[drawn], column] = True
            return is_own[row]
        pair, entry = ranges(offsets[row], offsets[row + 1])
        return pair * len(negatives) + column[entry]


class UnseenItems:
    """Samples the items that a user doesn't have, exactly and without rejection."""

    def __init__(self, histories: Histories, items: int) -> None:
        self._histories, self._items = histories, items
        # A user's j-th lowest item i has i - j unseen items below it.
        position = positions_in_rows(histories.rows)
        self._keys = np.sort(histories.rows * items + histories.items) - position

    def pick(self, user: Ints, uniform: Floats) -> Ints:
        """Map uniform numbers to an unseen item for each user, or else the last item."""
        nth = (uniform * (self._items - self._histories.lengths[user])).astype(np.int64)
        below = self._keys.searchsorted(user * self._items + nth, "right")
        return np.minimum(nth + below - self._histories.offsets[user], self._items - 1)
