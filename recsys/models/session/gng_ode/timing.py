"""Time features of each node, as an input to the ODE."""

import numpy as np
import torch
from torch import Tensor, nn

from recsys.data.batch import SessionBatch
from recsys.models.tensors import tensor

_SCALES = (1.0, 2.0, 4.0, 8.0)  # in doublings of a quarter of the median gap


def timing(batch: SessionBatch, median_gap: float) -> Tensor:
    """The age of each node's latest click and the gaps after and before it: `[3, nodes]`, log2.

    The gap after a click is its dwell time. The session's last click has none yet.
    """
    latest = batch.node_latest
    age = batch.click_elapsed[batch.last_click][batch.node_session] - batch.click_elapsed[latest]
    dwell = np.append(batch.click_gap[1:], 0)[latest]  # A session's first click has the gap 0.
    seconds = np.stack([age, dwell, batch.click_gap[latest]], dtype=np.float32)
    return tensor(np.log2(1 + seconds * np.float32(4 / median_gap)))


class TimingLayer(nn.Linear):
    """Projects the `timing` features to `[nodes, dim]`, after a tanh at several scales."""

    def __init__(self, dim: int) -> None:
        super().__init__(3 * len(_SCALES), dim, bias=False)
        self.scales = nn.Buffer(torch.tensor(_SCALES)[:, None], persistent=False)

    def forward(self, input: Tensor) -> Tensor:
        return super().forward((input[:, None] / self.scales).tanh_().flatten(0, 1).T)
