"""Detect a delimited file's separator, quoting and header. DuckDB then parses the rows."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from mmap import ACCESS_READ, mmap
from pathlib import Path

import duckdb

from recsys.core.errors import InputError
from recsys.data import list_files
from recsys.ingest.database import Database
from recsys.ingest.files.source import MAX_COLUMNS, TEXT, Expected, Field, Source, trimmed
from recsys.ingest.files.text import MAX_LINE

_SEPARATORS = ("\t", "\x01", "::", ";", "|", ",", " ")  # The first wins a tie.
_OFTEN_UNQUOTED = ("\t", "\x01")
_NO_SEPARATOR = "\x1e"  # for a file with one value on each line
_STRAY_QUOTE = "a double quote opens a field that takes in the next rows. Remove it or close it"
_HEAD = 100  # rows in which the header is sought
_NUMBER_OR_TIME = re.compile(r"\s*\d{4}[\d.:/+TZ -]*")


@dataclass(frozen=True)
class _Row:
    number: int  # as DuckDB counts: with blank lines, and without line breaks within quotes
    line: int
    cells: list[str]


@dataclass(frozen=True)
class DelimitedFile:
    """A text file in UTF-8, with the separator and the quoting that it is read by."""

    name: str
    path: Path
    separator: str
    escape: str
    """The character that escapes a quote inside quotes. If empty, quoting is off."""

    @classmethod
    def of(cls, db: Database, name: str, path: Path, expected: Expected) -> "DelimitedFile":
        """Choose the separator that reveals a header, or else that gives rows of equal width."""

        def fit(file: DelimitedFile) -> tuple[int, ...]:
            rows = file._head()
            width, even = _usual_width(rows)
            is_table, is_space = width > 1, file.separator == " "
            return (is_table and not is_space, _header(rows, expected) is not None, is_table, even)

        separators = [each for each in _SEPARATORS if each != " " or not expected.is_list]
        unquoted = [cls(name, path, each, "") for each in _OFTEN_UNQUOTED]
        best = max([*(cls(name, path, each, '"') for each in separators), *unquoted], key=fit)
        if expected.is_list and not _header(best._head(), expected):
            return cls(name, path, _NO_SEPARATOR, "")
        if not best._head():
            is_large = path.stat().st_size > csv.field_size_limit()
            raise InputError(
                f"{name} {'starts with too long a field' if is_large else 'is empty'}."
            )
        forms = [replace(best, escape=escape) for escape in best._escapes()]
        return next((each for each in forms if len(forms) == 1 or each._parses(db, expected)), best)

    def source(self, db: Database, expected: Expected) -> Source:
        rows = self._head()
        header, names = self._columns(rows, expected)
        skip = header.number if header else 0
        is_exact = list_files.is_header(names)
        cells = [f"c{n}" for n in range(len(names))]
        values = [self._exact_value(db, c) if is_exact else self._value(c) for c in cells]
        quote = db.bind('"' if self.escape else "")
        table = f"""read_csv({db.bind(str(self.path))}, auto_detect = false, header = false,
            skip = {skip}, delim = {db.bind(self.separator)}, quote = {quote},
            escape = {db.bind(self.escape)},
            columns = {{{", ".join(f"{cell}: 'VARCHAR'" for cell in cells)}}},
            max_line_size = {MAX_LINE}, buffer_size = {2 * MAX_LINE}, hive_partitioning = false)"""

        def place(number: int) -> str:
            data = (row for row in self._rows() if row.number > skip and row.cells)
            return _line(islice(data, number - 1, None), f"data row {number}")

        has_names = header or expected.layout.header or not rows
        guesses = [] if self.separator == "," else [f"the separator is {self.separator!r}"]
        if not has_names:
            guesses.append("there is no known header, so the first row is data")
        elif header and header is not rows[0]:
            guesses.append(f"the header is line {header.line}, and what is above it is a title")
        may_swallow = self.escape and not is_exact and self._has(b'"')
        return Source(
            self.name,
            table,
            [Field(name, value, TEXT) for name, value in zip(names, values, strict=True)],
            place,
            {self._swallows_rows(db, cells): _STRAY_QUOTE} if may_swallow else {},
            guesses,
            self.explain,
            is_csv=True,
            is_exact=is_exact,
            first_row=None if has_names else rows[0].cells,
        )

    def _columns(self, rows: list[_Row], expected: Expected) -> tuple[_Row | None, list[str]]:
        """The header, if there is one, and the name of each column."""
        if self.separator == _NO_SEPARATOR:
            return None, [""]
        width, _ = _usual_width(rows)
        if width > MAX_COLUMNS:
            raise InputError(f"{self.name} has {width:,} columns. The limit is {MAX_COLUMNS:,}.")
        first = next(row for row in rows if len(row.cells) > 1 or width == 1)
        header = _header(rows, expected) or (first if _looks_like_header(first, rows) else None)
        if header is None:
            known = expected.layout.header
            return None, [*known, *(f"column {n + 1}" for n in range(len(known), width))]
        names = [cell.strip() for cell in header.cells[:MAX_COLUMNS]]
        while len(names) > width and not names[-1]:
            names.pop()
        return header, names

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
        elif "line size" in message:
            cause = f"a row may have {MAX_LINE >> 20} MB. Is a double quote not closed?"
        rows = islice(self._rows(), int(found[1]) - 1, None)
        return f"{self.name}, {_line(rows, f'line {found[1]}')}: {cause}"

    def _escapes(self) -> Iterator[str]:
        """Yield the `escape` values to try. No quoting is first: a stray quote swallows rows."""
        if self.separator in _OFTEN_UNQUOTED and self._has(b'"'):
            yield ""
        yield '"'
        if self._has(b'\\"'):  # as Spark writes
            yield "\\"

    def _has(self, text: bytes) -> bool:
        with self.path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as content:
            return content.find(text) >= 0

    def _swallows_rows(self, db: Database, cells: list[str]) -> str:
        """SQL that is true where a stray quote has merged several rows into one cell.

        Such a cell has a row's worth of separators per line break. A separator before a space
        counts as punctuation.
        """
        separator, others = db.bind(self.separator), len(cells) - 1
        tests = []
        for cell in cells:
            breaks = f"len(string_split({cell}, chr(10))) - 1"
            tight = f"len(string_split(replace({cell}, {separator} || ' ', ''), {separator})) - 1"
            enough = f"{tight} >= ({breaks}) * {others} AND ({others} > 1 OR {breaks} > 2)"
            tests.append(f"if(contains({cell}, chr(10)), {enough}, false)")
        return f"list_bool_or([{', '.join(tests)}])"

    def _parses(self, db: Database, expected: Expected) -> bool:
        try:
            db.count(self.source(db, expected).table)
        except duckdb.InvalidInputException:
            return False
        return True

    def _exact_value(self, db: Database, cell: str) -> str:
        return rf"regexp_replace({cell}, {db.bind(list_files.ESCAPED)}, '\1')"

    def _value(self, cell: str) -> str:
        cell = trimmed(cell)
        if not self.escape:
            inside = f"""trim(replace({cell}[2:-2], '""', '"'))"""
            cell = f"""if(regexp_full_match({cell}, '"([^"]|"")*"'), {inside}, {cell})"""
        return rf"nullif(nullif({cell}, ''), '\N')"

    def _head(self) -> list[_Row]:
        return [row for row in islice(self._rows(), _HEAD) if any(row.cells)]

    def _rows(self) -> Iterator[_Row]:
        """Yield the rows as the `csv` module parses them, up to a field that is too long for it."""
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


def _header(rows: list[_Row], expected: Expected) -> _Row | None:
    """Find the header: the row that names the most roles, at least two unless it is first.

    Only title rows, which fill fewer cells, may precede it, so that no data row is skipped.
    """
    possible, widest = [], 0
    for row in rows:
        filled = sum(bool(cell.strip()) for cell in row.cells)
        numbers = list(filter(_NUMBER_OR_TIME.fullmatch, row.cells))
        # Columns like `2024` or `1023` may follow one like `sku`.
        may_be_names = row is rows[0] and all(len(cell) == 4 for cell in numbers)
        has_data = numbers and not (may_be_names and expected.roles_named(row.cells[:1]) > 1)
        if filled > widest and len(row.cells) > 1 and not has_data:
            possible.append(row)
        widest = max(widest, filled)
    best = max(reversed(possible), key=lambda row: expected.roles_named(row.cells), default=None)
    if best is None or expected.roles_named(best.cells) < (1 if best is rows[0] else 2):
        return None
    return best


def _looks_like_header(first: _Row, rows: list[_Row]) -> bool:
    """Whether no cell of the `first` row starts with a digit, but one of every later row does."""
    numeric = [any(cell.strip()[:1].isdigit() for cell in row.cells) for row in rows]
    place = rows.index(first)
    return not numeric[place] and all(numeric[place + 1 :]) and place + 1 < len(rows)
