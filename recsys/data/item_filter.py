"""Which items may be recommended. It applies before the top k, so that lists stay full."""

from collections.abc import Callable, Sequence
from operator import and_, or_
from typing import Any, NamedTuple, Self

import numpy as np

from recsys.data.arrays import Bools
from recsys.data.ids.values import plain


class ItemFilter(NamedTuple):
    barred: Bools | None = None  # [items], True if excluded; None if no item is
    exclude_seen: bool = False
    unknown_only: frozenset[str] | None = None  # the ids of `only` that the model doesn't know
    unknown_excluded: frozenset[str] = frozenset()  # likewise, of `exclude`

    def together_with(self, other: Self) -> Self:
        """Combine two filters into one that excludes what either does."""
        return type(self)(
            _combined(self.barred, other.barred, or_),
            self.exclude_seen or other.exclude_seen,
            _combined(self.unknown_only, other.unknown_only, and_),
            _union(self.unknown_excluded, other.unknown_excluded),
        )

    def bars_unknown(self, ids: Sequence[str]) -> Bools:
        """For each id that the model doesn't know, whether it is excluded or absent from `only`."""
        only, excluded = self.unknown_only, self.unknown_excluded
        barred = [id_ in excluded or not (only is None or id_ in only) for id_ in map(plain, ids)]
        return np.array(barred, dtype=bool)


NO_FILTER = ItemFilter()


def _union(one: frozenset[str], other: frozenset[str]) -> frozenset[str]:
    return one | other if one and other else one or other  # avoids copying a large set


def _combined(one: Any, other: Any, combine: Callable[[Any, Any], Any]) -> Any:
    if one is None or other is None:
        return other if one is None else one
    return combine(one, other)
