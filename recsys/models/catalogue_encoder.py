"""Encode an item's catalogue features, and add them to its id embedding."""

from typing import Self

import numpy as np
import scipy.sparse as sp
import torch
from pydantic import Field
from torch import Tensor, nn

from recsys.core.config import Config
from recsys.data.arrays import UNKNOWN, Ints
from recsys.data.catalogue.features import GIVEN_WIDTH, Features, FeatureSpace
from recsys.data.catalogue.table import Catalogue
from recsys.data.catalogue.tokens import QUANTILES
from recsys.data.statistics import Statistics
from recsys.data.train_data import TrainData
from recsys.models.tensors import SavedArray

USUAL_FEATURES = 128
"""The value of `model.features` for a dataset with a catalogue."""

_ALIGNED_ROWS = 2**15


class CatalogueConfig(Config):
    """The settings of a model that can read a catalogue."""

    features: int = Field(0, ge=0, le=4096)
    """Width of an item's features. With a catalogue the default is 128, and 0 ignores it."""
    id_dropout: float = Field(0.1, ge=0, lt=1)
    """With features, how often training hides an item's own vector, as a new item has none."""


class CatalogueEncoder(nn.Module):
    """Adds a learned projection of items' features to their id embeddings.

    An item that has features but no training click uses its features alone. The feature space is
    saved with the weights, so that a loaded model can encode new rows.
    """

    def __init__(self, items: int, dim: int, config: CatalogueConfig) -> None:
        super().__init__()
        self._rate = config.id_dropout
        self.projection = nn.Linear(config.features, dim, bias=False)
        self.rows: Tensor = nn.Buffer(torch.zeros(items, config.features, dtype=torch.float16))
        self.has_id: Tensor = nn.Buffer(torch.ones(items, dtype=torch.bool))
        self.has_row: Tensor = nn.Buffer(torch.zeros(items, dtype=torch.bool))

        def saved(dtype: type, *width: int) -> SavedArray:
            return SavedArray(np.zeros((0, *width), dtype), any_length=True)

        self.tokens, self.rarity = saved(np.int64), saved(np.float64)
        self.quantiles = saved(np.float64, QUANTILES)
        self.components = saved(np.float32, GIVEN_WIDTH)
        self.basis, self.given = saved(np.float32, config.features), saved(np.float32)
        self.offsets, self.words, self.weights = saved(np.int64), saved(np.int32), saved(np.float32)

    def forward(self, own: Tensor, items: Tensor | slice) -> Tensor:
        """Add the projected features of `items` to their id embeddings, `own`."""
        tables = self.rows, self.has_id, self.has_row
        rows, has_id, has_row = (each[items] for each in tables)
        if self.training and self._rate:
            has_id = has_id & (torch.rand(has_id.shape, device=own.device) >= self._rate)
        described = self.projection(rows.to(own.dtype)).to(own.dtype)
        return described.addcmul_(own, (has_id | ~has_row)[..., None].to(own.dtype))

    @property
    def features(self) -> Features:
        """The items' features, from which their likeness is computed."""
        arrays = self.weights.values, self.words.values, self.offsets.values
        words = sp.csr_array(arrays, (len(self.rows), len(self.tokens.values)))
        return Features(words, self.given.values.reshape(len(self.rows), -1))

    def fit(self, data: TrainData) -> None:
        if data.resumes:
            return
        space, features = Statistics(data).features()
        for saved, values in zip(self._space, space, strict=True):
            saved.values = values.astype(saved.values.dtype)
        self.basis.values = features.principal_basis(self.rows.shape[1]).astype(np.float32)
        self.rows.copy_(torch.from_numpy(features.dense(self.basis.values)))
        self.has_row.copy_(self.rows.any(dim=1))
        self.has_id.copy_(torch.from_numpy(~Statistics(data).cold()))
        self._keep(features)

    def add_items(self, catalogue: Catalogue) -> None:
        """Append new items that have only features. The columns must be those of `fit`."""
        features = FeatureSpace(*(saved.values for saved in self._space)).encode(catalogue)
        self._keep(self.features.followed_by(features))
        rows = torch.from_numpy(features.dense(self.basis.values)).to(self.rows)
        self.rows = torch.cat([self.rows, rows])
        self.has_row = torch.cat([self.has_row, rows.any(dim=1)])
        self.has_id = torch.cat([self.has_id, self.has_id.new_zeros(len(rows))])

    @torch.no_grad()
    def take_over(self, old: Self, source: Ints) -> None:
        """Carry the projection over from `old`. `source` is each item's index there, or `UNKNOWN`.

        A new catalogue has other principal components, so the projection is refitted by least
        squares to keep the shared items' vectors.
        """
        [shared] = np.nonzero(source != UNKNOWN)
        shared = shared[:: 1 + len(shared) // _ALIGNED_ROWS]
        rows, wanted = self.rows[shared].double(), old.rows[source[shared]].double()
        turn = torch.linalg.lstsq(rows, wanted, rcond=1e-3, driver="gelsd").solution
        self.projection.weight.copy_(old.projection.weight @ turn.T.to(old.projection.weight))

    @property
    def _space(self) -> tuple[SavedArray, ...]:
        return self.tokens, self.rarity, self.quantiles, self.components

    def _keep(self, features: Features) -> None:
        words = features.words
        self.offsets.values, self.given.values = (
            words.indptr.astype(np.int64),
            features.given.ravel(),
        )
        self.words.values, self.weights.values = words.indices.astype(np.int32), words.data
