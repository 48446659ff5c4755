"""Read a file of item ids: one on each line, or a table with an item column."""

import csv
import logging
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq

from recsys import files
from recsys.data.layouts import LAYOUTS
from recsys.data.logs.locations import LogFile, find_log
from recsys.data.logs.names import USUAL, spellings
from recsys.data.logs.text import copy_text
from recsys.errors import InputError

_log = logging.getLogger(__name__)

_DELIMITERS = ",;\t|"
_TITLES = 10  # The header is among this many lines.


def read_ids(
    path: files.PathLike, column: str | None, is_known: Callable[[str], bool]
) -> list[str]:
    """`column` names the item column, beside the usual names."""
    names = USUAL["item"] | {"id"} | spellings(column or "")

    def find(header: Sequence[str]) -> int | None:
        """A plain `id` may be the row's own."""
        found = [n for n, cell in enumerate(header) if spellings(cell) & names]
        own = min(found, key=lambda n: spellings(header[n]) == {"id"}, default=None)
        if own is not None:
            _warn_once(str(file), tuple(name for name in header if name and name != header[own]))
        return own

    ids = []
    for file in find_log(path, LAYOUTS["auto"]):
        with files.reading(file):
            ids += _of_parquet(file, find) if file.is_parquet else _of_text(file, find, is_known)
    return ids


@lru_cache
def _warn_once(file: str, unread: tuple[str, ...]) -> None:
    """A server may read the file for each request."""
    if unread:
        names = ", ".join(map(repr, unread[:10]))
        _log.warning("Warning: every row of %s counts, whatever it has in %s.", file, names)


def _of_parquet(file: LogFile, find: Callable[[Sequence[str]], int | None]) -> list[str]:
    table = pq.read_table(pa.BufferReader(file.open().read()))
    if (column := 0 if table.num_columns == 1 else find(table.column_names)) is None:
        raise InputError(f"None of the columns of {file} has a name like `item`.")
    return table.column(column).drop_null().cast(pa.string()).to_pylist()


def _of_text(
    file: LogFile, find: Callable[[Sequence[str]], int | None], is_known: Callable[[str], bool]
) -> list[str]:
    with TemporaryDirectory(prefix="recsys-") as folder:
        data = copy_text(file, None, Path(folder, "ids")).read_bytes()
    if data.startswith(b"PK\3\4") or b"\0" in data:
        raise InputError(f"{file} is not text. Save it as CSV.")
    lines = [line for line in data.decode().split("\n") if line.strip(f"{_DELIMITERS} ")]
    for first, line in enumerate(takewhile(lambda line: not is_known(line), lines[:_TITLES])):
        rows = csv.reader(lines[first:], delimiter=_delimiter(line), skipinitialspace=True)
        if (column := find(next(rows))) is not None:
            cells = (row[column] for row in rows if len(row) > column)
            return [cell if is_known(cell) else cell.strip() for cell in cells if cell.strip()]
        if any(map(is_known, _cells(line))):
            break

    def whole(line: str) -> str:
        """Only a model knows whether a comma or a space is part of an id."""
        if is_known(line) or is_known(line := line.strip()):
            return line
        cells = _cells(line)
        if len(cells) > 1 and any(is_known(cell.strip()) for cell in cells):
            raise InputError(
                f"{file} has the line {line[:60]!r}. Put one id on each line, or give the "
                "columns a header with `item`."
            )
        return cells[0] if len(cells) == 1 else line

    return list(map(whole, lines))


def _delimiter(line: str) -> str:
    return max(_DELIMITERS, key=line.count)


def _cells(line: str) -> list[str]:
    return list(filter(None, next(csv.reader([line], delimiter=_delimiter(line)))))
