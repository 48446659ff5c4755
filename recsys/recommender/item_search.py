"""Find items by a part of their id or title."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.arrays import Floats
from recsys.data.catalogue.cells import as_mask, folded
from recsys.recommender.assortment import Assortment

_WORDS = 8  # most words of a query that are used; each scans all items


class ItemSearch:
    """Searches a model's items, in stock or not: either may be in a request."""

    def __init__(self, assortment: Assortment, trending: Floats) -> None:
        self._ids = assortment.items.ids.take(np.argsort(-trending, kind="stable"))
        self._folded_ids = folded(self._ids.cast(pa.string()))
        titles = folded(assortment.titles(self._ids).fill_null(""))
        self._texts = pc.binary_join_element_wise(self._folded_ids, titles, " ")

    def find(self, text: str, k: int) -> pa.Array:
        """Return up to k ids that match every word: an exact id first, then by trending score."""
        wanted = folded(pa.array([text.strip().encode(errors="replace").decode()]))[0]
        matches = np.ones(len(self._ids), bool)
        for word in wanted.as_py().split()[:_WORDS]:
            matches &= as_mask(pc.match_substring(self._texts, word))
        is_equal = as_mask(pc.equal(self._folded_ids, wanted))
        found = np.append(np.flatnonzero(is_equal), np.flatnonzero(matches & ~is_equal))
        return self._ids.take(found[:k])
