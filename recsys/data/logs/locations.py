"""Find the files of a log: by path, address, glob or folder."""

import glob
import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import takewhile
from pathlib import PurePosixPath
from typing import Any, Self, TypeAlias
from urllib.parse import unquote

import pyarrow as pa
from fsspec.implementations.arrow import ArrowFSWrapper
from pyarrow import fs

from recsys import files
from recsys.data.dataset import CONTENT
from recsys.data.layouts import Layout
from recsys.errors import InputError
from recsys.remote import file_system, in_large_reads, retried

_TIMES = "_timestamp"
_NOTES = re.compile(r"(^|/)[._]|manifest(\.json)?$")  # like _SUCCESS and .part-0.crc
_TABLE_LOGS = {"_delta_log": "Delta", ".hoodie": "Hudi"}
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_EMPTY_ARCHIVE = 512  # bytes, at most


@dataclass(frozen=True)
class LogFile:
    system: fs.FileSystem
    path: str
    scheme: str = ""

    def __str__(self) -> str:
        """Without the keys and settings that an address may hold."""
        return self.scheme + self.path

    @property
    def is_local(self) -> bool:
        return isinstance(self.system, fs.LocalFileSystem)

    @property
    def partitions(self) -> dict[str, str]:
        """From the folders right above the file that are named like `date=2024-03-01`."""
        folders = takewhile(lambda part: "=" in part, PurePosixPath(self.path).parts[-2::-1])
        pairs = (folder.split("=", 1) for folder in reversed(list(folders)))
        return {unquote(key): unquote(value) for key, value in pairs}

    @cached_property
    def is_parquet(self) -> bool:
        """As it is stored: `a.parquet.gz` is often Parquet whose pages are compressed."""
        start = retried(str(self), lambda: self.system.open_input_file(self.path).read(4))
        return bool(start == b"PAR1")

    def times_file(self) -> Self | None:
        """The GNG-ODE release has the times of `train.txt` in `train_timestamp.txt`."""
        other = replace(self, path=re.sub(r"(\.[^/]*)?$", rf"{_TIMES}\1", self.path, count=1))
        info = retried(str(other), partial(self.system.get_file_info, other.path))
        return other if info.is_file else None

    def digest(self) -> str:
        with files.reading(self), self.stored() as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def open(self) -> pa.NativeFile:
        """The content, decompressed if its name says so."""
        codec = None if self.is_parquet else _CODECS.get(PurePosixPath(self.path).suffix)
        return pa.input_stream(self.stored(), codec)

    def stored(self) -> pa.NativeFile:
        file = retried(str(self), partial(self.system.open_input_file, self.path))
        return file if self.is_local else pa.PythonFile(in_large_reads(str(self), file), "r")


Log: TypeAlias = list[LogFile] | pa.Table


def find_log(log: Any, layout: Layout) -> Log:
    """Take paths or addresses, or anything that Arrow can make a table of."""
    places = log if isinstance(log, list | tuple) and log else [log]
    if not all(isinstance(place, str | os.PathLike) for place in places):
        return _table(log)
    found = {str(file): file for place in places for file in _files(os.fspath(place))}
    if layout.lines == "sessions":
        for file in list(found.values()):
            found.pop(str(file.times_file()), None)
    return list(found.values())


def _table(frame: Any) -> pa.Table:
    try:
        if not hasattr(frame, "select_dtypes"):
            return pa.table(frame)
        frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
        return pa.table([_array(each) for _, each in frame.items()], list(map(str, frame.columns)))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Can't read this {type(frame).__name__} as a log ({error}). Give a path, an Arrow "
            "table, or a pandas or Polars DataFrame."
        ) from error


def _array(column: Any) -> pa.Array:
    try:
        return pa.array(column)
    except (pa.ArrowException, OverflowError):  # A pandas column may mix numbers and text.
        return pa.array(column.astype("string"))


def _files(place: str) -> list[LogFile]:
    if "://" in place:
        root = LogFile(*file_system(place), place.partition("://")[0] + "://")
    else:
        root = LogFile(fs.LocalFileSystem(), str(files.place(place)))
    with files.reading(root):
        base, matches = root.path, [root.system.get_file_info(root.path)]
        if matches[0].is_file:
            return [root]
        if matches[0].type == fs.FileType.NotFound:
            if not glob.has_magic(root.path):
                raise InputError(f"{root} does not exist.")
            base = re.split(r"[^/]*[*?[]", root.path)[0]
            matches = root.system.get_file_info(ArrowFSWrapper(root.system).glob(root.path))
        paths = {
            info.path
            for match in matches
            for info in _within(replace(root, path=match.path), match)
            if info.is_file and not _NOTES.search(info.path[len(base) :]) and _has_bytes(root, info)
        }
    if not paths:
        raise InputError(f"{root} is no file, and no folder or pattern with a file that has rows.")
    return [replace(root, path=path) for path in sorted(paths, key=_natural)]


def _within(place: LogFile, info: fs.FileInfo) -> Iterator[fs.FileInfo]:
    if info.type != fs.FileType.Directory:
        yield info
        return
    inside = place.system.get_file_info(fs.FileSelector(place.path, recursive=True))
    for each in inside:
        if CONTENT.fullmatch(each.base_name):
            raise InputError(
                f"{place} is read as a log, but it holds a dataset ({each.path}). Name the log's "
                "own files, with a pattern like 'logs/*.csv'."
            )
        if kind := _TABLE_LOGS.get(each.base_name):
            raise InputError(
                f"{place} holds a {kind} table, whose files include deleted and replaced rows. "
                "Export it as Parquet."
            )
    yield from inside


def _has_bytes(root: LogFile, info: fs.FileInfo) -> bool:
    if not 0 < info.size <= _EMPTY_ARCHIVE:
        return bool(info.size)
    with files.reading(file := replace(root, path=info.path)), file.open() as stream:
        return bool(stream.read(1))


def _natural(path: str) -> list[str]:
    """`part-2` comes before `part-10`."""
    return [part.zfill(32) if part.isdigit() else part for part in re.split(r"(\d+)", path)]
