"""Build an `ItemFilter` from a request's `only` and `exclude`, which are ids or files of ids."""

import logging
import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from recsys.core.arguments import argument
from recsys.core.errors import InputError
from recsys.core.warning_list import warn
from recsys.data.arrays import UNKNOWN
from recsys.data.ids.availability import offered
from recsys.data.ids.mistakes import check_ids
from recsys.data.ids.objects import ids_in, table_of
from recsys.data.ids.tables import Table
from recsys.data.ids.values import plain
from recsys.data.item_filter import ItemFilter
from recsys.data.request import Ids, Request
from recsys.data.vocabulary import Vocabulary

_log = logging.getLogger(__name__)


def build_filter(
    request: Request, items: Vocabulary, column: str | None, encoding: str | None
) -> ItemFilter:
    """Read the request's lists. `column` and `encoding` are those of the training log's items."""
    if request.only is None and request.exclude is None:
        return ItemFilter(None, request.exclude_seen)
    barred = np.full(len(items), request.only is not None)
    unknown_only, excluded = None, []
    if request.only is not None:
        allowed = _read_ids(request.only, "only", items, column, encoding)
        numbers = items.encode(allowed)
        barred[numbers[numbers != UNKNOWN]] = False
        unknown_only = _unknown(allowed, "only", items)
    if request.exclude is not None:
        excluded = _read_ids(request.exclude, "exclude", items, column, encoding)
        barred[[number for id_ in excluded for number in items.spellings(id_)]] = True
    unknown_excluded = _unknown(excluded, "exclude", items)
    if barred.all():
        raise InputError("The filters leave no item to recommend.")
    return ItemFilter(barred, request.exclude_seen, unknown_only, unknown_excluded)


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


def _unknown(ids: list[str], keyword: str, items: Vocabulary) -> frozenset[str]:
    """Report and return the unknown ids. A list of nothing else is an error in `only`."""
    unknown = [id_ for id_ in ids if id_ not in items]
    if unknown:
        problem = (
            f"The model doesn't know {len(unknown):,} of the {len(ids):,} ids of "
            f"{argument(keyword)}, such as {unknown[0][:60]!r}. Its ids are like {items.example!r}."
        )
        knows_none = len(unknown) == len(ids)
        if keyword == "only" and knows_none:
            raise InputError(problem)
        (warn if knows_none else _log.info)("%s", problem)
    return frozenset(map(plain, unknown))
