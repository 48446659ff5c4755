"""Detect and split log cells that hold a list of items."""

import re
from dataclasses import replace

from recsys.core.errors import InputError
from recsys.ingest.database import Database
from recsys.ingest.files.source import TEXT, Field, Source

_BRACKETED = re.compile(r"\[.*\]|\{[^:]*,.*\}", re.DOTALL)  # as JSON, Python and Postgres write
_SEPARATORS = (",", ";", "|", "\n", " ")


def split_cells(db: Database, source: Source, items: Field, separator: str | None) -> Field:
    """The item column, as a column of lists if it is one. `separator` is --list-separator."""
    if items.is_list or items.type not in (TEXT, "varchar"):
        return items
    if separator == "none" or source.is_exact:
        return replace(items, is_whole=True)
    cells = source.sample(db, items, 1000)
    is_bracketed = 2 * sum(bool(_BRACKETED.fullmatch(cell)) for cell in cells) > len(cells)
    if is_bracketed and any("," in cell for cell in cells):
        separator = separator or ","
    if separator is None:
        _refuse_lists(source, items, [cell.strip("[]") for cell in cells])
        return items
    inside = f"trim({items.sql}, '[]{{}}')"
    parts = f"""list_transform(string_split({inside}, {db.bind(separator)}),
        lambda part: trim(part, ' "'''))"""
    return replace(items, sql=f"list_filter({parts}, lambda part: part <> '')", is_list=True)


def _refuse_lists(source: Source, items: Field, cells: list[str]) -> None:
    """Raise if the cells look like lists of ids.

    In lists, the same part occurs both first and later. In names and codes, it keeps its position.
    """
    for separator in _SEPARATORS:
        lists = {tuple(filter(None, map(str.strip, cell.split(separator)))) for cell in cells} - {
            ()
        }
        several = [parts for parts in lists if len(parts) > 1]
        parts = {part for each in several for part in each}
        if separator == " " and not all(re.search(r"\d", part) for part in parts):
            continue  # Words separated by spaces are a name, not a list.
        first, later = {each[0] for each in lists}, {p for each in several for p in each[1:]}
        lengths = {len(each) for each in lists}
        is_shared = len(first & later) >= max(min(len(first), len(later)) / 5, 1)
        is_ragged = len(lengths) > 3 and len({re.sub(r"\d+", "", part) for part in parts}) == 1
        are_many = len(several) >= max(len(lists) / 10, 3) and lengths != {2}
        if are_many and (is_shared or is_ragged):
            example = next(cell for cell in cells if separator in cell)
            raise InputError(
                f"The cells of the column {items.name!r} of {source.name} hold lists, like "
                f"{example[:60]!r}. Give --list-separator {separator!r} to split them, or "
                "--list-separator none if each cell is one id."
            )
