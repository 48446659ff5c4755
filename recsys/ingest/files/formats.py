"""Open each file of a log or an id list, choosing the reader by its first bytes."""

import glob
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq

from recsys.core.errors import InputError
from recsys.ingest.database import Database
from recsys.ingest.files import sequence_files
from recsys.ingest.files.delimited import DelimitedFile
from recsys.ingest.files.json_files import json_source
from recsys.ingest.files.locations import Log
from recsys.ingest.files.log_file import LogFile
from recsys.ingest.files.source import Expected, Field, Source, fields_of, parsing
from recsys.ingest.files.text import copy_text
from recsys.ingest.files.workbook import copy_sheets
from recsys.storage import files

_REFUSED = {
    b"\xd0\xcf\x11\xe0": "an old or a locked workbook. Save it as .xlsx or CSV, without a password",
    b"\x1f\x8b": "compressed, and its name must end in .gz",
    b"\xfd7zXZ": "compressed, and its name must end in .xz",
    b"\x28\xb5\x2f\xfd": "compressed, and its name must end in .zst",
    b"7z\xbc\xaf": "a 7-Zip archive. Unpack it",
    b"Rar!\x1a": "a RAR archive. Unpack it",
    b"Obj\x01": "Avro. Export it as Parquet",
}
_OF_RETURNS = re.compile("return|refund|cancel", re.IGNORECASE)
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


def open_sources(db: Database, log: Log, expected: Expected, label: str = "") -> Iterator[Source]:
    """Yield a `Source` for each file, sheet or frame. Each is valid until the next is yielded.

    `label` prefixes generated session ids, to keep them distinct from another log's.
    """
    if isinstance(log, pa.Table):
        with parsing("the table"):
            db.connection.register("frame", log)
            fields = fields_of(db, "frame")
        yield Source("the table", "frame", fields)
        return
    for number, file in enumerate((file for file in log if not file.is_note), 1):
        with TemporaryDirectory(dir=db.scratch, ignore_cleanup_errors=True) as folder:
            with parsing(str(file)):
                sources = _open(db, file, expected, f"{label}{number}", Path(folder))
            partitions = [
                Field(key, f"nullif({db.bind(value)}, '{_NO_PARTITION}')", is_outer=True)
                for key, value in file.partitions.items()
            ]
            yield from (replace(source, fields=source.fields + partitions) for source in sources)


def _open(
    db: Database, file: LogFile, expected: Expected, label: str, folder: Path
) -> list[Source]:
    name, path = str(file), file.local_content(folder / "content")
    with files.reading(name), path.open("rb") as stream:
        start = stream.read(8)
    for magic, kind in _REFUSED.items():
        if start.startswith(magic):
            raise InputError(f"{name} is {kind}.")
    if start.startswith(b"PK\x03\x04"):
        return _sheets(db, name, path, expected, folder)
    if re.match(rb"\x80[\x02-\x05]", start):
        return [sequence_files.session_pickle(db, name, label, path)]
    if start.startswith((b"ARROW1", b"\xff\xff\xff\xff")):
        with files.reading(name):
            path = _arrow_to_parquet(path, folder / "table", is_stream=start[0] == 0xFF)
    elif not start.startswith(b"PAR1"):
        return [_text(db, file, path, expected, label, folder)]
    table = f"read_parquet({db.bind(glob.escape(str(path)))}, hive_partitioning = false)"
    return [Source(name, table, fields_of(db, table))]


def _arrow_to_parquet(path: Path, copy: Path, *, is_stream: bool) -> Path:
    """Copy an Arrow file as Parquet. To read Arrow, DuckDB would have to download an extension."""
    with pa.OSFile(str(path)) as opened:
        if is_stream:
            reader = batches = pa.ipc.open_stream(opened)
        else:
            reader = pa.ipc.open_file(opened)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        with pq.ParquetWriter(copy, reader.schema) as writer:
            for batch in batches:
                writer.write_batch(batch)
    return copy


def _sheets(db: Database, name: str, path: Path, expected: Expected, folder: Path) -> list[Source]:
    """The sheets whose headers name the most roles. Others may be a summary or a catalogue."""
    sheets = {
        title: DelimitedFile.of(db, f"{name}, sheet {title!r}", copy, expected).source(db, expected)
        for title, copy in copy_sheets(name, path, folder).items()
    }
    roles = {t: expected.roles_named([f.name for f in sheet.fields]) for t, sheet in sheets.items()}
    read = [title for title in sheets if roles[title] == max(roles.values())]
    read = [title for title in read if not _OF_RETURNS.search(title)] or read
    skipped = [
        f"the sheet {title!r} is not part of the log" for title in sheets if title not in read
    ]
    joined = [f"the log is the sheets {', '.join(map(repr, read))}"] if len(read) > 1 else []
    return [replace(sheets[t], guesses=[*sheets[t].guesses, *joined, *skipped]) for t in read]


def _text(
    db: Database, file: LogFile, path: Path, expected: Expected, label: str, folder: Path
) -> Source:
    name = str(file)
    text = copy_text(name, path, expected.encoding, folder / "text")
    if text.is_json:
        source = json_source(db, name, text.path, expected)
    elif expected.layout.lines == "users":
        source = sequence_files.user_lines(db, name, text.path)
    elif expected.layout.lines == "sessions":
        times = None
        if other := file.times_file():
            content = other.local_content(folder / "content")
            times = copy_text(str(other), content, expected.encoding, folder / "times").path
        source = sequence_files.session_lines(db, name, label, text.path, times)
    else:
        source = DelimitedFile.of(db, name, text.path, expected).source(db, expected)
    return replace(source, encoding=text.encoding)
