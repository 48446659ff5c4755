"""The trending-items fallback, for visitors of whom the model knows nothing."""

from collections.abc import Sized

import numpy as np
import torch
from torch import Tensor

from recsys.data.arrays import Floats, pack, positions_in_rows
from recsys.evaluation.ranker import Ranker, TopK

_BATCH = 64


def trending_ranker(scores: Floats) -> Ranker:
    """Make a ranker that gives every query these scores, under its own filters and bars."""
    row = torch.tensor(scores, dtype=torch.float32)

    def score(examples: Sized) -> Tensor:
        return row.repeat(len(examples), 1)

    return Ranker(score, len(row), _BATCH, needs_known=False)


def with_repeats(trending: TopK, repeats: TopK, k: int) -> TopK:
    """Merge a visitor's own out-of-vocabulary items into the trending list, at the model's ranks.

    Each takes the score of the trending item after it, or 0, so that scores stay in order.
    """
    before = repeats.rank - positions_in_rows(repeats.row)  # the rank of that trending item
    keys, wanted = pack(trending.row, trending.rank), pack(repeats.row, before)
    position = keys.searchsorted(wanted)
    is_followed = np.append(keys, -1)[position] == wanted
    scores = np.where(is_followed, np.append(trending.scores, 0)[position], 0)
    inserted = repeats._replace(scores=scores)
    both = TopK(*(np.insert(a, position, b) for a, b in zip(trending, inserted, strict=True)))
    both = both._replace(rank=positions_in_rows(both.row) + 1)
    return both.entries(both.rank <= k)
