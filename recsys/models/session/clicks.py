"""A batch's clicks on the device, for models that read a session in order."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from recsys.data.arrays import Ints, inverse, pack, ranges, stable_order
from recsys.data.batch import SessionBatch
from recsys.models.ops import in_fp32, is_eager_cpu
from recsys.models.session.gru_gates import gru_cell
from recsys.models.tensors import tensor


class Clicks(NamedTuple):
    node: Tensor  # [clicks]
    session: Tensor  # [clicks]
    position: Tensor  # [clicks], counted from the first click that the model reads
    back: Tensor  # [clicks], counted back from the session's last click
    last: Tensor  # [sessions]
    latest: Tensor  # [nodes], each node's latest click
    lengths: Tensor  # [sessions, 1]

    @classmethod
    def of(cls, batch: SessionBatch) -> "Clicks":
        session, last = batch.click_session, batch.last_click
        click, latest = np.arange(len(session)), batch.node_latest
        position, back = click - batch.offsets[session], last[session] - click
        lengths = batch.lengths[:, None].astype(np.float64)
        return cls(*map(tensor, (batch.click_node, session, position, back, last, latest, lengths)))

    def total(self, values: Tensor) -> Tensor:
        """Sum `[clicks, dim]` over each session, to `[sessions, dim]`."""
        return values.new_zeros(len(self.last), values.shape[1]).index_add_(0, self.session, values)

    def mean(self, values: Tensor) -> Tensor:
        return self.total(values) / self.lengths


class Sequences(NamedTuple):
    """The order that packs ragged sequences for a recurrent network, step by step."""

    order: Tensor  # [elements]
    undo: Tensor  # [elements]
    sizes: list[int]  # the sequences that reach each step; they stay on the host

    @classmethod
    def of(cls, lengths: Ints) -> "Sequences":
        owner, step = ranges(0 * lengths, lengths)
        rank = inverse(stable_order(lengths.max() - lengths))  # The longest comes first.
        order = np.argsort(pack(step, rank[owner]))
        return cls(tensor(order), tensor(inverse(order)), np.bincount(step).tolist())

    def run(self, gru: nn.GRU, inputs: Tensor) -> Tensor:
        """Return each element's GRU state. It runs in fp32: cuDNN would autocast to fp16."""
        ordered = inputs.float().index_select(0, self.order)
        with in_fp32(inputs):
            if is_eager_cpu(inputs) and torch.is_grad_enabled():
                states = self._step_by_step(gru, ordered)
            else:
                states = gru(PackedSequence(ordered, torch.tensor(self.sizes)))[0].data
        return states.index_select(0, self.undo)

    def _step_by_step(self, gru: nn.GRU, ordered: Tensor) -> Tensor:
        """Run the GRU step by step: on a CPU, torch's backward is quadratic in the length."""
        no_bias = ordered.new_zeros(3 * gru.hidden_size)
        w_x, w_h, b_x, b_h = [*gru.parameters(), no_bias, no_bias][:4]
        states = [ordered.new_zeros(self.sizes[0], gru.hidden_size)]
        for step in ordered.split(self.sizes):
            states.append(gru_cell(step, states[-1][: len(step)], w_x, w_h, b_x, b_h))
        return torch.cat(states[1:])
