"""One file or frame, as SQL can select from it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from recsys.data.database import Database

TEXT = "text"
"""The type of the values in a text file, whatever they were before it was written."""


@dataclass(frozen=True)
class Field:
    """A column. One that lies within another is named by its path, like `events.aid`."""

    name: str
    sql: str
    type: str = "varchar"  # TEXT, or DuckDB's id of the values' type
    is_list: bool = False
    is_partition: bool = False


def _row(number: int) -> str:
    return f"row {number}"


@dataclass(frozen=True)
class Source:
    name: str
    table: str
    fields: list[Field]
    place: Callable[[int], str] = _row
    """Where the n-th row of `table` is in the file, counting from 1."""
    is_csv: bool = False
    malformed: str = "false"
    """SQL that is true for a row that the reader couldn't parse."""
    first_row: list[str] | None = None
    """Of a file without a header."""


def fields_of(db: Database, table: str) -> list[Field]:
    relation = db.connection.sql(f"FROM {table}")
    return [
        field
        for name, type_ in zip(relation.columns, relation.types, strict=True)
        for field in _leaves(name, _quoted(name), type_)
    ]


def _leaves(name: str, sql: str, type_: Any) -> Iterator[Field]:
    if type_.id == "struct":
        for child, child_type in type_.children:
            yield from _leaves(f"{name}.{child}", f"{sql}.{_quoted(child)}", child_type)
    elif type_.id in ("list", "array"):
        for leaf in _leaves(name, "element", type_.children[0][1]):
            if not leaf.is_list:
                each = f"list_transform({sql}, lambda element: {leaf.sql})"
                yield replace(leaf, sql=each, is_list=True)
    elif str(type_) == "JSON":  # The number 17.0 is 17, as in a column of floats.
        text, number = f"json_extract_string({sql}, '$')", rf"regexp_replace({sql}, '\.0$', '')"
        yield Field(name, f"if(suffix({sql}, '.0'), {number}, {text})", TEXT)
    else:
        yield Field(name, sql, type_.id)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
