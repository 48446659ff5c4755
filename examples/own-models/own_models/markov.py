"""What came next after the last click. It only counts, and its table suits a small catalogue."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from recsys.plugins import Config, Examples, Model, TrainData, without_ties


class Markov(Model):
    def __init__(self, config: Config, items: int) -> None:
        super().__init__(config, items)
        self.counts = nn.Buffer(torch.zeros(items, items))  # A buffer is saved with the run.

    def fit(self, data: TrainData) -> None:
        for sessions in data.sessions():
            _, click = sessions.targets()
            np.add.at(self.counts.numpy(), (sessions.items[click - 1], sessions.items[click]), 1)

    def collate(self, examples: Examples, draws: Any = None) -> Tensor:
        return torch.from_numpy(examples.items[examples.stop - 1])

    def score(self, inputs: Tensor) -> Tensor:
        return without_ties(self.counts[inputs])
