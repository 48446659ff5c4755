"""Read ids from Python objects: lists, arrays, tensors, Series, frames and a database's rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.core.errors import InputError
from recsys.data.frames import arrow_table
from recsys.data.ids.item_columns import item_rank
from recsys.data.ids.tables import Table, cells_of
from recsys.data.ids.values import as_array, id_of
from recsys.data.vocabulary import Vocabulary


def table_of(given: Any, name: str, log_column: str | None) -> Table:
    """Convert a Python object to a table called `name`. Bare ids become a single column."""
    given = as_array(given)
    index_names = getattr(getattr(given, "index", None), "names", ())
    if getattr(given, "ndim", 0) == 1 and any(item_rank(str(n), log_column) for n in index_names):
        given = given.to_frame()  # a Series that is indexed by item
    if hasattr(type(given), "columns"):
        return Table.of_arrow(name, arrow_table(given))
    if isinstance(given, Mapping):
        return _of_mapping(given, name)
    is_scalar = isinstance(given, str | bytes | bytearray) or getattr(given, "ndim", 1) == 0
    if is_scalar or not isinstance(given, Iterable):
        raise InputError(f"{name} must be a list of ids, not {repr(given)[:60]}.")
    cells = _cells(given)
    if not cells or not all(map(_is_row, cells)):
        return Table(name, ["item"], [cells])
    cursor_names = [column[0] for column in getattr(given, "description", None) or ()]
    return Table.of_records(name, [_record(row, cursor_names, name) for row in cells])


def ids_in(table: Table, column: int) -> list[str | None]:
    """The id in each row of a column, or None where it is missing."""
    try:
        return list(map(id_of, table.columns[column]))
    except InputError as error:
        raise InputError(f"In {table.name}, {error}") from None


def clicks_of(
    given: Any, lists: Mapping[str, Any], items: Vocabulary, log_column: str | None
) -> tuple[list[str], list[list[Any] | None]]:
    """Read a request's ids, and `lists` such as their "times", each of which may be None.

    As in a log, a click without an id is left out.
    """
    table = table_of(given, "the request", log_column)
    ids = ids_in(table, table.item_column(items, log_column))

    def kept(name: str, values: Any) -> list[Any]:
        if isinstance(values, str) or not isinstance(values, Collection):
            raise InputError(f"Give the {name} as a list, with one for each item.")
        if len(values) != len(ids):
            raise InputError(f"There are {len(ids)} items but {len(values)} {name}.")
        return [value for value, id_ in zip(values, ids, strict=True) if id_ is not None]

    others = [None if values is None else kept(name, values) for name, values in lists.items()]
    return kept("items", ids), others


def _cells(values: Any) -> Sequence[Any]:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return cells_of(values)
    if str(getattr(values, "dtype", "")).lower().startswith(("float32", "float16")):
        return list(np.asarray(values))  # A Series would widen them, and hide that they're rounded.
    return list(values)


def _of_mapping(given: Mapping[Any, Any], name: str) -> Table:
    """Read a mapping of column names to columns, or of ids to values."""
    if not given or not all(map(_is_row, given.values())):
        return Table(name, ["item", "values"], [list(given), list(given.values())])
    columns = [_cells(as_array(column)) for column in given.values()]
    if any(isinstance(each, Mapping) for each in given.values()) or len({*map(len, columns)}) > 1:
        raise InputError(
            f"{name} is neither a list of ids nor a table with columns of equal length."
        )
    return Table(name, list(map(str, given)), columns)


def _is_row(cell: Any) -> bool:
    if isinstance(cell, str | bytes | int | pa.Scalar):
        return False
    if isinstance(cell, np.void):
        return cell.dtype.names is not None
    return hasattr(cell, "__len__") and getattr(cell, "ndim", 1) > 0


def _record(row: Any, cursor_names: list[str], name: str) -> Mapping[Any, Any]:
    if isinstance(row, Mapping):
        return row
    names: Any
    if isinstance(row, np.void):
        names = row.dtype.names
    else:
        names = getattr(row, "_fields", None) or (row.keys() if hasattr(row, "keys") else None)
    names = list(cursor_names if names is None else names)
    if len(row) == 1:
        return {"item": next(iter(row))}
    if len(set(names)) != len(row) or not names:
        raise InputError(
            f"{name} has rows like {repr(row)[:60]}, whose columns can't be told apart by name. "
            "Give only the item ids."
        )
    return dict(zip(names, row, strict=True))
