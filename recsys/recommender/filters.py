"""Which items a request may be offered. They apply before the top k, so lists stay full."""

import logging
import os
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recsys.data.arrays import UNKNOWN, Bools, Ints, ranges
from recsys.data.examples import Examples
from recsys.data.histories import Histories
from recsys.data.vocabulary import Vocabulary
from recsys.errors import InputError
from recsys.evaluation.users import hide
from recsys.files import PathLike

Ids = PathLike | Iterable[str | int | os.PathLike[str]] | None
"""The path of a file of ids, or the ids themselves. Among those, a `Path` is a file."""

_log = logging.getLogger(__name__)


class Filter(NamedTuple):
    barred: Bools | None = None  # [items]
    exclude_seen: bool = False

    @classmethod
    def of(
        cls, items: Vocabulary, column: str | None, only: Ids, exclude: Ids, exclude_seen: bool
    ) -> "Filter":
        """`column` is the name that the training log had for its items."""
        if only is None and exclude is None:
            return cls(None, exclude_seen)
        barred = np.full(len(items), only is not None)
        if only is not None:
            barred[_numbers(only, "--only", items, column)] = False
        if exclude is not None:
            barred[_numbers(exclude, "--exclude", items, column)] = True
        if barred.all():
            raise InputError("The filters leave no item to recommend.")
        return cls(barred, exclude_seen)

    def apply(self, scores: Tensor, request: Examples | Histories) -> None:
        """A user's own items are always left out."""
        if self.barred is not None:
            scores.masked_fill_(torch.from_numpy(self.barred).to(scores.device), -torch.inf)
        if isinstance(request, Histories):
            hide(scores, request)
        elif self.exclude_seen:
            row, click = ranges(request.start, request.stop)
            hide(scores, Histories.of(row, request.items[click], len(request)))


def _numbers(given: Ids, option: str, items: Vocabulary, column: str | None) -> Ints:
    """A list of sold-out items may well hold only unknown ones. A list of offers can't."""

    def read(path: PathLike) -> list[str]:
        from recsys.data.logs.id_lists import read_ids  # Loading a model needs no reader of files.

        return read_ids(path, column, items.__contains__)

    if isinstance(given, str | os.PathLike):
        ids = read(given)
    elif isinstance(given, Iterable):
        ids = []
        for each in given:
            ids += read(each) if isinstance(each, os.PathLike) else [str(each)]
    else:
        raise InputError(f"{option} takes a file or a list of ids, not {given!r}.")
    numbers = items.encode(ids := list(dict.fromkeys(ids)))
    unknown, known = np.flatnonzero(numbers == UNKNOWN), numbers[numbers != UNKNOWN]
    if len(unknown):
        problem = (
            f"The model doesn't know {len(unknown):,} of the {len(ids):,} ids of {option}, such as "
            f"{ids[unknown[0]][:60]!r}. Its ids are like {items.ids[0].as_py()!r}."
        )
        if option == "--only" and not len(known):
            raise InputError(problem)
        _log.log(logging.INFO if len(known) else logging.WARNING, "%s", problem)
    return known
