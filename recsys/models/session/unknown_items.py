"""Support for recommending a session's own items that are outside the model's vocabulary."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from recsys.data.arrays import Ints
from recsys.data.batch import SessionBatch
from recsys.data.prefixes import score_columns
from recsys.models.tensors import SavedNumber, tensor

_BLANK = 1e-15
"""Scales an embedding to nothing, but not to 0: an encoder may divide by its length."""


class RepeatsUnknown(SavedNumber):
    """A saved flag: whether the model recommends a session's unknown items again."""

    def __init__(self) -> None:
        super().__init__(1)

    def __bool__(self) -> bool:
        return bool(self.value)


class UnknownNodes(NamedTuple):
    """Which of a batch's nodes are unknown items, and where their scores go."""

    column: Tensor  # [nodes], of the scores
    scale: Tensor  # [nodes, 1], of the embeddings: 1 for a known item
    extra_columns: int

    @classmethod
    def of(cls, batch: SessionBatch, clicked: Ints, items: int) -> "UnknownNodes":
        """Find them from each click's item. Unknown ones are numbered from `items` on."""
        item = clicked[batch.node_latest]
        column = score_columns(item, batch.node_recency(), items)
        scale = np.where(item < items, 1, _BLANK)[:, None]
        return cls(tensor(column), tensor(scale), int(batch.lengths.max()))
