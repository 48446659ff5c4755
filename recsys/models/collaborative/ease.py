"""EASE (Steck, WWW 2019): a ridge regression of each item on all others, in closed form."""

from typing import Any, ClassVar

import torch
from pydantic import Field
from torch import Tensor, nn

from recsys.core.config import Config
from recsys.core.errors import InputError
from recsys.data.arrays import Ints
from recsys.data.draws import Draws
from recsys.data.histories import Histories
from recsys.data.neighbours import cooccurrences
from recsys.data.train_data import TrainData
from recsys.models.base import Footprint, Load
from recsys.models.collaborative.item_weights import ItemWeights
from recsys.models.sparse import Csr
from recsys.models.tensors import tensor

_COPIES = 3  # of the matrix, while it is inverted


class EaseConfig(Config):
    penalty: float = Field(250.0, ge=1)
    """The weight of the ridge (L2) penalty."""


class Ease(ItemWeights):
    config_type = EaseConfig
    space: ClassVar[dict[str, Any]] = {"model.penalty": [10, 25, 50, 100, 250, 500, 1000]}

    def __init__(self, config: EaseConfig, items: int, users: int) -> None:
        super().__init__(config, items, users)
        self.weights = nn.Buffer(torch.empty(0, 0))

    @classmethod
    def footprint(cls, config: EaseConfig, load: Load) -> Footprint:
        return Footprint(host=4 * _COPIES * (load.items - load.cold) ** 2, advice="Use item-knn")

    def shapes(self, items: int) -> dict[str, tuple[int, int]]:
        return {"weights": (items, items)}

    def count(self, data: TrainData) -> None:
        assert data.histories is not None
        matrix = self.weights
        for first, block in cooccurrences(data.histories, len(matrix)):
            matrix[first : first + block.shape[0]] = tensor(block.toarray())
        matrix.diagonal().add_(self.config.penalty)
        try:
            inverse = torch.cholesky_inverse(torch.linalg.cholesky(matrix))
        except torch.linalg.LinAlgError:  # type: ignore[attr-defined]
            raise InputError("Some items are too alike for ease. Raise model.penalty.") from None
        torch.div(inverse, -inverse.diagonal(), out=matrix).fill_diagonal_(0)

    def collate(self, examples: Histories, draws: Draws | None = None) -> Csr:
        examples = self._narrowed(examples)
        ones = torch.ones(len(examples.items))
        return Csr(tensor(examples.offsets[:-1]), tensor(examples.items), ones)

    def score(self, inputs: Csr) -> Tensor:
        return self._widened(inputs.times(self.weights))

    def weights_for(self, item: int, owned: Ints) -> Tensor:
        return self.weights[owned, item]
