"""How many training sessions have each item, as an input of the repeat head."""

from typing import Self

import numpy as np
import torch
from torch import Tensor, nn

from recsys.data.arrays import UNKNOWN, Ints, pack, ranges
from recsys.data.train_data import TrainData


class Popularity(nn.Module):
    """Each item's session count. With few targets, the item vectors can't learn popularity."""

    def __init__(self, items: int) -> None:
        super().__init__()
        self.sessions: Tensor = nn.Buffer(torch.zeros(items))

    def forward(self, items: Tensor, *, in_training_split: bool) -> Tensor:
        """Return log(1 + count), `[items, 1]`. In training, the current session is left out."""
        others = self.sessions.index_select(0, items) - int(in_training_split)
        return others.relu_().log1p_()[:, None]

    def fit(self, data: TrainData) -> None:
        for part in data.sessions():
            session, click = ranges(part.offsets[:-1], part.offsets[1:])
            items = np.unique(pack(session, part.items[click])) % 2**32
            np.add.at(self.sessions.numpy(), items, 1)

    def inherit(self, parent: Self, source: Ints) -> None:
        self.sessions[source != UNKNOWN] += parent.sessions[source[source != UNKNOWN]]

    def add_items(self, count: int) -> None:
        self.sessions = nn.functional.pad(self.sessions, (0, count))
