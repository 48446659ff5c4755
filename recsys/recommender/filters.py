"""Compile a request's `only`, `exclude` and `where` into an `ItemFilter`, with an LRU cache."""

import os
import sys
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from recsys.core.arguments import argument
from recsys.core.errors import InputError
from recsys.core.warning_list import collecting
from recsys.data.arrays import UNKNOWN
from recsys.data.ids.availability import offered
from recsys.data.ids.mistakes import check_ids
from recsys.data.ids.objects import ids_in, table_of
from recsys.data.ids.tables import Table
from recsys.data.ids.values import plain
from recsys.data.item_filter import ItemFilter
from recsys.data.request import Ids, Request
from recsys.data.vocabulary import Vocabulary
from recsys.recommender.assortment import Assortment
from recsys.recommender.catalogue_values import unmatched_values
from recsys.recommender.filter_keys import key_of

_KEPT = 64  # most filters in the cache; each takes a byte per item
_KEPT_BYTES = 64 * 2**20  # for their keys and their unknown ids
_OF_ONE_REQUEST = 4  # always cached, whatever their size: three parts and their join
_ID_BYTES = 100  # of a short string in a set


class CompiledFilter(NamedTuple):
    filter: ItemFilter
    warnings: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()  # logged, but not returned as warnings


class FilterCompiler:
    """Compiles and caches filters for one `Assortment`.

    Each part is cached separately, so a stock list isn't read again when only `exclude` changes.
    """

    def __init__(self, assortment: Assortment, column: str | None, encoding: str | None) -> None:
        """`column` and `encoding` are the training log's item column and text encoding."""
        self._assortment, self._column, self._encoding = assortment, column, encoding
        self._kept: OrderedDict[Hashable, CompiledFilter] = OrderedDict()
        self._sizes: dict[Hashable, int] = {}

    def compile(self, request: Request) -> CompiledFilter:
        """Combine a request's filters with the stock. Raises if no item is left."""
        parts: dict[tuple[str, Hashable], Callable[[], CompiledFilter]] = {}
        for keyword, ids in (("only", request.only), ("exclude", request.exclude)):
            if ids is not None:
                parts[keyword, key_of(ids)] = partial(self._of_ids, keyword, ids)
        if request.where:
            parts["where", repr(request.where)] = partial(self._of_where, request.where)

        def join() -> CompiledFilter:
            found = [
                self._cached(key, make, keep=key[1] is not None) for key, make in parts.items()
            ]
            return self._joined(found, request.exclude_seen)

        keep = all(key is not None for _, key in parts)
        return self._cached((request.exclude_seen, *parts), join, keep=keep)

    def _cached(
        self, key: Hashable, make: Callable[[], CompiledFilter], *, keep: bool
    ) -> CompiledFilter:
        if not keep:
            return make()
        if found := self._kept.pop(key, None):
            self._kept[key] = found
            return found
        self._kept[key] = found = make()
        unknown = len(found.filter.unknown_only or ()) + len(found.filter.unknown_excluded)
        self._sizes[key] = _key_bytes(key) + _ID_BYTES * unknown
        while len(self._kept) > _KEPT or (
            len(self._kept) > _OF_ONE_REQUEST and sum(self._sizes.values()) > _KEPT_BYTES
        ):
            del self._sizes[self._kept.popitem(last=False)[0]]
        return found

    def _joined(self, parts: list[CompiledFilter], exclude_seen: bool) -> CompiledFilter:
        filters = [part.filter for part in parts]
        given = reduce(ItemFilter.together_with, filters, ItemFilter(exclude_seen=exclude_seen))
        if given.barred is not None and given.barred.all():
            raise InputError("The filters leave no item to recommend.")
        found = given.together_with(self._assortment.stock)
        if found.barred is not None and found.barred.all():
            raise InputError("The filters and the catalogue's stock leave no item to recommend.")
        warnings = tuple(text for part in parts for text in part.warnings)
        return CompiledFilter(found, warnings, tuple(text for part in parts for text in part.notes))

    def _of_ids(self, keyword: str, given: Ids) -> CompiledFilter:
        items = self._assortment.items
        with collecting() as warnings:
            ids = _read_ids(given, keyword, items, self._column, self._encoding)
        unknown, notes = [id_ for id_ in ids if id_ not in items], list[str]()
        if unknown:
            problem = (
                f"The model doesn't know {len(unknown):,} of the {len(ids):,} ids of "
                f"{argument(keyword)}, such as {unknown[0][:60]!r}. Its ids are like "
                f"{items.example!r}."
            )
            knows_none = len(unknown) == len(ids)
            if keyword == "only" and knows_none:
                raise InputError(problem)
            (warnings if knows_none else notes).append(problem)
        is_listed, others = np.zeros(len(items), bool), frozenset(map(plain, unknown))
        if keyword == "only":
            numbers = items.encode(ids)
            is_listed[numbers[numbers != UNKNOWN]] = True
            found = ItemFilter(~is_listed, unknown_only=others)
        else:
            is_listed[[number for id_ in ids for number in items.spellings(id_)]] = True
            found = ItemFilter(is_listed, unknown_excluded=others)
        return CompiledFilter(found, tuple(warnings), tuple(notes))

    def _of_where(self, where: Mapping[str, Sequence[str]]) -> CompiledFilter:
        catalogue = self._assortment.catalogue
        assert catalogue is not None
        is_wanted = catalogue.matching(where) & catalogue.in_stock
        problems = unmatched_values(catalogue, where)
        if not is_wanted.any():
            no_match = f"No item that is in stock matches {argument('where')}."
            raise InputError(" ".join([no_match, *problems]))
        known, unknown = self._assortment.marked(is_wanted)
        return CompiledFilter(ItemFilter(~known, unknown_only=unknown), tuple(problems))


def _key_bytes(key: Hashable) -> int:
    return sys.getsizeof(key) + (sum(map(_key_bytes, key)) if isinstance(key, tuple) else 0)


def _read_ids(
    given: Ids, keyword: str, items: Vocabulary, column: str | None, encoding: str | None
) -> list[str]:
    """Return the distinct ids of a list. Of a stock list, `only` takes those that are for sale."""
    found: list[str] = []
    for table in _tables(given, argument(keyword), items, column, encoding):
        item_column = table.item_column(items, column)
        by_row = ids_in(table, item_column)
        ids = [id_ for id_ in by_row if id_ is not None]
        check_ids(table, item_column, ids, items)
        found += offered(table, item_column, by_row) if keyword == "only" else ids
    return list(dict.fromkeys(found))


def _tables(
    given: Any, name: str, items: Vocabulary, column: str | None, encoding: str | None
) -> Iterator[Table]:
    """Yield a table of the ids that are given directly, and one for each file."""
    if isinstance(given, str | os.PathLike):
        paths = [given]
    else:
        table, paths = table_of(given, name, column), []
        if len(table.columns) == 1:
            [cells] = table.columns
            paths = [cell for cell in cells if isinstance(cell, os.PathLike)]
            rest = [cell for cell in cells if not isinstance(cell, os.PathLike)]
            table = Table(name, table.header, [rest])
        yield table
    for path in paths:
        from recsys.ingest.id_lists import read_tables  # Loading a model needs no file reader.

        yield from read_tables(path, items, column, encoding)
