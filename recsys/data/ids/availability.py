"""Read a stock list: which of a table's items are for sale."""

import re
from collections.abc import Sequence
from typing import Any

from recsys.core.errors import InputError
from recsys.data.column_names import plain
from recsys.data.ids.item_columns import (
    SUPPLY,
    is_attribute,
    item_rank,
    means_for_sale,
    stock_aspect,
    stock_sense,
)
from recsys.data.ids.tables import Table

_ANSWERS = {
    **dict.fromkeys(("true", "t", "yes", "y", "x", "wahr", "ja", "vrai", "oui"), True),
    **dict.fromkeys(("false", "f", "no", "n", "falsch", "nein", "faux", "non"), False),
}
_ORDERABLE = """preorder presale backorder onbackorder availablefororder limitedavailability
    limitedstock lowstock unlimited onlineonly publish auflager lieferbar verfügbar enstock
    disponible aktiv"""
_NOT_ORDERABLE = """draft notavailable notinstock instoreonly ausverkauft nichtlieferbar
    nichtverfügbar nichtauflager épuisé rupturedestock agotado inaktiv private trash"""
_STATUSES = dict.fromkeys(_ORDERABLE.split(), True) | dict.fromkeys(_NOT_ORDERABLE.split(), False)
_NUMBER = re.compile(r"[-+]?\d+([.,' \u00a0\u202f]\d+)*")
_FRACTION = re.compile(r"-?\d+[.,](?!\d{3}$)\d*[1-9]\d*")
_BLANK = ("", "None", "nan", "NaN", "NULL", "null", "<NA>", r"\N")
_ADVICE = "Keep only the ids to offer, or mark them with 1 and 0 in a column `in_stock`."


def offered(table: Table, item_column: int, ids: Sequence[str | None]) -> list[str]:
    """Return the rows' `ids`, without those that any column marks as not for sale."""
    rows = {row: id_ for row, id_ in enumerate(ids) if id_ is not None}
    barred, uncounted, supplied = set[int](), set[int](), set[int]()
    for n, (name, column) in enumerate(zip(table.header, table.columns, strict=True)):
        is_index = n == 0 and not name  # an index column, as pandas saves it
        if n == item_column or is_index or item_rank(name, None) or is_attribute(name):
            continue
        cells = {row: _text(column[row]) for row in rows}
        positive = stock_sense(name)
        if (positive := means_for_sale(name) if positive is None else positive) is not None:
            verdicts = {cell: _for_sale(table, name, cell, positive) for cell in {*cells.values()}}
            out = {row for row, cell in cells.items() if not verdicts[cell]}
            if positive and stock_aspect(name) == SUPPLY:
                supplied |= rows.keys() - out
                if not _are_marks(set(verdicts)):
                    uncounted |= (empty := {row for row in out if not cells[row]})
                    out -= empty
            barred |= out
        elif _looks_like_stock(set(cells.values())):
            raise InputError(
                f"The column {name[:60]!r} of {table.name} may say which items to offer, but its "
                f"name doesn't say how. {_ADVICE}"
            )
    barred |= uncounted - supplied  # An empty count yields to a column like `in_stock`.
    kept = [id_ for row, id_ in rows.items() if row not in barred]
    if both := {rows[row] for row in barred}.intersection(kept):
        raise InputError(
            f"{table.name} has {min(both)[:60]!r} as for sale in one row and not in another. Give "
            "each item one row."
        )
    return kept


def says_for_sale(cell: str, positive: bool) -> bool | None:
    """Return whether a stock cell means "for sale", or None if it is unclear.

    `positive` is True for a column like `in_stock`, and False for one like `sold_out`.
    """
    answer = _as_boolean(cell)
    return _status(cell) if answer is None else answer == positive


def _text(cell: Any) -> str:
    return "" if (text := str(cell).strip()) in _BLANK else text


def _as_boolean(cell: str) -> bool | None:
    """Read a word like `yes`, or a count, as a boolean. Returns None for anything else."""
    if _NUMBER.fullmatch(cell):
        return not cell.startswith("-") and bool(re.search("[1-9]", cell))
    return _ANSWERS.get(cell.lower())


def _status(cell: str) -> bool | None:
    """Read a status like `Sold out` as whether the item is for sale. None if unclear."""
    status = re.sub(r"^https?://schema.org/", "", cell)
    return _STATUSES.get(plain(status), means_for_sale(status))


def _for_sale(table: Table, name: str, cell: str, positive: bool) -> bool:
    if (answer := says_for_sale(cell or "no", positive)) is not None:
        return answer
    raise InputError(
        f"The column {name!r} of {table.name} has {cell[:60]!r}, which is not a count, and neither "
        f"yes nor no. {_ADVICE}"
    )


def _looks_like_stock(cells: set[str]) -> bool:
    """Whether a column looks like stock: flags, counts with a zero, or words like `Sold out`."""
    if any(map(_FRACTION.fullmatch, cells)):
        return False
    answers = {_as_boolean(cell) for cell in cells if cell}
    are_flags = "0" in cells or (None not in answers and False in answers)
    return _are_marks(cells) or are_flags or any(_status(cell) is False for cell in cells)


def _are_marks(cells: set[str]) -> bool:
    """Whether a column has a mark like `x` or `1` for yes, and so an empty cell for no."""
    answers = {_as_boolean(cell) for cell in cells if cell}
    return "" in cells and answers == {True} and not any(map(_NUMBER.fullmatch, cells - {"1"}))
