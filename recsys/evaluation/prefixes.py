"""Score prefixes that may hold unknown items, for evaluation and for recommending alike."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from recsys.data.examples import Examples
from recsys.data.prefixes import PartlyKnown


def score_prefixes(
    score: Callable[[Examples], Tensor], prefixes: PartlyKnown, items: int
) -> Tensor:
    """`[examples, items]`, followed by the `score_columns` of any unknown items that are offered.

    A model that adds no columns reads known clicks only, and offers nothing where there are none.
    """
    scores = score(examples := prefixes.for_model())
    if isinstance(examples, PartlyKnown) and scores.shape[1] == items:
        scores[torch.from_numpy(np.flatnonzero(~examples.has_known))] = -torch.inf
    return scores
