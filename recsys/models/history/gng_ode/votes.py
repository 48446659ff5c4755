"""Neighbour votes: a history's latest items nominate their graph neighbours as candidates.

In training, a user's own contribution is subtracted from every count, or it would leak the targets.
"""

import numpy as np

from recsys.data.arrays import Floats, Ints, changes, offsets_of, pack, ranges, stable_order
from recsys.data.visits import VisitExamples
from recsys.models.history.gng_ode.graph import HistoryGraph
from recsys.models.history.gng_ode.keys import find_keys
from recsys.models.history.gng_ode.neighbours import (
    ONE,
    SAME,
    Arrivals,
    Neighbours,
    counts_at,
    strength,
)


def vote_features(*, has_likeness: bool) -> int:
    """The number of values that describe a vote."""
    return 11 if has_likeness else 9


class Votes:
    """A batch's votes. A *voter* is a history row, which votes along its item's top edges.

    The items voted for are the `example` and `item` of sorted `keys`, each with a rough `support`.
    """

    def __init__(
        self, graph: HistoryGraph, neighbours: Neighbours, voters: int, own: VisitExamples | None
    ) -> None:
        """`own` are the graph's examples, if the `neighbours` have counted their users."""
        self._neighbours, self.graph = neighbours, graph
        example, row = _voters(graph, voters)
        self.voter_row = row
        self.elapsed = graph.elapsed(example, row)  # [voters, 2]
        self._arrivals = None
        if own is not None:
            one = np.unique(graph.window, return_index=True)[1]  # example of each window
            self._arrivals = Arrivals.of(own, own.start[one], own.end[one], neighbours.items)
        power = self._cast(row, back=graph.last[example] - row)

        items = neighbours.items
        keys = example[self._voter] * items + neighbours.item.values[self._edge]
        order = stable_order(keys)
        is_first = changes(keys := keys[order])
        self._voted = np.empty_like(order)
        self._voted[order] = is_first.cumsum() - 1
        self.example, self.item = np.divmod(keys[is_first], items)
        self.keys = pack(self.example, self.item)
        self.support = np.bincount(self._voted, power)

    def _cast(self, row: Ints, back: Ints) -> Floats:
        """List each vote's voter and edge. Returns each one's rough weight."""
        table, graph = self._neighbours, self.graph
        rows, which = np.unique(row, return_inverse=True)  # A row's edges serve all its examples.
        source = graph.row_item[rows].clip(max=table.items)
        start, stop = table.offsets.values[source], table.offsets.values[source + 1]
        owner, edge = ranges(start, stop)
        counted = strength(table.counts.values.take(edge, axis=0))
        others, distance = counted.copy(), np.zeros(len(edge), np.int64)
        if self._arrivals:
            (keys, position), window = self._arrivals, graph.row_window[rows]
            found = find_keys(keys, pack(window[owner], table.item.values[edge]))
            [own] = np.nonzero(found >= 0)
            origin = position[keys.searchsorted(pack(window, source))]
            distance[own] = position[found[own]] - origin[owner[own]]
            others[own] -= strength(counts_at(distance[own]))

        # An edge that is among the strongest only through the user's own counts must not vote.
        first, degree = offsets_of(stop - start)[which], (stop - start)[which]
        depth = np.minimum(table.most.value / np.sqrt(1 + back), degree).astype(np.int64)
        least = np.append(counted, 0)[first + depth] * (depth < degree)
        voter, index = ranges(first, first + depth)
        is_cast = others[index] > least[voter]
        self._voter, index = voter[is_cast], index[is_cast]
        self._edge, self._distance, self._source = edge[index], distance[index], source[which]
        return np.log1p(others / (2 * ONE))[index] / (1 + back)[self._voter]

    def other_users(self, example: Ints, item: Ints) -> Ints:
        """How many users have each item, without its example's own user."""
        users = self._neighbours.users.values.take(item, mode="clip")
        if self._arrivals is not None:
            keys = pack(self.graph.window[example], item)
            users = users - (find_keys(self._arrivals.keys, keys) >= 0)
        # Similarity can vote for an item that only this user has. A count of 0 would leak that.
        return users.clip(min=self._neighbours.has_likeness)

    def cast_for(self, example: Ints, item: Ints) -> tuple[Ints, Ints, np.ndarray]:
        """The votes for these candidates: each one's candidate, its voter and its features."""
        table, slots = self._neighbours, np.full(len(self.keys) + 1, -1)
        slots[find_keys(self.keys, pack(example, item))] = np.arange(len(item))
        [vote] = np.nonzero(slots[self._voted] >= 0)
        candidate, voter = slots[self._voted[vote]], self._voter[vote]
        counts = table.counts.values.take(self._edge[vote], axis=0)
        counts[:, :3] -= counts_at(self._distance[vote])
        users = table.users.values[self._source] + (self._arrivals is None)  # the others, plus 1
        features = np.ones((len(vote), vote_features(has_likeness=table.has_likeness)), np.float32)
        features[:, :3] = np.log1p(counts[:, :3].astype(np.float32) / ONE)
        features[:, 3:6] = features[:, :3] * (4 / np.sqrt(users))[voter, None]
        features[:, 6] = (np.log(users) / 3)[voter]
        features[:, 7] = (np.log1p(self.other_users(example, item)) / 3)[candidate]
        if table.has_likeness:
            features[:, 9] = counts[:, 3] * (3 / SAME)
            features[:, 10] = np.sqrt(3 * features[:, 9])
        return candidate, voter, features


def evidence(features: np.ndarray) -> tuple[float, float, float]:
    """From a vote's features: its item's counts after and before the voter, and their cosine."""
    _, later, earlier = np.expm1(features[:3]).round(2)
    return later, earlier, np.sqrt(features[9:10].sum() / 3)


def _voters(graph: HistoryGraph, most: int) -> tuple[Ints, Ints]:
    """Among each example's `most` latest rows, those of its last visit and those that were new."""
    example, row = ranges(np.maximum(graph.first, graph.last + 1 - most), graph.last + 1)
    was_new = np.zeros(len(graph.row_item), bool)
    was_new[graph.node_first] = True
    votes = was_new[row] | (graph.row_visit[row] == graph.row_visit[graph.last[example]])
    return example[votes], row[votes]
