"""Write recommendations to a file, a batch at a time."""

from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

from recsys import files
from recsys.errors import InputError


def schema_for(owner: str) -> pa.Schema:
    """`owner` is "user" or "session"."""
    return pa.schema(
        {owner: pa.string(), "rank": pa.int32(), "item": pa.string(), "score": pa.float32()}
    )


def write_lists(path: Path, schema: pa.Schema, tables: Iterator[pa.Table]) -> int:
    """Returns the number of rows. The file is whole or absent."""
    suffix, rows = path.suffix.lower(), 0
    if suffix not in (".parquet", ".csv") or path.is_dir():
        raise InputError(f"{path} must be a file whose name ends in .parquet or .csv.")
    if path.exists() and path.stat().st_size:
        with files.reading(path):
            found = pyarrow.csv.open_csv(path).schema if suffix == ".csv" else pq.read_schema(path)
        if found.names[1:] != schema.names[1:]:
            raise InputError(
                f"{path} exists and holds no recommendations. Choose another --output."
            )
    files.make_folder(path.parent)
    writer_type = pyarrow.csv.CSVWriter if suffix == ".csv" else pq.ParquetWriter
    with files.replacing(path) as partial, writer_type(str(partial), schema) as writer:
        for table in tables:
            writer.write_table(_without_formulas(table) if suffix == ".csv" else table)
            rows += len(table)
    return rows


def _without_formulas(table: pa.Table) -> pa.Table:
    """A spreadsheet would run an id such as `=1+1`, even in quotes, unless an apostrophe leads."""
    columns = {name: table[name] for name in table.column_names}
    for name in (table.column_names[0], "item"):
        columns[name] = pc.replace_substring_regex(table[name], r"^([=+\-@\t\r])", r"'\1")
    return pa.table(columns)
