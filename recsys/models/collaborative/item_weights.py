"""The base class of models that score an item by adding a weight from each of the user's items."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from recsys.data.arrays import UNKNOWN, Ints, check_numbers
from recsys.data.histories import Histories
from recsys.data.statistics import Statistics
from recsys.data.train_data import TrainData
from recsys.models.base import Model, Reason
from recsys.models.tensors import tensor


class ItemWeights(Model):
    """An item-item model over only the clicked items. It never recommends any other.

    A subclass indexes items by their position in `clicked`. Its buffers start empty.
    """

    clicked: Tensor | None  # in order; None if that is every item

    def __init__(self, config: Any, items: int, users: int) -> None:
        super().__init__(config, items)
        self.register_buffer("clicked", None)

    def shapes(self, items: int) -> Mapping[str, tuple[int, int]]:
        """The shape of each of the subclass's buffers, for this many clicked items."""
        raise NotImplementedError

    def count(self, data: TrainData) -> None:
        """Fill the buffers, from data that has only the clicked items."""
        raise NotImplementedError

    def weights_for(self, item: int, owned: Ints) -> Tensor:
        """What each of the `owned` items adds to the score of `item`."""
        raise NotImplementedError

    def fit(self, data: TrainData) -> None:
        assert data.histories is not None
        if (cold := Statistics(data).cold()).any():
            self.clicked = tensor(np.flatnonzero(~cold))
            data = TrainData(data.item_counts[~cold], histories=self._narrowed(data.histories))
        self._allocate(len(data.item_counts))
        self.count(data)

    def reasons(self, examples: Histories, row: Ints, column: Ints) -> list[Reason]:
        examples, reasons, clicked = self._narrowed(examples), [], self._clicked()
        for user, item in zip(row, clicked.searchsorted(column), strict=True):
            owned = examples.items[examples.offsets[user] : examples.offsets[user + 1]]
            if ((weights := self.weights_for(item, owned)) > 0).any():
                reasons.append(Reason("because", int(clicked[owned[int(weights.argmax())]])))
            else:
                reasons.append(Reason("none"))
        return reasons

    def _clicked(self) -> Ints:
        return np.arange(self.items) if self.clicked is None else self.clicked.cpu().numpy()

    def _narrowed(self, histories: Histories) -> Histories:
        if self.clicked is None:
            return histories
        numbers = np.full(self.items, UNKNOWN)
        numbers[self._clicked()] = np.arange(len(self.clicked))
        return histories.renumbered(numbers)

    def _widened(self, scores: Tensor) -> Tensor:
        if self.clicked is None:
            return scores
        whole = scores.new_full((len(scores), self.items), -torch.inf)
        return whole.index_copy_(1, self.clicked, scores)

    def _allocate(self, items: int) -> None:
        for name, shape in self.shapes(items).items():
            setattr(self, name, self.get_buffer(name).new_empty(shape))

    def _load_from_state_dict(self, state_dict: Any, prefix: str, *args: Any) -> None:
        """Give the buffers their sizes, which depend on the stored `clicked`."""
        if (clicked := state_dict.get(f"{prefix}clicked")) is not None:
            self.clicked = tensor(check_numbers(clicked.cpu().long().numpy(), self.items))
        items = self.items if clicked is None else len(clicked)
        for name, shape in self.shapes(items).items():
            if name in state_dict and (found := tuple(state_dict[name].shape)) != shape:
                raise RuntimeError(f"{name} has the shape {found}, not {shape}.")
        self._allocate(items)
        super()._load_from_state_dict(state_dict, prefix, *args)
