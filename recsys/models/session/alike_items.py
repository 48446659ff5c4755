"""The items whose features are most like each item's, as pseudo-counts for its votes."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recsys.data.arrays import positions_in_rows
from recsys.data.catalogue.alike import Alike, most_alike
from recsys.data.catalogue.features import Features
from recsys.data.statistics import Statistics
from recsys.data.train_data import TrainData
from recsys.models.tensors import tensor

_KEPT = 16  # for each item
_PACE = 4  # Scaling `log_weight` by this scales its learning rate under Adam.


class AlikeItems(nn.Module):
    """Each item's most similar items. A pseudo-count is a learned weight times cosine squared."""

    def __init__(self, items: int) -> None:
        super().__init__()
        self.items: Tensor = nn.Buffer(torch.zeros(items, _KEPT, dtype=torch.int32))
        self.cosines: Tensor = nn.Buffer(torch.zeros(items, _KEPT))
        self.log_weight = nn.Parameter(torch.zeros(()))

    def forward(self, items: Tensor) -> tuple[Tensor, Tensor]:
        """The alike items of each of `items`, and their pseudo-counts."""
        counts = self.cosines.index_select(0, items).square() * (_PACE * self.log_weight).exp()
        return self.items.index_select(0, items), counts

    def fit(self, data: TrainData) -> None:
        self._store(Statistics(data).alike(_KEPT))

    def add_items(self, features: Features) -> None:
        """Add the new items at the end of `features`, and update older items' neighbours."""
        first = len(self.items)
        more = 0, 0, 0, len(features) - first
        self.items, self.cosines = F.pad(self.items, more), F.pad(self.cosines, more)
        found = most_alike(features, _KEPT, first)
        turned = found.take(np.flatnonzero(found.other < first)).turned()
        rows = np.unique(turned.item)
        others, cosines = (
            each[rows].flatten().cpu().numpy() for each in (self.items, self.cosines)
        )
        kept = Alike(rows.repeat(_KEPT), others, cosines)
        self._store(Alike.join([kept, turned, found]).best(_KEPT))

    def _store(self, pairs: Alike) -> None:
        cells = tensor(pairs.item), tensor(positions_in_rows(pairs.item))
        self.items[cells] = tensor(pairs.other).to(self.items)
        self.cosines[cells] = tensor(pairs.cosine).to(self.cosines)
