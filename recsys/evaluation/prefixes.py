"""Score prefixes that may hold unknown items, for evaluation and for recommending alike."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from recsys.data.examples import Examples
from recsys.data.prefixes import PartlyKnown, known_clicks


def examples_for_model(whole: Examples, items: int) -> Examples:
    """What a model with a vocabulary of `items` collates for these whole prefixes."""
    known = known_clicks(whole, items)
    if np.array_equal(known.stop - known.start, whole.stop - whole.start):
        return known
    return PartlyKnown.of(known, whole)


def score_prefixes(score: Callable[[Examples], Tensor], whole: Examples, items: int) -> Tensor:
    """`[examples, items]`, followed by the `score_columns` of any unknown items that are offered.

    A model that adds no columns reads known clicks only, and offers nothing where there are none.
    """
    scores = score(examples := examples_for_model(whole, items))
    if isinstance(examples, PartlyKnown) and scores.shape[1] == items:
        scores[torch.from_numpy(np.flatnonzero(~examples.has_known))] = -torch.inf
    return scores
