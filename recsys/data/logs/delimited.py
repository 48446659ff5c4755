"""CSV and its kin. This finds the separator, the quoting and the header. DuckDB parses the rows."""

import csv
import mmap
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import duckdb

from recsys.data.database import Database
from recsys.data.logs.columns import ColumnFinder
from recsys.data.logs.source import TEXT, Field, Source
from recsys.data.logs.text import MAX_LINE
from recsys.errors import InputError

_SEPARATORS = ("\t", "\x01", "::", ";", "|", ",", " ")  # The first wins a tie.
_OFTEN_UNQUOTED = ("\t", "\x01")
_HEAD = 100  # rows in which the header is sought
_NUMBER_OR_TIME = re.compile(r"\s*\d{4}[\d.:/+TZ -]*")


@dataclass(frozen=True)
class _Row:
    number: int  # as DuckDB counts: with blank lines, and without line breaks within quotes
    line: int
    cells: list[str]


@dataclass(frozen=True)
class DelimitedFile:
    name: str
    path: Path
    separator: str
    escape: str
    """What stands before a quote within quotes. If empty, every separator and line end counts."""

    @classmethod
    def of(cls, db: Database, name: str, path: Path, finder: ColumnFinder) -> "DelimitedFile":
        """With the separator that reveals a header or, failing that, the most even rows."""

        def fit(file: DelimitedFile) -> tuple[int, ...]:
            rows = file._head()
            width, even = _usual_width(rows)
            is_table, is_space = width > 1, file.separator == " "
            return (is_table and not is_space, _header(rows, finder) is not None, is_table, even)

        unquoted = [cls(name, path, each, "") for each in _OFTEN_UNQUOTED]
        best = max([*(cls(name, path, each, '"') for each in _SEPARATORS), *unquoted], key=fit)
        if not best._head():
            is_large = path.stat().st_size > csv.field_size_limit()
            raise InputError(
                f"{name} {'starts with too long a field' if is_large else 'is empty'}."
            )
        forms = [replace(best, escape=escape) for escape in best._escapes()]
        return next((each for each in forms if len(forms) == 1 or each._parses(db, finder)), best)

    def source(self, db: Database, finder: ColumnFinder) -> Source:
        rows = self._head()
        width, _ = _usual_width(rows)
        first = next(row for row in rows if len(row.cells) > 1 or width == 1)
        header = _header(rows, finder) or (first if _looks_like_header(first, rows) else None)
        if header:
            names = [cell.strip() for cell in header.cells]
            while len(names) > width and not names[-1]:
                names.pop()
        else:
            names = list(finder.layout.header)
            names += [f"column {n + 1}" for n in range(len(names), width)]
        skip = header.number if header else 0
        fields = [Field(name, self._value(f"trim(c{n})"), TEXT) for n, name in enumerate(names)]
        quote = db.bind('"' if self.escape else "")
        table = f"""read_csv({db.bind(str(self.path))}, auto_detect = false, header = false,
            skip = {skip}, delim = {db.bind(self.separator)}, quote = {quote},
            escape = {db.bind(self.escape)},
            columns = {{{", ".join(f"c{n}: 'VARCHAR'" for n in range(len(names)))}}},
            max_line_size = {MAX_LINE}, buffer_size = {2 * MAX_LINE}, hive_partitioning = false)"""

        def place(number: int) -> str:
            data = (row for row in self._rows() if row.number > skip and row.cells)
            return _line(islice(data, number - 1, None), f"data row {number}")

        first_row = None if header or finder.layout.header else rows[0].cells
        return Source(self.name, table, fields, place, is_csv=True, first_row=first_row)

    def explain(self, message: str) -> str | None:
        """DuckDB's message about a row that it couldn't parse, in the user's terms."""
        if not (found := re.search(r"CSV Error on Line: (\d+)", message)):
            return None
        cause = "the row can't be parsed."
        if widths := re.search(r"Number of Columns: (\d+) Found: (\d+)", message):
            more = int(widths[2]) > int(widths[1])
            cause = f"the row has {'more' if more else 'fewer'} than {widths[1]} fields."
        elif "unterminated quote" in message:
            cause = "a double quote is not closed where its field ends."
        elif "Invalid unicode" in message:
            cause = "this is not UTF-8. Name the file's encoding, as in --encoding cp1252."
        elif "line size" in message:
            cause = f"a row may have {MAX_LINE >> 20} MB. Is a double quote not closed?"
        rows = islice(self._rows(), int(found[1]) - 1, None)
        return f"{self.name}, {_line(rows, f'line {found[1]}')}: {cause}"

    def _escapes(self) -> Iterator[str]:
        """Those to try. Under quoting, a stray quote would swallow rows, so none goes first."""
        with self.path.open() as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            if self.separator in _OFTEN_UNQUOTED and text.find(b'"') >= 0:
                yield ""
            yield '"'
            if text.find(b'\\"') >= 0:  # as Spark writes
                yield "\\"

    def _parses(self, db: Database, finder: ColumnFinder) -> bool:
        try:
            db.count(self.source(db, finder).table)
        except duckdb.InvalidInputException:
            return False
        return True

    def _value(self, cell: str) -> str:
        if not self.escape:
            inside = f"""trim(replace({cell}[2:-2], '""', '"'))"""
            cell = f"""if(regexp_full_match({cell}, '"([^"]|"")*"'), {inside}, {cell})"""
        return rf"nullif(nullif({cell}, ''), '\N')"

    def _head(self) -> list[_Row]:
        return [row for row in islice(self._rows(), _HEAD) if any(row.cells)]

    def _rows(self) -> Iterator[_Row]:
        """These end early at a field that is too long for the `csv` module."""
        with self.path.open(encoding="utf-8", errors="replace") as file, suppress(csv.Error):
            reader = csv.reader(
                (line.replace(self.separator, "\x1f") for line in file),
                delimiter="\x1f",
                quoting=csv.QUOTE_MINIMAL if self.escape else csv.QUOTE_NONE,
                escapechar="\\" if self.escape == "\\" else None,
                skipinitialspace=True,
            )
            line = 1
            for number, cells in enumerate(reader, 1):
                cells = cells if self.escape else [cell.strip('"') for cell in cells]
                yield _Row(number, line, [cell.replace("\x1f", self.separator) for cell in cells])
                line = reader.line_num + 1


def _line(rows: Iterable[_Row], otherwise: str) -> str:
    return next((f"line {row.line}" for row in rows), otherwise)


def _usual_width(rows: list[_Row]) -> tuple[int, int]:
    """The commonest number of cells, and how many rows have it."""
    widths = Counter(len(row.cells) for row in rows)
    return max(widths.items(), key=lambda pair: pair[::-1], default=(1, 0))


def _header(rows: list[_Row], finder: ColumnFinder) -> _Row | None:
    """The row that names the most roles. One name is enough only in the first row.

    Only titles, which fill fewer cells, may stand above it: no row of data is skipped.
    """
    possible, widest = [], 1
    for row in rows:
        filled = sum(bool(cell.strip()) for cell in row.cells)
        if filled > widest and not any(map(_NUMBER_OR_TIME.fullmatch, row.cells)):
            possible.append(row)
        widest = max(widest, filled)
    best = max(possible, key=lambda row: finder.roles_named(row.cells), default=None)
    if best is None or finder.roles_named(best.cells) < (1 if best is rows[0] else 2):
        return None
    return best


def _looks_like_header(first: _Row, rows: list[_Row]) -> bool:
    """No cell of it starts with a digit, and one of every later row does."""
    numeric = [any(cell.strip()[:1].isdigit() for cell in row.cells) for row in rows]
    place = rows.index(first)
    return not numeric[place] and all(numeric[place + 1 :]) and place + 1 < len(rows)
