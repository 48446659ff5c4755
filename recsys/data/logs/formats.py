"""Open a file with the reader that its first bytes call for."""

import glob
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from recsys import files
from recsys.data.database import Database
from recsys.data.logs import sequence_files
from recsys.data.logs.columns import ColumnFinder
from recsys.data.logs.delimited import DelimitedFile
from recsys.data.logs.json_lines import json_source
from recsys.data.logs.locations import LogFile
from recsys.data.logs.source import Field, Source, fields_of
from recsys.data.logs.text import copy_text, encoding_of
from recsys.errors import InputError

_REFUSED = {
    b"PK\x03\x04": "a zip archive or a workbook. Unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook. Save the sheet as CSV",
    b"\x1f\x8b": "compressed, and its name must end in .gz",
    b"Obj\x01": "Avro. Export it as Parquet",
}
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


@contextmanager
def frame_source(db: Database, table: pa.Table) -> Iterator[Source]:
    try:
        db.connection.register("frame", table)
        yield Source("the table", "frame", fields_of(db, "frame"))
    except duckdb.Error as error:
        raise InputError(f"Can't read the table: {_cause(error)}") from error


@contextmanager
def file_source(db: Database, file: LogFile, label: str, finder: ColumnFinder) -> Iterator[Source]:
    """Whatever DuckDB fails to parse within the block becomes a message about `file`.

    `label` tells this file's sessions from those of others, where they have no ids.
    """
    with TemporaryDirectory(dir=db.scratch) as folder:
        copy, delimited = Path(folder) / "log", None
        try:
            source = _binary(db, file, label, copy) or _text(db, file, label, copy, finder)
            if isinstance(source, DelimitedFile):
                delimited, source = source, source.source(db, finder)
            partitions = [
                Field(key, f"nullif({db.bind(value)}, '{_NO_PARTITION}')", is_partition=True)
                for key, value in file.partitions.items()
            ]
            yield replace(source, fields=source.fields + partitions)
        except RecursionError:
            raise InputError(f"Can't read {file}: its values are nested too deeply.") from None
        except duckdb.Error as error:
            cause = _cause(error).replace(str(copy), str(file))
            explained = delimited and delimited.explain(str(error))
            raise InputError(explained or f"Can't read {file}: {cause}") from error


def _cause(error: duckdb.Error) -> str:
    """Raises the error again if it is a lack of room, and so not the log's fault."""
    line = str(error).splitlines()[0]
    if isinstance(error, duckdb.OutOfMemoryException) or "/spill" in line:
        raise error
    return line


def _binary(db: Database, file: LogFile, label: str, copy: Path) -> Source | None:
    with files.reading(file), file.open() as stream:
        start = stream.read(8)
    for magic, kind in _REFUSED.items():
        if start.startswith(magic):
            raise InputError(f"{file} is {kind}.")
    if re.match(rb"\x80[\x02-\x05]", start):
        return sequence_files.session_pickle(db, file, label)
    if start.startswith(b"PAR1"):
        if file.is_local and file.is_parquet:
            copy = Path(file.path)
        else:
            with file.open() as stream, copy.open("wb") as out:
                shutil.copyfileobj(stream, out)
    elif start.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        _arrow_to_parquet(file, copy, is_stream=start[0] == 0xFF)
    else:
        return None
    table = f"read_parquet({db.bind(glob.escape(str(copy)))}, hive_partitioning = false)"
    return Source(str(file), table, fields_of(db, table))


def _arrow_to_parquet(file: LogFile, copy: Path, *, is_stream: bool) -> None:
    """DuckDB reads Arrow files only with an extension that it would have to download."""
    with files.reading(file), file.stored() as opened:
        if is_stream:
            reader = batches = pa.ipc.open_stream(opened)
        else:
            reader = pa.ipc.open_file(opened)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        with pq.ParquetWriter(copy, reader.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)


def _text(
    db: Database, file: LogFile, label: str, copy: Path, finder: ColumnFinder
) -> Source | DelimitedFile:
    name, encoding = str(file), finder.options.encoding
    if "encoding" in finder.earlier.options:
        with files.reading(file):
            encoding = encoding_of(file, encoding)
    with copy_text(file, encoding, copy).open("rb") as text:
        json_start = re.match(rb"\s*(\[\s*)?\{\s*\"", text.read(4096))
    if json_start:
        return json_source(db, name, copy, is_array=bool(json_start[1]))
    if finder.layout.lines == "users":
        return sequence_files.user_lines(db, name, copy)
    if finder.layout.lines == "sessions":
        other = file.times_file()
        times = copy_text(other, encoding, copy.with_name("times")) if other else None
        return sequence_files.session_lines(db, name, label, copy, times)
    return DelimitedFile.of(db, name, copy, finder)
