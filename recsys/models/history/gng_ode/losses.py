"""The two losses: a softmax over a visit's candidates, and one over all items for new targets."""

import torch
import torch.nn.functional as F
from torch import Tensor

from recsys.models.history.gng_ode.inputs import Inputs, Labels, Training
from recsys.models.ops import segment_logsumexp

NEVER = -1e4
"""A logit of about zero probability. Unlike -inf, it keeps gradients finite."""


def cosines(queries: Tensor, example: Tensor, items: Tensor) -> Tensor:
    """Multiply each item's unit vector with its example's query, to `[items, 1]`."""
    return (queries.index_select(0, example) * items).sum(dim=1, keepdim=True)


def log_total(inputs: Inputs, own: Tensor, voted: Tensor) -> Tensor:
    """Each example's log-normaliser: its candidates' logits, and 0 for "another item"."""
    example = torch.cat([inputs.own.example, inputs.voted.example])
    zeros = own.new_zeros(len(inputs.requests.day), 1)
    return segment_logsumexp(torch.cat([own, voted])[:, None], example, zeros).squeeze(1)


def choice_loss(inputs: Inputs, training: Training, own: Tensor, voted: Tensor) -> Tensor:
    """The targets' cross-entropy among the sampled candidates and "another item"."""
    own, voted = own + training.own.correction, voted + training.voted.correction
    drawn = own.where(training.own.is_drawn, NEVER), voted.where(training.voted.is_drawn, NEVER)
    total = log_total(inputs, *drawn)

    def of_targets(logits: Tensor, example: Tensor, labels: Labels) -> Tensor:
        margin = total.index_select(0, example) - logits
        # A target that wasn't drawn is not yet part of its total.
        return (margin.where(labels.is_drawn, F.softplus(margin)) * labels.weight).sum()

    return (
        of_targets(own, inputs.own.example, training.own)
        + of_targets(voted, inputs.voted.example, training.voted)
        + (total * training.other).sum()
    )


def softmax_loss(
    inputs: Inputs, training: Training, queries: Tensor, vectors: Tensor, trend: Tensor
) -> Tensor:
    """The new targets' cross-entropy against the negatives. `trend` weighs the items' features."""
    new, negatives = training.new, training.negatives
    assert negatives is not None
    by_stage = (negatives.trend @ trend).T + negatives.correction
    logits = by_stage.index_select(0, inputs.requests.stage)
    logits.addmm_(queries, vectors.index_select(0, negatives.vector).T)
    others = logits.logsumexp(dim=1).index_select(0, new.example)
    targets = cosines(queries, new.example, vectors.index_select(0, new.vector)).squeeze(1)
    return (F.softplus(others - targets - new.trend @ trend) * new.weight).sum()
