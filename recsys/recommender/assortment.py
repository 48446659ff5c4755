"""The items that a loaded model can recommend, with their latest catalogue rows and stock."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from recsys.core.arguments import argument
from recsys.core.warning_list import warn
from recsys.data.arrays import UNKNOWN, Bools, Ints
from recsys.data.catalogue.table import Catalogue
from recsys.data.ids.values import plain
from recsys.data.item_filter import NO_FILTER, ItemFilter
from recsys.data.stored.ids import StoredIds
from recsys.data.vocabulary import Vocabulary


@dataclass(frozen=True)
class Assortment:
    items: Vocabulary  # the model's own, then those that were `added`
    catalogue: Catalogue | None  # may lack some of the items, and may have others
    left_out: Vocabulary  # in stock in the run's catalogue, but removed by an option
    added: tuple[Catalogue, ...] = ()  # the new rows of each later catalogue

    @classmethod
    def of(cls, stored: StoredIds, *, can_add: bool) -> Self:
        """Build the assortment of a run: its items, plus its `late_items` that are in stock."""
        items, catalogue = stored.vocabularies.items, stored.catalogue
        if catalogue is None:
            return cls(items, None, Vocabulary(items.ids[:0]))
        lacking = _lacking(catalogue, items)
        is_late = Vocabulary(stored.late_items()).translate(Vocabulary(lacking)) != UNKNOWN
        own = cls(items, catalogue, Vocabulary(lacking.filter(~is_late)))
        return own._with(lacking.filter(is_late), catalogue) if can_add and is_late.any() else own

    def updated(self, newer: Catalogue, *, can_add: bool) -> Self:
        """Merge in a newer catalogue, and add its new in-stock items if the model can."""
        catalogue = newer if self.catalogue is None else self.catalogue.updated(newer)
        new = _lacking(catalogue, self.items)
        new = new.filter(self.left_out.translate(Vocabulary(new)) == UNKNOWN)
        if len(new) and can_add:
            return self._with(new, catalogue)
        if len(new):
            warn(
                f"the model can't offer {len(new):,} of the catalogue's items, such as "
                f"{new[0].as_py()[:60]!r}, since they are new to it. That takes a neural model "
                f"that was trained with {argument('catalogue')}."
            )
        return replace(self, catalogue=catalogue)

    def _with(self, new: pa.Array, catalogue: Catalogue) -> Self:
        items = Vocabulary(pa.concat_arrays([self.items.ids, new.cast(self.items.ids.type)]))
        added = (*self.added, catalogue.for_items(Vocabulary(new)))
        return replace(self, items=items, catalogue=catalogue, added=added)

    def changes_since(self, earlier: Self) -> str:
        """Say how many of the items are new, back in stock and newly sold out."""
        size = len(earlier.items)
        was_out, is_out = (
            np.zeros(size, bool) if each.stock.barred is None else each.stock.barred[:size]
            for each in (earlier, self)
        )
        return (
            f"{len(self.items) - size:,} new, {np.sum(was_out & ~is_out):,} back in stock, "
            f"{np.sum(is_out & ~was_out):,} newly sold out"
        )

    def titles(self, ids: pa.Array) -> pa.Array:
        """Each item's title, or null."""
        if self.catalogue is None:
            return pa.nulls(len(ids), pa.string())
        return pa.array(self.catalogue.titles(ids.to_pylist()), pa.string())

    @cached_property
    def stock(self) -> ItemFilter:
        """The filter that excludes out-of-stock items."""
        if self.catalogue is None or self.catalogue.in_stock.all():
            return NO_FILTER
        known, unknown = self.marked(~self.catalogue.in_stock)
        return ItemFilter(known, unknown_excluded=unknown)

    @cached_property
    def _numbers(self) -> Ints:
        """The item index of each catalogue row, or `UNKNOWN`."""
        assert self.catalogue is not None
        return self.items.translate(self.catalogue.ids)

    def marked(self, rows: Bools) -> tuple[Bools, frozenset[str]]:
        """Map a mask of catalogue rows to a mask of items, and the ids unknown to the model."""
        assert self.catalogue is not None
        is_known, marked = self._numbers != UNKNOWN, np.zeros(len(self.items), bool)
        marked[self._numbers[rows & is_known]] = True
        others = self.catalogue.ids.ids.filter(rows & ~is_known).to_pylist()
        return marked, frozenset(map(plain, others))


def _lacking(catalogue: Catalogue, items: Vocabulary) -> pa.Array:
    """The ids that are in stock, and not among the `items`."""
    return catalogue.ids.ids.filter(
        catalogue.in_stock & (items.translate(catalogue.ids) == UNKNOWN)
    )
