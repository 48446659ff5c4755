"""Dense causal self-attention for histories, which have too many row pairs for the sparse form."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recsys.data.arrays import Floats, Ints
from recsys.data.batch import SessionBatch
from recsys.models.session.clicks import Clicks
from recsys.models.session.layers import AttentionBlock, Pairs
from recsys.models.tensors import tensor

_HOUR = 3600
_DOUBLINGS = 8  # the upper half of the steps covers this many doublings of an interval


class Grid(NamedTuple):
    """A batch's clicks as a matrix, with a row for each session that is padded at its end."""

    clicks: Clicks
    cell: Tensor  # [clicks], into the flattened matrix
    width: int
    last_block: Pairs
    intervals: Tensor | None = None  # [sessions, width, width], from each key to each query
    ages: Tensor | None = None  # [clicks], the intervals until the request

    @classmethod
    def of(cls, batch: SessionBatch, steps: int | None = None) -> "Grid":
        """With a number of `steps` for them, it also has the intervals."""
        clicks, width = Clicks.of(batch), int(batch.lengths.max())
        cell = clicks.session * width + clicks.position
        last = Pairs(clicks.last, clicks.session, torch.arange(len(cell)))
        if steps is None:
            return cls(clicks, cell, width, last)
        elapsed = np.zeros((batch.sessions, width))
        elapsed.flat[cell.numpy()] = batch.click_elapsed
        asked = batch.click_elapsed[batch.last_click] + batch.wait
        ages = asked[batch.click_session] - batch.click_elapsed
        seconds = elapsed[:, :, None] - elapsed[:, None, :], ages
        return cls(clicks, cell, width, last, *(tensor(interval_steps(s, steps)) for s in seconds))

    def padded(self, values: Tensor) -> Tensor:
        """Lay `[clicks, dim]` out as `[sessions, width, dim]`."""
        cells = values.new_zeros(len(self.clicks.last) * self.width, values.shape[1])
        return cells.index_copy(0, self.cell, values).view(-1, self.width, values.shape[1])

    def attend(
        self,
        block: AttentionBlock,
        states: Tensor,
        positions: Tensor | float = 0,
        intervals: Tensor | None = None,
    ) -> Tensor:
        """Run a block at every click, by matrix products.

        `positions`, `[clicks, 2 dim]`, and `intervals`, `[steps + 1, 2 dim]`, add to the keys and
        the values.
        """
        normal, dim = block.before(states), states.shape[1]
        queries = self.padded(block.query(normal))
        keys, values = self.padded(block.key_value(states) + positions).chunk(2, dim=2)
        logits = queries @ keys.mT
        if intervals is not None and self.intervals is not None:
            logits = logits + (queries @ intervals[:, :dim].T).gather(2, self.intervals)
        later = logits.new_full((self.width, self.width), -torch.inf).triu(1)
        weights = block.attention.dropout((logits / dim**0.5 + later).softmax(dim=2))
        read = weights @ values
        if intervals is not None and self.intervals is not None:
            by_step = weights.new_zeros(*weights.shape[:2], len(intervals))
            read = read + by_step.scatter_add(2, self.intervals, weights) @ intervals[:, dim:]
        return block.mix(normal, read.flatten(0, 1).index_select(0, self.cell))


def interval_steps(seconds: Floats, steps: int) -> Ints:
    """Number intervals from 0 to `steps`: by the nearest hour, and longer ones by logarithm."""
    hours, half = seconds.clip(0) / _HOUR, steps / 2
    coarse = half * (1 + np.log2(np.maximum(hours / half, 1)) / _DOUBLINGS)
    return np.where(hours < half, hours, coarse).round().clip(max=steps).astype(np.int64)
