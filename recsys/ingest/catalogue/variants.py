"""Merge the rows that share an id, such as those of a product's sizes and colours."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys.data.arrays import Bools, Ints, pack, stable_order
from recsys.data.catalogue.cells import TAGS, as_lists, as_mask, flattened


@dataclass(frozen=True)
class Variants:
    item: Ints  # of each row, numbered as they first occur
    items: int

    def merged(self, values: pa.Array) -> pa.Array:
        """One value for each item: all of its tags, or else its first value."""
        if values.type == TAGS:
            return as_lists(*self.distinct(values), self.items)
        if len(self.item) == self.items:
            return values
        [rows] = np.nonzero(as_mask(values.is_valid()))
        first = np.full(self.items, len(values))
        np.minimum.at(first, self.item[rows], rows)
        return values.take(pa.array(first, mask=first == len(values)))

    def distinct(self, values: pa.Array) -> tuple[Ints, pa.Array]:
        """The distinct pairs of an item and a value or tag, in order of the items."""
        row, elements = flattened(values)
        item, elements = self.item[row[as_mask(elements.is_valid())]], elements.drop_null()
        if len(self.item) == self.items and values.type != TAGS:
            return item, elements
        code = elements.dictionary_encode().indices.to_numpy()
        first = np.sort(np.unique(pack(item, code), return_index=True)[1])
        first = first[stable_order(item[first])]
        return item[first], elements.take(first)

    def any(self, flags: Bools) -> Bools:
        """Which items have a row with the flag."""
        return np.bincount(self.item[flags], minlength=self.items) > 0
