"""Which term of a neural session model weighs most in an item's score."""

import numpy as np
import torch
from torch import Tensor

from recsys.data.arrays import Ints
from recsys.models.base import OFTEN, Queries, Reason, Votes
from recsys.models.item_encoder import ItemEncoder
from recsys.models.ops import unit
from recsys.models.session.neighbour_votes import NeighbourVotes
from recsys.models.session.nodes import Nodes
from recsys.models.session.unknown_items import UnknownNodes


def largest_terms(
    table: ItemEncoder,
    voting: NeighbourVotes | None,
    queries: Queries,
    scores: Tensor,
    nodes: Nodes,
    unknown: UnknownNodes | None,
    row: Ints,
    column: Ints,
) -> list[Reason]:
    """Give a reason for each `scores[row, column]`, which are log-probabilities.

    A session's own item is a repeat. One that has most of its probability from votes is due to its
    strongest voter. Any other is due to the session's item whose vector is nearest, if one is near.
    """
    session, columns = nodes.session.cpu(), (unknown.column if unknown else nodes.item).cpu()
    votes = queries.votes and Votes._make(each.cpu() for each in queries.votes if each is not None)
    vectors, reasons = unit(table(nodes.item)), []
    for example, item in zip(row.tolist(), column.tolist(), strict=True):
        [own] = torch.nonzero(session == example, as_tuple=True)
        if (columns[own] == item).any():
            reasons.append(Reason("repeat"))
        elif votes and voting and (vote := _strongest(votes, example, item, scores)) is not None:
            reasons.append(_of_vote(votes, vote, voting))
        else:
            own = own[columns[own] < table.num_embeddings]
            cosines = vectors[own] @ unit(table(nodes.item.new_tensor([item])))[0]
            if (cosines > 0).any():
                reasons.append(Reason("because", int(columns[own[int(cosines.argmax())]])))
            else:
                reasons.append(Reason("none"))
    return reasons


def _strongest(votes: Votes, example: int, item: int, scores: Tensor) -> int | None:
    """The item's strongest vote, if votes give it most of its probability."""
    probability = votes.probability * ((votes.session == example) & (votes.item == item))
    is_most = probability.sum() > np.exp(float(scores[example, item])) / 2
    return int(probability.argmax()) if is_most else None


def _of_vote(votes: Votes, vote: int, voting: NeighbourVotes) -> Reason:
    """Choose a vote's reason. Never "follows", since neighbours are counted both ways."""
    assert votes.voter is not None and votes.by_likeness is not None
    voter, item = int(votes.voter[vote]), int(votes.item[vote])
    if votes.by_likeness[vote]:
        return Reason("like", voter)
    count = voting.counts[voter][voting.items[voter] == item].sum()
    return Reason("together" if count >= OFTEN else "because", voter)
