"""Cold-start scoring: unclicked items borrow scores from their most similar clicked items."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recsys.data.arrays import Bools, changes, positions_in_rows
from recsys.data.catalogue.alike import Alike
from recsys.models.history.gng_ode.inputs import Inputs
from recsys.models.history.gng_ode.losses import NEVER
from recsys.models.row_shard import RowShard
from recsys.models.tensors import SavedArray, tensor

# These were chosen on validation data.
_LENDERS = 16
_POWER = 5  # A lender's weight is its cosine to this power.
_BORROWED = 0.75  # the borrowed share of a log-probability
_OWN_ITEMS, _FADING = 0.05, 0.8  # mass that a user's own items lend, and its decay per visit


class Borrowing(nn.Module):
    """Blends each cold item's log-probability with that of its similar items ("lenders").

    The cold items' total probability is preserved, so no other item's score changes.
    """

    def __init__(self) -> None:
        super().__init__()
        self.items = SavedArray(np.zeros(0, np.int64), any_length=True)
        self.lenders = SavedArray(np.zeros((0, _LENDERS), np.int32), any_length=True)
        self.weights = SavedArray(np.zeros((0, _LENDERS), np.float32), any_length=True)

    def add(self, alike: Alike, is_clicked: Bools) -> None:
        """Add the unclicked items of `alike.item`, with their clicked neighbours as lenders."""
        pairs = alike.take(np.flatnonzero(~is_clicked[alike.item] & is_clicked[alike.other]))
        pairs = pairs.best(_LENDERS)
        is_first = changes(pairs.item)
        cells = is_first.cumsum() - 1, positions_in_rows(pairs.item)
        lenders, weights = (np.zeros((is_first.sum(), _LENDERS), t) for t in (np.int32, np.float32))
        lenders[cells], weights[cells] = pairs.other, pairs.cosine**_POWER
        weights /= weights.sum(axis=1, keepdims=True)
        added = {self.items: pairs.item[is_first], self.lenders: lenders, self.weights: weights}
        for saved, more in added.items():
            saved.values = np.concatenate([saved.values, more])

    def forward(self, scores: Tensor, inputs: Inputs, shard: RowShard) -> None:
        """Update the `shard`'s log-probabilities in place, except for a user's own items."""
        if not len(self.items.values):
            return
        assert inputs.scoring is not None
        saved = self.items, self.lenders, self.weights
        items, lenders, weights = (tensor(each.values).to(scores.device) for each in saved)
        example, column = inputs.own.example, inputs.scoring.own_column
        recency = _FADING ** inputs.states.elapsed[:, 0]
        totals = recency.new_zeros(len(scores)).index_add_(0, example, recency)
        column, example, recency = shard.select(column, example, recency)
        lent = scores.T.contiguous().exp()
        lent[column, example] += _OWN_ITEMS * recency / totals[example]
        is_held = lenders % shard.count == shard.index
        lenders, weights = lenders // shard.count * is_held, weights * is_held
        borrowed = shard.sum(F.embedding_bag(lenders, lent, mode="sum", per_sample_weights=weights))
        items, borrowed = shard.select(items, borrowed)

        own = scores[example, column]
        scores[example, column] = NEVER
        before = scores.index_select(1, items)
        mixed = torch.lerp(before, (borrowed.T + 1e-30).log(), _BORROWED)
        mixed += shard.logsumexp(before) - shard.logsumexp(mixed)
        scores[:, items] = mixed
        scores[example, column] = own
