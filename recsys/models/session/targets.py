"""What a step's losses compare against: the targets, the negatives, and what to leave out."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from recsys.data.arrays import Ints, pack
from recsys.data.batch import SessionBatch
from recsys.data.draws import Draws
from recsys.data.examples import Examples
from recsys.models.negative_sampling import NegativeSampler, find
from recsys.models.session.config import NeuralConfig
from recsys.models.tensors import tensor


class Targets(NamedTuple):
    """A step's targets. The softmax's candidates are the negatives, or else the catalogue.

    A session has one target, unless `session` says whose each is.
    """

    rows: Tensor  # items to look up: the nodes', the targets, the negatives
    bias: Tensor | None  # [candidates], the correction for sampling, or -inf for a cold item
    masked: Tensor  # into the flattened [sessions, candidates]; includes each session's targets
    outcome: Tensor  # [targets], the node that the target repeats, else nodes + its session
    weight: Tensor | None  # [targets], unless they are all alike
    session: Tensor | None = None  # [targets]

    @classmethod
    def of(
        cls,
        examples: Examples,
        batch: SessionBatch,
        draws: Draws,
        sampler: NegativeSampler,
        config: NeuralConfig,
    ) -> "Targets":
        target, sessions = examples.target, np.arange(batch.sessions)
        real = batch.sessions - batch.fillers
        weight = tensor((sessions < real) / real) if batch.fillers else None

        outcome = batch.nodes + sessions
        repeated = np.flatnonzero(batch.node_item == target[batch.node_session])
        outcome[batch.node_session[repeated]] = repeated
        candidates = _candidates(sessions, target, batch, draws, sampler, config)
        return cls(*candidates, tensor(outcome), weight)

    @classmethod
    def of_baskets(
        cls,
        session: Ints,
        target: Ints,
        batch: SessionBatch,
        draws: Draws,
        sampler: NegativeSampler,
        config: NeuralConfig,
    ) -> "Targets":
        """Give each session one or more targets, which share its weight equally."""
        nodes, wanted = pack(batch.node_session, batch.node_item), pack(session, target)
        _, node, repeated = np.intersect1d(nodes, wanted, assume_unique=True, return_indices=True)
        outcome = batch.nodes + session
        outcome[repeated] = node
        weight = 1 / (np.bincount(session)[session] * batch.sessions)
        candidates = _candidates(session, target, batch, draws, sampler, config)
        return cls(*candidates, tensor(outcome), tensor(weight), tensor(session))

    def spread(self, values: Tensor) -> Tensor:
        """Give each target its session's row of the `values`."""
        return values if self.session is None else values.index_select(0, self.session)

    def mean(self, losses: Tensor) -> Tensor:
        """Average the targets' losses over the sessions that are not fillers."""
        return losses.mean() if self.weight is None else (losses * self.weight).sum()


def _candidates(
    row: Ints,
    target: Ints,
    batch: SessionBatch,
    draws: Draws,
    sampler: NegativeSampler,
    config: NeuralConfig,
) -> tuple[Tensor, Tensor | None, Tensor]:
    """Draw any negatives. Returns the `rows`, `bias` and `masked` of `Targets`."""
    item, is_padded = target, batch.fillers > 0
    if config.repeat_head:
        row, item = np.append(row, batch.node_session), np.append(item, batch.node_item)
    rows = np.append(batch.node_item, target)
    if not config.negatives:
        full = sampler.full_bias()
        return (
            tensor(rows),
            None if full is None else tensor(full),
            tensor(row * sampler.items + item),
        )

    negatives, bias = sampler.draw(draws.shared, config.negatives, padded=is_padded)
    found, column = find(item, negatives)
    masked = row[found] * len(negatives) + column
    if is_padded:  # Pad with the matrix's last entry, which is a filler's.
        last = batch.sessions * len(negatives) - 1
        masked = np.append(masked, np.full(len(item) - len(masked), last))
    return tensor(np.append(rows, negatives)), tensor(bias), tensor(masked)
