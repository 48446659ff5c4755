"""Find the term that weighs most in an item's score."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from recsys.data.arrays import Ints
from recsys.models.base import OFTEN, Reason
from recsys.models.history.gng_ode.inputs import Inputs
from recsys.models.history.gng_ode.votes import Votes, evidence

_ALIKE = 0.3  # the least cosine at which one item is said to be like another


class Terms(NamedTuple):
    """The parts of a batch's scores."""

    votes: Votes
    inputs: Inputs
    weights: Tensor  # [votes for new items], as the network weighs them
    queries: Tensor  # [examples, dim]
    vectors: Tensor  # [dim, items]
    trends: Tensor  # [stages, items]


def strongest_terms(terms: Terms, row: Ints, column: Ints, *, has_times: bool) -> list[Reason]:
    """Give each item's main reason: a repeat, its strongest vote, its vector or its sales."""
    graph, voted = terms.votes.graph, terms.inputs.voted
    example, item = (each[voted.vote_candidate].numpy() for each in (voted.example, voted.item))
    order = np.argsort(terms.weights.numpy(), kind="stable")
    pairs = zip(example[order].tolist(), item[order].tolist(), strict=True)
    strongest = dict(zip(pairs, order.tolist(), strict=True))
    is_own = graph.find_nodes(row, column)[1] | (column >= terms.vectors.shape[1])
    has_baskets = (
        graph.last - graph.first > graph.row_visit[graph.last] - graph.row_visit[graph.first]
    )
    usual = terms.trends.mean(dim=1)

    def reason(example: int, item: int) -> Reason:
        if (vote := strongest.get((example, item))) is not None:
            voter = terms.votes.voter_row[voted.vote_voter[vote]]
            found = evidence(voted.vote_features[vote].numpy())
            return _of_vote(int(graph.row_item[voter]), *found, has_baskets=has_baskets[example])
        stage, vector = terms.inputs.requests.stage[example], terms.vectors[:, item]
        last = graph.last[example]
        latest = graph.row_item[graph.visit_row[graph.row_visit[last]] : last + 1]
        latest = latest[latest < terms.vectors.shape[1]]
        trend = terms.trends[stage, item] - usual[stage]
        if len(latest) and terms.queries[example] @ vector > trend:
            cosine, nearest = (vector @ terms.vectors[:, latest]).max(dim=0)
            if cosine > terms.queries[example] @ vector / terms.queries[example].norm():
                return Reason("because", int(latest[nearest]))
        if trend <= 0:
            return Reason("none")
        return Reason("trending" if has_times else "popular")

    listed = zip(row.tolist(), column.tolist(), is_own, strict=True)
    return [Reason("repeat") if own else reason(example, item) for example, item, own in listed]


def _of_vote(
    voter: int, later: float, earlier: float, cosine: float, *, has_baskets: bool
) -> Reason:
    """Choose a vote's reason. Never "follows" with baskets, whose items have a random order."""
    if later >= max(OFTEN, earlier) and not has_baskets:
        return Reason("follows", voter)
    if later + earlier >= OFTEN:
        return Reason("together", voter)
    return Reason("like" if cosine >= _ALIKE else "because", voter)
