"""Read a new version of the catalogue, and refuse one that looks like an accident."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from recsys.core.errors import InputError, quoted
from recsys.core.warning_list import PREFIX, collecting
from recsys.data.arrays import UNKNOWN
from recsys.data.catalogue.table import Catalogue
from recsys.data.vocabulary import Vocabulary
from recsys.ingest.catalogue import read_catalogue
from recsys.recommender.recommender import Recommender
from recsys.runs.run import Run
from recsys.serving.quiet import quietly
from recsys.serving.snapshots import FileVersion, Snapshot

_log = logging.getLogger(__name__)

_FEWEST_ROWS = 0.9  # as a share of the previous version's
_MOST_SOLD_OUT = 0.5  # as a share of the items that the previous version had in stock
_BLOCK = 2**20


class CatalogueCopy:
    """One version of the catalogue's file, on this machine."""

    def __init__(self, version: FileVersion, within: Path) -> None:
        self.version, self._snapshot = version, Snapshot([version], within)
        self.file = self._snapshot.folder / version.path.name


@dataclass(frozen=True)
class CheckedCatalogue:
    """A validated catalogue version, with the facts that the next one is checked against."""

    copy: CatalogueCopy
    stock_columns: tuple[str, ...]
    listed: int  # how many items the file has
    stock: Catalogue  # what this version and the earlier ones say together
    in_stock: Vocabulary
    sold_out: Vocabulary
    sold_out_earlier: Vocabulary  # sold out in an earlier version, and not restocked by this one

    @classmethod
    def of(cls, copy: CatalogueCopy, run: Run, previous: Self | None) -> Self:
        """Read the file as the run's model will. Raises `InputError` for a likely accident."""
        new = _read(copy.file, run)
        stock = own = new.stock_only()
        if previous is not None:
            previous._check_whole(copy.file, len(new))
            previous._check_stock(new)
            stock = previous.stock.updated(own)
        is_out, has_row = ~stock.in_stock, new.ids.translate(stock.ids) != UNKNOWN
        masks = has_row & ~is_out, is_out, is_out & own.for_items(stock.ids).in_stock
        groups = (Vocabulary(stock.ids.ids.filter(mask)) for mask in masks)
        return cls(copy, tuple(new.columns.stock), len(new), stock, *groups)

    def apply_to(self, recommender: Recommender, run: Run) -> None:
        """Merge this version into the recommender. A sold-out item without a row stays sold out."""
        ids, known = self.sold_out_earlier.ids, run.stored
        if len(ids) and not known.has_catalogue:  # Such a model can take no new item.
            ids = ids.filter(known.vocabularies.items.translate(Vocabulary(ids)) != UNKNOWN)
        stock = pa.table({self.stock.columns.item: ids, "in_stock": np.zeros(len(ids), bool)})
        with collecting() as warnings, quietly():
            # Its log would compare with the run's catalogue, not with the previous version.
            recommender.update_catalogue(self.copy.file, *([stock] if len(ids) else []))
        for text in warnings:
            _log.warning("%s%s", PREFIX, text)

    def report(self, previous: Self | None, run: Run) -> None:
        """Log what this version has changed, now that it is live."""
        columns = " and ".join(map(quoted, self.stock_columns))
        stock = f"its stock in {columns}" if columns else "no column for stock"
        text = f"Took {self.copy.version.path}, with {self.listed:,} items and {stock}."
        text += f" Sold out: {len(self.sold_out):,}"
        if previous is not None:
            newly = len(self.sold_out) - _shared(self.sold_out, previous.sold_out)
            text += f", {newly:,} of them newly. Back in stock: "
            text += f"{_shared(previous.sold_out, self.in_stock):,}"
        _log.info("%s.", text)

        before = _offered_by(run) if previous is None else previous.in_stock
        if (lost := _shared(before, self.sold_out)) > _MOST_SOLD_OUT * len(before):
            _log.warning(
                "%sit takes %s of the model's %s items out of stock. A running server would have "
                "refused it.",
                *(PREFIX, f"{lost:,}", f"{len(before):,}"),
            )
        if rowless := len(before) - lost - _shared(before, self.in_stock):
            _log.warning(
                "%sit has no row for %s of the items that were in stock, and the model may still "
                "offer those. To withdraw an item, mark it as out of stock.",
                *(PREFIX, f"{rowless:,}"),
            )

    def _check_whole(self, file: Path, listed: int) -> None:
        """Reject a new file that looks truncated. A truncated CSV file may still parse."""
        own = self.copy.file
        is_mid_line = listed < self.listed and _ends_line(own) and not _ends_line(file)
        if listed < _FEWEST_ROWS * self.listed or is_mid_line or _is_start_of(file, own):
            raise InputError(
                f"It looks cut short: it has {listed:,} items, and the last one had "
                f"{self.listed:,}. Write the whole catalogue each time, with the items that are "
                "sold out. To take this file as it is, restart the server."
            )

    def _check_stock(self, new: Catalogue) -> None:
        lost = _shared(self.in_stock, Vocabulary(new.ids.ids.filter(~new.in_stock)))
        if lost > _MOST_SOLD_OUT * len(self.in_stock):
            raise InputError(
                f"It takes {lost:,} of {len(self.in_stock):,} items out of stock. If that is "
                "intended, restart the server."
            )


def _shared(one: Vocabulary, other: Vocabulary) -> int:
    return int(np.count_nonzero(one.translate(other) != UNKNOWN))


def _offered_by(run: Run) -> Vocabulary:
    """The items that a run offers without a later catalogue."""
    items, own = run.stored.vocabularies.items, run.stored.catalogue
    if own is None:
        return items
    sold_out = Vocabulary(own.ids.ids.filter(~own.in_stock))
    return Vocabulary(items.ids.filter(sold_out.translate(items) == UNKNOWN))


def _read(file: Path, run: Run) -> Catalogue:
    known, data = run.stored, run.data
    like = None if known.catalogue is None else known.catalogue.columns
    column, encoding = data.columns.get("item"), data.log_options.get("encoding")
    with quietly():  # `apply_to` gives the same warnings.
        return read_catalogue(file, known.vocabularies.items, column, encoding, like)


def _ends_line(file: Path) -> bool:
    with file.open("rb") as stream:
        stream.seek(-1, 2)
        return stream.read() == b"\n"


def _is_start_of(file: Path, whole: Path) -> bool:
    """Whether `file` is a prefix of `whole` that lacks more than trailing whitespace."""
    if file.stat().st_size >= whole.stat().st_size:
        return False
    with file.open("rb") as ours, whole.open("rb") as theirs:
        blocks = iter(lambda: ours.read(_BLOCK), b"")
        is_start = all(block == theirs.read(len(block)) for block in blocks)
        return is_start and bool(theirs.read(_BLOCK).strip())
