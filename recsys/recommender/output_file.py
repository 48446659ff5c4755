"""Write recommendations to a file, a batch at a time."""

from collections.abc import Iterable
from pathlib import PurePath
from typing import IO

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from recsys.core.arguments import argument
from recsys.core.errors import InputError
from recsys.data import list_files
from recsys.storage import files
from recsys.storage.files import StoragePath


def schema_for(owner: str) -> pa.Schema:
    """Return the file's columns. The first is named `owner`, such as "user" or "session"."""
    return pa.schema(
        {owner: pa.string(), "rank": pa.int32(), "item": pa.string(), "score": pa.float32()}
    )


def write_lists(path: StoragePath, schema: pa.Schema, tables: Iterable[pa.Table]) -> int:
    """Write the tables to a CSV or Parquet file, atomically. Returns the number of rows."""
    suffix, rows = PurePath(path.name).suffix.lower(), 0
    if suffix not in (".parquet", ".csv") or path.is_dir():
        raise InputError(f"{path} must be a file whose name ends in .parquet or .csv.")

    def names(file: IO[bytes]) -> list[str]:
        if suffix == ".parquet":
            return pq.read_schema(file).names
        header = file.read(4096).splitlines()[0] + b"\n"
        return pyarrow.csv.read_csv(pa.BufferReader(header)).column_names

    has_bytes = path.exists() and files.read(path, lambda file: file.read(1))
    if has_bytes and files.read(path, names)[1:] != schema.names[1:]:
        raise InputError(
            f"{path} exists and holds no recommendations. Choose another {argument('output')}."
        )
    writer_type = pyarrow.csv.CSVWriter if suffix == ".csv" else pq.ParquetWriter
    with files.replacing(path) as partial, writer_type(str(partial), schema) as writer:
        for table in tables:
            writer.write_table(_without_formulas(table) if suffix == ".csv" else table)
            rows += len(table)
    return rows


def _without_formulas(table: pa.Table) -> pa.Table:
    columns = {name: table[name] for name in table.column_names}
    ids = (table.column_names[0], "item")
    return pa.table(columns | {name: list_files.escaped(table[name]) for name in ids})
