"""One file, sheet or frame, as SQL can select from it."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import duckdb

from recsys.core.errors import InputError
from recsys.data.layouts import Layout
from recsys.ingest.database import Database

MAX_COLUMNS = 5000
TEXT = "text"
"""The type of the values in a text file, whatever they were before it was written."""


@dataclass(frozen=True)
class Expected:
    """What a file is expected to hold, which helps to find its header."""

    roles_named: Callable[[list[str]], int]
    """Counts the roles (item, time and so on) that a row's cells name, to score it as a header."""
    layout: Layout
    encoding: str | None
    """The encoding to assume for text that isn't Unicode."""
    is_list: bool = False
    """Whether a text file without a header has one value on each line."""
    has_inner_lists: bool = False
    """Whether JSON's lists within lists are read, as text."""


@dataclass(frozen=True)
class Field:
    """A column. One that lies within another is named by its path, like `events.aid`."""

    name: str
    sql: str
    type: str = "varchar"  # TEXT, or DuckDB's id of the values' type
    is_list: bool = False
    is_whole: bool = False  # Each cell is one id, even if it looks like a list.
    is_outer: bool = False  # One value for the whole file: from a folder's name or a JSON wrapper.


@dataclass(frozen=True)
class Source:
    name: str
    table: str
    fields: list[Field]
    place: Callable[[int], str] = "row {}".format
    """Where the n-th row of `table` is in the file, counting from 1."""
    flaws: Mapping[str, str] = field(default_factory=dict)
    """SQL that is true for a row that wasn't parsed properly, and what to say about it."""
    guesses: Sequence[str] = ()
    """The guesses made about the file's format, for the summary."""
    explain: Callable[[str], str | None] = lambda message: None
    """Puts DuckDB's message about a row that it couldn't parse in the user's terms."""
    whole_row: str | None = None
    """SQL for all of a row, where its fields may not cover it."""
    encoding: str | None = None
    is_csv: bool = False
    is_exact: bool = False
    """Whether recsys wrote it, so that its ids and rows are to be taken as they are."""
    first_row: list[str] | None = None
    """The first row, if the file has no header."""

    def sample(self, db: Database, column: Field, size: int = 300) -> list[str]:
        """The first values of a column that aren't missing, as text."""
        value = f"unnest({column.sql})" if column.is_list else column.sql
        values = f"(SELECT trim({value}::VARCHAR) AS value FROM {self.table})"
        return [value for (value,) in db.rows(f"FROM {values} WHERE value <> '' LIMIT {size}")]


@contextmanager
def parsing(name: str, explain: Callable[[str], str | None] | None = None) -> Iterator[None]:
    """Turn whatever DuckDB fails to parse within the block into a message about that file."""
    try:
        yield
    except RecursionError:
        raise InputError(f"Can't read {name}: its values are nested too deeply.") from None
    except duckdb.Error as error:
        cause = str(error).splitlines()[0]
        if isinstance(error, duckdb.OutOfMemoryException) or "/spill" in cause:
            raise  # Running out of memory or disk is not the file's fault.
        # Remove the path of the temporary copy.
        cause = re.sub(r" (in )?file [\"']/.*?[\"']", "", cause, flags=re.IGNORECASE)
        explained = explain and explain(str(error))
        raise InputError(explained or f"Can't read {name}: {cause}") from error


def trimmed(text: str) -> str:
    """SQL for the text without spaces around it. Looking for them is far quicker than `trim`."""
    may_have = f"prefix({text}, ' ') OR suffix({text}, ' ') OR strlen({text}) <> length({text})"
    return f"if({may_have}, trim({text}), {text})"


def fields_of(db: Database, table: str) -> list[Field]:
    relation = db.connection.sql(f"FROM {table}")
    return [
        leaf
        for name, type_ in zip(relation.columns, relation.types, strict=True)
        for leaf in _leaves(name, _quoted(name), type_)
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
    elif str(type_) == "JSON":
        yield Field(name, f"json_extract_string({sql}, '$')", TEXT)
    else:
        yield Field(name, sql, type_.id)


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
