"""Reweight a session's neighbour votes by each item's softmax score, trend and count.

The exponents are constants, fitted on the validation sessions of four logs. Training can't learn
them: the softmax has seen its targets, and today's trends don't hold for earlier sessions.
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recsys.data.statistics import Statistics
from recsys.data.train_data import TrainData
from recsys.models.base import Votes
from recsys.models.row_shard import current_shard
from recsys.models.tensors import tensor

SOFTENING = 0.85
"""A factor on the softmax's logits in scoring, since it is overconfident on new sessions."""

_SOFTMAX_POWER = 0.39
_RISE_POWER = 0.9
_COUNT_POWER = -0.45  # The votes and the softmax each favour popular items already.
_LARGEST_EXPONENT = 30

Logits = Callable[[Tensor, Tensor], Tensor]
"""Gives the softmax's logits for pairs of a session and a column of the scores."""


class VoteWeights(nn.Module):
    """Multiplies a vote by powers of its item's softmax probability, rise and total count."""

    def __init__(self, items: int) -> None:
        super().__init__()
        self._shard = current_shard()
        self.log_weights: Tensor = nn.Buffer(torch.zeros(self._shard.length(items)))

    def forward(self, votes: Votes, logits: Logits, sessions: int) -> Votes:
        """Return the reweighted votes for the shard's items. Each session's total is preserved."""
        before = votes.probability.new_zeros(sessions)
        before.index_add_(0, votes.session, votes.probability)
        column, *fields = self._shard.select(votes.item, *votes)
        own = Votes(*fields)
        exponent = _SOFTMAX_POWER * logits(own.session, column) + self.log_weights[column]
        weighed = own.probability * exponent.clamp(-_LARGEST_EXPONENT, _LARGEST_EXPONENT).exp()
        after = self._shard.sum(torch.zeros_like(before).index_add_(0, own.session, weighed))
        shares = weighed / after.clamp(min=torch.finfo(after.dtype).tiny)[own.session]
        return own._replace(probability=shares * before[own.session])

    def fit(self, data: TrainData) -> None:
        """Initialise the weights from the items' `rises`. `counts_grew` adds the count's term."""
        rows, rises = self._shard.select(*map(tensor, Statistics(data).rises()))
        self.log_weights.zero_()[rows] = _RISE_POWER * rises

    def counts_grew(self, rows: slice, factors: Tensor) -> None:
        self.log_weights[rows] += _COUNT_POWER * factors.log()

    def add_items(self, count: int) -> None:
        self.log_weights = F.pad(self.log_weights, (0, count))
