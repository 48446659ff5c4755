"""Write recommendations to a file, a batch at a time."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from pathlib import PurePath
from typing import IO, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from recsys.core.arguments import argument
from recsys.core.errors import InputError
from recsys.data import list_files
from recsys.storage import files
from recsys.storage.files import StoragePath

_PROSE = ("title", "reason")


class Encoded(NamedTuple):
    """A chunk of output rows, encoded by the worker that scored them to unload the writer."""

    rows: int
    content: pa.Table | pa.Buffer  # a Parquet file's row group, or a CSV file's lines


def schema_for(
    owner: str, *, titles: bool, reasons: bool = False, source: bool = False
) -> pa.Schema:
    """Return the file's columns. The first is named `owner`, such as "user" or "session"."""
    columns = {owner: pa.string(), "rank": pa.int32(), "item": pa.string(), "score": pa.float32()}
    if titles:
        columns["title"] = pa.string()
    if reasons:
        columns |= {"reason": pa.string(), "reason_item": pa.string()}
    if source:
        columns["source"] = pa.string()
    return pa.schema(columns)


def encoder_for(path: StoragePath) -> Callable[[pa.Table], Encoded]:
    return _as_row_group if _suffix(path) == ".parquet" else _as_lines


def write_lists(path: StoragePath, schema: pa.Schema, parts: Iterable[Encoded]) -> int:
    """Write the parts to a CSV or Parquet file, atomically. Returns the number of rows."""
    suffix, rows = _suffix(path), 0

    def names(file: IO[bytes]) -> list[str]:
        if suffix == ".parquet":
            return pq.read_schema(file).names
        header = file.read(4096).splitlines()[0] + b"\n"
        return pyarrow.csv.read_csv(pa.BufferReader(header)).column_names

    has_bytes = path.exists() and files.read(path, lambda file: file.read(1))
    if has_bytes and not list_files.is_header(files.read(path, names)):
        raise InputError(
            f"{path} exists and holds no recommendations. Choose another {argument('output')}."
        )
    with files.replacing(path) as partial, partial.open("wb") as file, ExitStack() as stack:
        if suffix == ".parquet":
            write = stack.enter_context(pq.ParquetWriter(file, schema)).write_table
        else:
            pyarrow.csv.write_csv(schema.empty_table(), file)
            write = file.write
        for part in parts:
            write(part.content)
            rows += part.rows
    return rows


def _suffix(path: StoragePath) -> str:
    if (suffix := PurePath(path.name).suffix.lower()) not in (".parquet", ".csv") or path.is_dir():
        raise InputError(f"{path} must be a file whose name ends in .parquet or .csv.")
    return suffix


def _as_row_group(table: pa.Table) -> Encoded:
    return Encoded(len(table), table)


def _as_lines(table: pa.Table) -> Encoded:
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(
        _escaped_for_spreadsheets(table), sink, pyarrow.csv.WriteOptions(include_header=False)
    )
    return Encoded(len(table), sink.getvalue())


def _escaped_for_spreadsheets(table: pa.Table) -> pa.Table:
    """Escape text against formula injection, and strip control characters from prose."""
    columns = {name: table[name] for name in table.column_names}
    for name, column in columns.items():
        if name in _PROSE:
            column = pc.replace_substring_regex(column, r"\p{Cc}", " ")
        if column.type == pa.string():
            columns[name] = list_files.escaped(column)
    return pa.table(columns)
