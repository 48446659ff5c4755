"""Read which of a catalogue's items are in stock."""

import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.errors import InputError, quoted
from recsys.data.arrays import Bools, Ints
from recsys.data.catalogue.cells import as_mask, flattened
from recsys.data.catalogue.table import IN, OUT, UNTOLD
from recsys.data.column_names import plain
from recsys.data.ids.availability import says_for_sale
from recsys.data.ids.item_columns import SUPPLY, stock_aspect, stock_sense
from recsys.ingest.catalogue import parsing
from recsys.ingest.catalogue.variants import Variants

_AT_LEAST = re.compile(r"^(>\s*\d+|[1-9]\d*\s*\+)$")
_AMBIGUOUS = re.compile(
    r"(product|item|post)?(status|quantity|qty)|menge|quantité|published|available"
)
"""Columns that may hold `used`, `500 g` or a date, and not stock."""


class Stock(NamedTuple):
    columns: list[str]  # that tell the stock
    in_stock: Bools  # [items]
    verdicts: dict[str, Ints]  # see `Catalogue`


def read_stock(columns: dict[str, pa.Array], variants: Variants) -> Stock:
    """Return the names of the stock columns, and a mask of the items in stock.

    A row is out of stock if any column says so, and an item if all of its rows are. An empty cell
    takes the answer of the item's other rows, and otherwise says nothing.
    """
    used, is_out = [], np.zeros(len(variants.item), dtype=bool)
    by_aspect, untold = dict[str, Bools](), dict[str, Bools]()
    for name, cells in columns.items():
        if answers := _answers(name, cells):
            yes, no = answers
            rows = (no & ~yes) | (variants.any(no) & ~variants.any(yes))[variants.item]
            is_out |= rows
            aspect = stock_aspect(name)
            by_aspect[aspect] = rows | by_aspect.get(aspect, False)
            if aspect != SUPPLY and stock_sense(name):  # An empty `status` says nothing.
                untold[aspect] = ~variants.any(yes | no)
            used.append(name)
    verdicts = {
        aspect: np.select([~variants.any(~rows), untold.get(aspect, False)], [OUT, UNTOLD], IN)
        for aspect, rows in by_aspect.items()
    }
    return Stock(used, variants.any(~is_out), verdicts)


def _answers(name: str, cells: pa.Array) -> tuple[Bools, Bools] | None:
    """Return masks of the rows that say "in stock" and "out", or None if it isn't stock."""
    positive = stock_sense(name)
    if positive is None or (positive and cells.null_count == len(cells)):
        return None
    row, values = flattened(parsing.lists(cells, "") if parsing.are_lists(cells) else cells)
    coded = values.cast(pa.string()).dictionary_encode()
    answers = {
        cell: says_for_sale(_AT_LEAST.sub("1", cell), positive)
        for cell in coded.dictionary.to_pylist()
    }
    if unclear := [cell for cell, answer in answers.items() if answer is None]:
        is_ambiguous = _AMBIGUOUS.fullmatch(plain(name.rpartition(".")[2]))
        if is_ambiguous and False not in answers.values():
            return None
        raise InputError(
            f"The catalogue's column {quoted(name)} has {quoted(unclear[0])}, which is not a "
            "count, and neither yes nor no. Write 1 or 0 there, or rename the column if it isn't "
            "stock."
        )
    found = pa.array(answers.values(), pa.bool_()).take(coded.indices)
    if {cell.lower() for cell in answers} == {"x"}:  # With only "x" marks, a blank means "no".
        found = found.fill_null(not positive)
    yes, no = (row[as_mask(pc.equal(found, answer))] for answer in (True, False))
    return np.bincount(yes, minlength=len(cells)) > 0, np.bincount(no, minlength=len(cells)) > 0
