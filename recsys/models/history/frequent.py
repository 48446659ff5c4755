"""The baseline that recommends a user's own items, the most frequent first."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from recsys.core.config import Config
from recsys.data.arrays import (
    Ints,
    changes,
    inverse,
    pack,
    positions_in_rows,
    ranges,
    stable_order,
)
from recsys.data.draws import Draws
from recsys.data.statistics import Statistics
from recsys.data.train_data import TrainData
from recsys.data.visits import VisitExamples
from recsys.models.base import Model, Reason
from recsys.models.history.columns import score_columns
from recsys.models.tensors import SavedArray, tensor


class Inputs(NamedTuple):
    examples: int
    width: int  # of the scores
    trend: Tensor  # [items]
    example: Tensor  # [own items]
    column: Tensor  # [own items]
    score: Tensor  # [own items]


class Frequent(Model):
    """Ranks a user's own items by number of visits, then by recency, then by trending score.

    They score 2, 3, 4 and so on, from the worst up. All other items follow by trending score, with
    scores up to 1. No two items tie.
    """

    def __init__(self, config: Config, items: int) -> None:
        super().__init__(config, items)
        self.trend = SavedArray(np.zeros(items, np.float32))

    def fit(self, data: TrainData) -> None:
        order = np.lexsort((-np.arange(self.items), Statistics(data).trending()))
        self.trend.values = ((inverse(order) + 1) / self.items).astype(np.float32)

    def repeats_unknown_items(self) -> bool:
        return True

    def collate(self, examples: VisitExamples, draws: Draws | None = None) -> Inputs:
        examples = examples.compact()
        example, latest, visits = _own_items(examples)
        column, width = score_columns(examples, example, examples.items[latest], self.items)
        trend = np.where(column < self.items, self.trend.values.take(column, mode="clip"), -column)
        order = np.lexsort((trend, examples.begins.cumsum()[latest], visits, example))
        own = example[order], column[order], 2.0 + positions_in_rows(example[order])
        return Inputs(len(examples), width, *map(tensor, (self.trend.values, *own)))

    def score(self, inputs: Inputs) -> Tensor:
        others = F.pad(inputs.trend, (0, inputs.width - self.items), value=-torch.inf)
        own = inputs.example, inputs.column
        return others.repeat(inputs.examples, 1).index_put_(own, inputs.score)

    def reasons(self, examples: VisitExamples, row: Ints, column: Ints) -> list[Reason]:
        is_own = self.score(self.collate(examples))[row, column] > 1
        return [Reason("repeat" if own else "trending") for own in is_own]


def _own_items(examples: VisitExamples) -> tuple[Ints, Ints, Ints]:
    """List each history's distinct items: the example, the item's latest row, and its visits."""
    is_first_row = np.zeros(len(examples.items), bool)
    is_first_row[examples.start] = True
    rows = stable_order(examples.items)  # A user's rows of one item then lie side by side.
    begins = changes(examples.items[rows]) | changes(is_first_row.cumsum()[rows])
    keys = pack(begins.cumsum(), rows)
    runs = np.flatnonzero(begins)
    runs = runs[np.argsort(rows[runs])]
    bounds = (rows[runs].searchsorted(each) for each in (examples.start, examples.stop))
    example, index = ranges(*bounds)
    first = runs[index]
    after = keys.searchsorted(keys[first] - rows[first] + examples.stop[example])
    return example, rows[after - 1], after - first
