"""What a step's losses compare against: the targets, the negatives, and what to leave out."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from recsys.data.batch import SessionBatch
from recsys.data.draws import Draws
from recsys.data.examples import Examples
from recsys.models.base import tensor
from recsys.models.negative_sampling import NegativeSampler, find
from recsys.models.session.config import NeuralConfig


class Targets(NamedTuple):
    """A step's targets. The softmax's candidates are the negatives, or else the catalogue."""

    rows: Tensor  # items to look up: the nodes', each session's target, the negatives
    bias: Tensor | None  # [negatives], the correction for sampling
    masked: Tensor  # into the flattened [sessions, candidates]; includes each session's target
    outcome: Tensor  # [sessions], the node that the next click repeats, else nodes + the session
    weight: Tensor | None  # [sessions], in a padded batch

    @classmethod
    def of(
        cls,
        examples: Examples,
        batch: SessionBatch,
        draws: Draws,
        sampler: NegativeSampler,
        config: NeuralConfig,
    ) -> "Targets":
        target, is_padded = examples.target, batch.fillers > 0
        sessions, node_session = np.arange(batch.sessions), batch.node_session
        real = batch.sessions - batch.fillers
        weight = tensor((sessions < real) / real) if is_padded else None

        outcome = batch.nodes + sessions
        repeated = np.flatnonzero(batch.node_item == target[node_session])
        outcome[node_session[repeated]] = repeated

        row, item = sessions, target
        if config.repeat_head:
            row, item = np.append(row, node_session), np.append(item, batch.node_item)
        rows = np.append(batch.node_item, target)
        if not config.negatives:
            masked = row * sampler.items + item
            return cls(tensor(rows), None, tensor(masked), tensor(outcome), weight)

        negatives, bias = sampler.draw(draws.shared, config.negatives, padded=is_padded)
        found, column = find(item, negatives)
        masked = row[found] * len(negatives) + column
        if is_padded:  # Pad with the matrix's last entry, which is a filler's.
            last = batch.sessions * len(negatives) - 1
            masked = np.append(masked, np.full(len(item) - len(masked), last))
        rows = np.append(rows, negatives)
        return cls(tensor(rows), tensor(bias), tensor(masked), tensor(outcome), weight)

    def mean(self, losses: Tensor) -> Tensor:
        """Average over the sessions that are not fillers."""
        return losses.mean() if self.weight is None else (losses * self.weight).sum()
