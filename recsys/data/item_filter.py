"""Which items may be recommended. It applies before the top k, so that lists stay full."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recsys.data.arrays import Bools
from recsys.data.ids.values import plain


class ItemFilter(NamedTuple):
    barred: Bools | None = None  # [items], if `only` or `exclude` was given
    exclude_seen: bool = False
    unknown_only: frozenset[str] | None = None  # the ids of `only` that the model doesn't know
    unknown_excluded: frozenset[str] = frozenset()  # likewise, of `exclude`

    def bars_unknown(self, ids: Sequence[str]) -> Bools:
        """For each id that the model doesn't know, whether it is excluded or absent from `only`."""
        only, excluded = self.unknown_only, self.unknown_excluded
        barred = [id_ in excluded or not (only is None or id_ in only) for id_ in map(plain, ids)]
        return np.array(barred, dtype=bool)


NO_FILTER = ItemFilter()
