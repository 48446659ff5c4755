"""Which items a request may be offered. They apply before the top k, so lists stay full."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from recsys.core.errors import InputError
from recsys.core.warning_list import warn
from recsys.data.arrays import UNKNOWN, Bools, ranges
from recsys.data.examples import Examples
from recsys.data.histories import Histories
from recsys.data.ids.availability import offered
from recsys.data.ids.mistakes import check_ids
from recsys.data.ids.objects import ids_in, table_of
from recsys.data.ids.tables import Table
from recsys.data.ids.values import plain
from recsys.data.vocabulary import Vocabulary
from recsys.evaluation.users import hide
from recsys.storage.files import PathLike

Ids = PathLike | Iterable[Any] | None
"""The path of a file of ids, or the ids in a list, array, Series or frame. In a list, a `Path` is
a file."""

_log = logging.getLogger(__name__)


class Filter(NamedTuple):
    barred: Bools | None = None  # [items]
    exclude_seen: bool = False
    unknown_only: frozenset[str] | None = None  # the ids of `only` that the model doesn't know
    unknown_excluded: frozenset[str] = frozenset()

    @classmethod
    def of(
        cls,
        items: Vocabulary,
        column: str | None,
        only: Ids,
        exclude: Ids,
        exclude_seen: bool,
        encoding: str | None = None,
    ) -> "Filter":
        """`column` and `encoding` are the training log's: its name for items, and of its text."""
        if only is None and exclude is None:
            return cls(None, exclude_seen)
        barred = np.full(len(items), only is not None)
        unknown_only, excluded = None, []
        if only is not None:
            allowed = _ids(only, "--only", items, column, encoding)
            numbers = items.encode(allowed)
            barred[numbers[numbers != UNKNOWN]] = False
            unknown_only = _unknown(allowed, "--only", items)
        if exclude is not None:
            excluded = _ids(exclude, "--exclude", items, column, encoding)
            barred[[number for id_ in excluded for number in items.spellings(id_)]] = True
        unknown_excluded = _unknown(excluded, "--exclude", items)
        if barred.all():
            raise InputError("The filters leave no item to recommend.")
        return cls(barred, exclude_seen, unknown_only, unknown_excluded)

    def bars_unknown(self, ids: Sequence[str]) -> Bools:
        """For each id that the model doesn't know, whether it is excluded or absent from `only`."""
        only, excluded = self.unknown_only, self.unknown_excluded
        barred = [id_ in excluded or not (only is None or id_ in only) for id_ in map(plain, ids)]
        return np.array(barred, dtype=bool)

    def apply(self, scores: Tensor, request: Examples | Histories) -> None:
        """A user's own items are always left out."""
        if self.barred is not None:
            scores.masked_fill_(torch.from_numpy(self.barred).to(scores.device), -torch.inf)
        if isinstance(request, Histories):
            hide(scores, request)
        elif self.exclude_seen:
            row, click = ranges(request.start, request.stop)
            hide(scores, Histories.of(row, request.items[click], len(request)))


def _ids(
    given: Ids, option: str, items: Vocabulary, column: str | None, encoding: str | None
) -> list[str]:
    """The ids that a filter names. Of a stock list, `--only` takes those that are for sale."""
    found: list[str] = []
    for table in _tables(given, option, items, column, encoding):
        own = table.item_column(items, column)
        by_row = ids_in(table, own)
        ids = [id_ for id_ in by_row if id_ is not None]
        check_ids(table, own, ids, items)
        found += offered(table, own, by_row) if option == "--only" else ids
    return list(dict.fromkeys(found))


def _tables(
    given: Any, option: str, items: Vocabulary, column: str | None, encoding: str | None
) -> Iterator[Table]:
    if isinstance(given, str | os.PathLike):
        paths = [given]
    else:
        table, paths = table_of(given, option, column), []
        if len(table.columns) == 1:
            [cells] = table.columns
            paths = [cell for cell in cells if isinstance(cell, os.PathLike)]
            rest = [cell for cell in cells if not isinstance(cell, os.PathLike)]
            table = Table(option, table.header, [rest])
        yield table
    for path in paths:
        from recsys.ingest.logs.id_lists import read_tables  # Loading a model needs no file reader.

        yield from read_tables(path, items, column, encoding)


def _unknown(ids: list[str], option: str, items: Vocabulary) -> frozenset[str]:
    """Report and return the unknown ids. All that are sold out may be, but not all on offer."""
    unknown = [id_ for id_ in ids if id_ not in items]
    if unknown:
        problem = (
            f"The model doesn't know {len(unknown):,} of the {len(ids):,} ids of {option}, such as "
            f"{unknown[0][:60]!r}. Its ids are like {items.ids[0].as_py()!r}."
        )
        knows_none = len(unknown) == len(ids)
        if option == "--only" and knows_none:
            raise InputError(problem)
        (warn if knows_none else _log.info)("%s", problem)
    return frozenset(map(plain, unknown))
