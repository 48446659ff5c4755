"""A batch's nodes (each session's distinct items) as tensors, for readouts and heads."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

from recsys.data.actions import ACTIONS, MOST_ACTIONS
from recsys.data.arrays import Ints
from recsys.data.batch import SessionBatch
from recsys.models.tensors import tensor

BUCKETS = 32
ACTION_FLAGS = 2 * MOST_ACTIONS


def _buckets(counts: Ints) -> Ints:
    coarse = 8 + (4 * np.log2(np.maximum(counts, 8) / 8)).astype(np.int64)
    return np.minimum(np.minimum(counts, coarse), BUCKETS - 1)


_BUCKET_OF = _buckets(np.arange(512))  # Larger counts are all in the last bucket.


def bucket(counts: Ints) -> Tensor:
    """Each count's bucket. Counts below 8 are exact, and larger ones get four to each doubling."""
    return tensor(_BUCKET_OF.take(counts, mode="clip"))


def _action_flags(batch: SessionBatch) -> Tensor:
    """Mark each kind of event that a node has had and, in the second half, its latest."""
    kind = batch.click_columns.get(ACTIONS, np.zeros_like(batch.click_node))
    flags = np.zeros((batch.nodes, ACTION_FLAGS), bool)
    flags[batch.click_node, kind] = True
    flags[np.arange(batch.nodes), MOST_ACTIONS + kind[batch.node_latest]] = True
    return tensor(flags)


class Nodes(NamedTuple):
    item: Tensor  # [nodes]
    session: Tensor  # [nodes]
    recency: Tensor  # [nodes], bucket of the clicks since the node's latest
    clicks: Tensor  # [nodes], bucket of the node's clicks
    last: Tensor  # [sessions], the node of the last click
    length: Tensor  # [sessions], bucket of the session's clicks
    distinct: Tensor  # [sessions], bucket of the session's nodes
    actions: Tensor | None = None  # [nodes, ACTION_FLAGS], for a model that reads them

    @classmethod
    def of(cls, batch: SessionBatch, *, actions: bool = False) -> "Nodes":
        return cls(
            item=tensor(batch.node_item),
            session=tensor(batch.node_session),
            recency=bucket(batch.node_recency()),
            clicks=bucket(np.bincount(batch.click_node)),
            last=tensor(batch.last_node),
            length=bucket(batch.lengths),
            distinct=bucket(np.bincount(batch.node_session)),
            actions=_action_flags(batch) if actions else None,
        )

    @property
    def sessions(self) -> int:
        return len(self.last)
