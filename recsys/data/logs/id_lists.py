"""Read a file of item ids: one on each line, or a table with an item column."""

import csv
import io
import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from decimal import Decimal
from itertools import zip_longest
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq

from recsys import files
from recsys.data.ids.column_names import item_rank, means_for_sale
from recsys.data.ids.objects import table_of
from recsys.data.ids.tables import Table
from recsys.data.layouts import LAYOUTS
from recsys.data.logs.locations import LogFile, find_log
from recsys.data.logs.text import copy_text, encoding_of
from recsys.data.vocabulary import Vocabulary
from recsys.errors import InputError

_DELIMITERS = ",;\t|"
_OF_CSV = re.compile(f'[{_DELIMITERS}"]')
_TITLES = 20  # The header is among this many lines.
_JSON = re.compile(r'\s*(\[\s*([]\["{]|-?[\d.]+\s*[],]|null)|\{\s*["}])')


def read_tables(
    path: files.PathLike, items: Vocabulary, column: str | None, encoding: str | None
) -> Iterator[Table]:
    """A table for each file at `path`. `column` and `encoding` are those of the training log."""
    if not os.fspath(path):
        raise InputError("The path of a file of ids is empty.")
    for file in find_log(path, LAYOUTS["auto"]):
        with files.reading(file):
            table = _binary(file) or _text(file, items, column, encoding)
        for key, value in file.partitions.items():
            if means_for_sale(key) is not None:
                cells = [value] * len(table.columns[0])
                table = replace(table, header=[*table.header, key], columns=[*table.columns, cells])
        yield table


def _binary(file: LogFile) -> Table | None:
    with file.open() as stream:
        data = stream.read()
    if data.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{file} is a workbook or an archive, not text. Save it as CSV.")
    if data.startswith(b"PAR1"):
        return Table.of_arrow(str(file), pq.read_table(pa.BufferReader(data)))
    for magic, opened in ((b"ARROW1", pa.ipc.open_file), (b"\xff" * 4, pa.ipc.open_stream)):
        if data.startswith(magic):
            return Table.of_arrow(str(file), opened(data).read_all())
    return None


def _text(file: LogFile, items: Vocabulary, column: str | None, log_encoding: str | None) -> Table:
    name, encoding = str(file), encoding_of(file, log_encoding)
    with TemporaryDirectory(prefix="recsys-") as folder:
        data = copy_text(file, encoding, Path(folder, "ids")).read_bytes()
    text = data.decode(errors="replace")
    if "\0" in text or text.encode() != data:
        raise InputError(f"{file} is not text in {encoding}. Save it as CSV in UTF-8.")
    lines = text.split("\n")
    if _JSON.match(text) and lines[0] not in items:
        table = _of_json(name, text, column)
    elif (header := _header(lines, items, column)) is None:
        table = _of_lines(name, lines, 0, items)
    elif _delimiter(lines[header]) not in lines[header]:
        table = _of_lines(name, lines, header + 1, items)
    else:
        table = _of_rows(name, lines, header, items, column)
    return replace(table, encoding=encoding)


def _of_json(name: str, text: str, column: str | None) -> Table:
    """An array of ids or of objects, maybe within an object, or an object on each line."""
    try:
        value = json.loads(text, parse_float=Decimal)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        value = [json.loads(line, parse_float=Decimal) for line in text.split("\n") if line.strip()]
    if isinstance(value, dict):
        lists = [each for each in value.values() if isinstance(each, list)]
        if any(item_rank(key, column) and not isinstance(value[key], list | dict) for key in value):
            value = [value]
        elif len(lists) == 1:
            [value] = lists
    return table_of(value, name, column)


def _header(lines: list[str], items: Vocabulary, column: str | None) -> int | None:
    """The fullest line that names an item column, above the first line that has a known id."""
    filled = {}
    for n, line in enumerate(lines[:_TITLES]):
        cells = _cells(line)
        others = [cell for cell in cells if not item_rank(cell, column)]
        if line in items or any(cell in items for cell in (others if len(cells) > 1 else cells)):
            break
        if len(others) < len(cells):
            filled[n] = len(cells)
    return max(filled, key=filled.__getitem__, default=None)


def _of_lines(name: str, lines: list[str], first: int, items: Vocabulary) -> Table:
    """Only the model's ids tell whether a comma is part of an id."""
    ids = []
    for number, line in enumerate(lines[first:], first + 1):
        cells = [line] if line in items else _cells(line)
        if len(cells) > 1 and any(cell in items for cell in cells):
            raise InputError(
                f"{name}, line {number}, is {line[:60]!r}. Put one id on each line, or give the "
                "columns a header with `item`."
            )
        ids += cells if len(cells) < 2 else [line.strip()]
    return Table(name, ["item"], [ids])


def _of_rows(
    name: str, lines: list[str], first: int, items: Vocabulary, column: str | None
) -> Table:
    # Spaces after a closing quote are no part of a cell, and strict parsing refuses them.
    delimiter = _delimiter(lines[first])
    text = re.sub(rf'" +(?=[{delimiter}\n]|\Z)', '"', "\n".join(lines[first:]))
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        header, rows = [cell.strip() for cell in next(reader)], []
        width = max(n for n, cell in enumerate(header, 1) if cell)
        for cells in reader:
            row = [
                cell if (bare := cell.strip()) != cell and cell in items else bare for cell in cells
            ]
            if any(row[len(header) :]):
                raise csv.Error(f"the row has more than {len(header)} fields")
            if len(row) < width and _is_shifted(row, header, items, column):
                raise csv.Error(f"the row has fewer than {width} fields")
            if any(row) and row != header:
                rows.append(row[: len(header)])
    except csv.Error as error:
        raise InputError(
            f"{name}, line {first + reader.line_num}: {error}. Check its separators and quotes."
        ) from None
    columns = zip_longest(header, *rows, fillvalue="")
    return Table(name, header, [column[1:] for column in columns])


def _is_shifted(row: list[str], header: list[str], items: Vocabulary, column: str | None) -> bool:
    """Whether a short row has a known id, but not in an item column."""
    holding = [name for name, cell in zip(header, row, strict=False) if cell in items]
    return bool(holding) and not any(item_rank(name, column) for name in holding)


def _delimiter(line: str) -> str:
    return max(_DELIMITERS, key=re.sub(r'"[^"]*"', "", line).count)


def _cells(line: str) -> list[str]:
    """The cells of a line that aren't empty."""
    if not _OF_CSV.search(line):
        return [line.strip()] if line.strip() else []
    [row] = csv.reader([line], delimiter=_delimiter(line), skipinitialspace=True)
    return [cell.strip() for cell in row if cell.strip()]
