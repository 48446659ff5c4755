"""Choose the candidates that each example scores: all of them or, in training, a sample.

A sample keeps the cost of a visit the same however long its history is. Each logit is corrected by
the chance of its being drawn, and a target that wasn't drawn is added for its own loss alone.
"""

from typing import NamedTuple, Self

import numpy as np

from recsys.data.arrays import Bools, Floats, Ints, offsets_of, pack, ranges, unpack
from recsys.data.visits import VisitExamples
from recsys.models.history.gng_ode.graph import HistoryGraph
from recsys.models.history.gng_ode.keys import find_keys
from recsys.models.history.gng_ode.votes import Votes

_CERTAIN = 2**20  # probability 1 in fixed point; integer sums don't depend on the rest of the batch


class Targets(NamedTuple):
    example: Ints
    item: Ints
    weight: Floats  # in the batch's loss
    node: Ints  # where `is_own`
    is_own: Bools
    voted: Ints  # the position among the items voted for, or negative if it is none, or is own

    @classmethod
    def of(
        cls, examples: VisitExamples, graph: HistoryGraph, votes: Votes, weights: Floats
    ) -> Self:
        """Build the targets. Each of a visit's n items gets the example's weight / sqrt(n)."""
        example, row = examples.targets()
        item, weight = examples.items[row], (weights / np.sqrt(np.bincount(example)))[example]
        node, is_own = graph.find_nodes(example, item)
        voted = np.where(is_own, -1, find_keys(votes.keys, pack(example, item)))
        return cls(example, item, weight, node, is_own, voted)


class Sample(NamedTuple):
    correction: Floats  # [candidates], -log(the chance of being drawn)
    is_drawn: Bools  # [candidates]
    weight: Floats  # [candidates], 0 unless it is a target


def every_own(graph: HistoryGraph) -> tuple[Ints, Ints]:
    """The example and the node of every item in each history."""
    arrivals, start, count = graph.own_nodes()
    example, index = ranges(start, start + count)
    return example, arrivals[index]


def every_voted(graph: HistoryGraph, votes: Votes) -> Ints:
    """The positions of the items voted for that are new to their examples."""
    return np.flatnonzero(~graph.find_nodes(votes.example, votes.item)[1])


def sample_own(
    graph: HistoryGraph, targets: Targets, wanted: Ints, shift: Floats
) -> tuple[Ints, Ints, Sample]:
    """Draw `wanted` of `every_own` for each example, evenly spaced from a random `shift`."""
    arrivals, start, count = graph.own_nodes()
    wanted = np.minimum(wanted, count)
    example, nth = ranges(0 * wanted, wanted)
    index = (nth * count[example] + (shift * count).astype(np.int64)[example]) // wanted[example]
    drawn = pack(example, arrivals[start[example] + index])
    repeated = pack(targets.example, targets.node)[targets.is_own]
    keys, which = np.unique(np.append(drawn, repeated), return_inverse=True)
    is_drawn, weight = np.zeros(len(keys), bool), np.zeros(len(keys))
    is_drawn[which[: len(drawn)]] = True
    weight[which[len(drawn) :]] = targets.weight[targets.is_own]
    example, node = unpack(keys)
    return example, node, Sample(np.log(count / wanted)[example], is_drawn, weight)


def sample_voted(
    graph: HistoryGraph, votes: Votes, targets: Targets, wanted: Ints, shift: Floats
) -> tuple[Ints, Sample]:
    """Draw about `wanted` of `every_voted` for each example, in proportion to their support."""
    new = every_voted(graph, votes)
    example, support = votes.example[new], votes.support[new]
    scale = _CERTAIN * wanted / np.bincount(example, support, len(graph)).clip(1e-9)
    chance = (support * scale[example]).astype(np.int64).clip(1, _CERTAIN)
    marks = offsets_of(chance)
    origin = marks[example.searchsorted(np.arange(len(graph)))] - (shift * _CERTAIN).astype(
        np.int64
    )
    is_drawn = (marks[:-1] - origin[example]) % _CERTAIN + chance >= _CERTAIN
    weight, is_voted = np.zeros(len(new)), targets.voted >= 0
    weight[new.searchsorted(targets.voted[is_voted])] = targets.weight[is_voted]
    [kept] = np.nonzero(is_drawn | (weight > 0))
    return new[kept], Sample(np.log(_CERTAIN / chance[kept]), is_drawn[kept], weight[kept])
