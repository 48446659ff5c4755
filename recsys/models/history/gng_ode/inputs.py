"""The history model's input tensors. Padding any of them with zeros leaves the loss unchanged."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from recsys.models.history.gng_ode.ode import Jumps

_SMALLEST = 64


class Rows(NamedTuple):
    """The histories' rows, in order of time."""

    vector: Tensor  # [rows], into `Inputs.items`
    visit: Tensor  # [rows]
    weight: Tensor  # [rows, 1], in its visit's vector; 0 for an unknown item
    action: Tensor  # [rows]
    share: Tensor  # [rows, 1], 1 over the size of its visit


class NodeJumps(NamedTuple):
    """The same rows, in order of node: at each of them, a node's state jumps."""

    jumps: Jumps
    visit: Tensor  # [rows]
    day: Tensor  # [rows], in 64 bits
    action: Tensor  # [rows]


class Requests(NamedTuple):
    last_visit: Tensor  # [examples]
    wait: Tensor  # [examples, 2], the visits (0) and the days since that one
    day: Tensor  # [examples], in 64 bits
    features: Tensor  # [examples, any]
    stage: Tensor  # [examples], see `Sales.stage`


class Candidates(NamedTuple):
    """Pairs of an example and an item, which a network scores, and the votes for them."""

    example: Tensor  # [candidates]
    item: Tensor  # [candidates]: an own item's position in `Inputs.items`, another's number
    features: Tensor  # [candidates, any]
    vote_candidate: Tensor  # [votes]
    vote_voter: Tensor  # [votes]
    vote_features: Tensor  # [votes, any]


class OwnStates(NamedTuple):
    """For each candidate that is a user's own item, its latest state update and the time since."""

    jump: Tensor  # [own candidates], into the `NodeJumps`
    elapsed: Tensor  # [own candidates, 2], the visits and the days since
    is_known: Tensor  # [own candidates, 1], whether the item has a vector


class Labels(NamedTuple):
    """The tensors of a `Sample`."""

    correction: Tensor
    is_drawn: Tensor
    weight: Tensor


class NewTargets(NamedTuple):
    """The targets that are new to their users. They train the softmax over the catalogue."""

    example: Tensor  # [targets]
    vector: Tensor  # [targets], into `Inputs.items`
    trend: Tensor  # [targets, any]
    weight: Tensor  # [targets]


class Negatives(NamedTuple):
    vector: Tensor  # [negatives], into `Inputs.items`
    trend: Tensor  # [negatives, stages, any]
    correction: Tensor  # [negatives]


class Training(NamedTuple):
    own: Labels
    voted: Labels
    other: Tensor  # [examples], the weight of the targets that aren't candidates
    new: NewTargets
    negatives: Negatives | None


class Scoring(NamedTuple):
    own_column: Tensor  # [own candidates]
    width: int  # of the scores


class Inputs(NamedTuple):
    items: Tensor  # the distinct items whose vectors the batch reads
    rows: Rows
    visits: Jumps
    nodes: NodeJumps
    requests: Requests
    voters: Tensor  # [voters, 2], the visits and the days from each until its request
    own: Candidates
    states: OwnStates
    voted: Candidates
    training: Training | None = None
    scoring: Scoring | None = None

    def padded(self) -> "Inputs":
        """Pad each list to a power of 2, so that a run's batches have few shapes."""
        assert self.training is not None
        whole = _padded(self._replace(training=self.training._replace(negatives=None)))
        whole.items[len(self.items) :] = self.items[0]  # A step touches no other row of the table.
        return whole._replace(training=whole.training._replace(negatives=self.training.negatives))


def _padded(value: Any) -> Any:
    if isinstance(value, Tensor):
        size = _SMALLEST
        while size < len(value):
            size *= 2
        return torch.cat([value, value.new_zeros(size - len(value), *value.shape[1:])])
    return None if value is None else value._make(map(_padded, value))
