"""What the clicks' times say of each node, as an input to the ODE."""

import numpy as np
from torch import Tensor

from recsys.data.batch import SessionBatch
from recsys.models.base import tensor

_SCALES = np.array([1, 2, 4, 8], np.float32)  # in doublings of a quarter of the median gap
FEATURES = 3 * len(_SCALES)


def timing(batch: SessionBatch, median_gap: float) -> Tensor:
    """`[nodes, FEATURES]`: the age of a node's latest click, and the gaps after and before it.

    The gap after a click is its dwell time. The session's last click has none yet.
    """
    last = batch.last_click[batch.node_session]
    latest = last - batch.node_recency()
    age = batch.click_elapsed[last] - batch.click_elapsed[latest]
    dwell = np.append(batch.click_gap, 0)[latest + 1]  # A session's first click has the gap 0.
    seconds = np.stack([age, dwell, batch.click_gap[latest]], axis=1)
    doublings = np.log2(1 + 4 * seconds / median_gap).astype(np.float32)
    return tensor(np.tanh(doublings[:, :, None] / _SCALES).reshape(-1, FEATURES))
