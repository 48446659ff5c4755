"""Find the files of a log: by path, address, glob or folder."""

import glob
import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any, Self, TypeAlias
from urllib.parse import unquote

import pyarrow as pa
from fsspec.implementations.arrow import ArrowFSWrapper
from pyarrow import fs

from recsys import files
from recsys.data.dataset import MANIFEST
from recsys.data.layouts import Layout
from recsys.errors import InputError

_TIMES = "_timestamp"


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
        """From folders named like `date=2024-03-01`."""
        pairs = (part.partition("=") for part in PurePosixPath(self.path).parent.parts)
        return {unquote(key): unquote(value) for key, equals, value in pairs if equals}

    def times_file(self) -> Self | None:
        """The GNG-ODE release has the times of `train.txt` in `train_timestamp.txt`."""
        other = replace(self, path=re.sub(r"(\.[^/]*)?$", rf"{_TIMES}\1", self.path, count=1))
        return other if self.system.get_file_info(other.path).is_file else None

    def digest(self) -> str:
        with files.reading(self), self.system.open_input_stream(self.path, None) as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    def open(self) -> pa.NativeFile:
        """The content, decompressed if the name ends in .gz, .bz2, .zst or .lz4."""
        return self.system.open_input_stream(self.path)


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
    if hasattr(frame, "select_dtypes"):  # A pandas column of objects may mix numbers and text.
        mixed = [name for name, column in frame.items() if column.dtype == "O"]
        lists = {name for name in mixed if frame[name].head(100).map(_is_nested).any()}
        frame = frame.astype({name: "string" for name in mixed if name not in lists})
        frame = frame.reset_index(drop=not any(frame.index.names)).rename(columns=str)
    try:
        return pa.table(frame)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Can't read this {type(frame).__name__} as a log ({error}). Give a path, an Arrow "
            "table, or a pandas or Polars DataFrame."
        ) from error


def _is_nested(value: Any) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes)


def _files(place: str) -> list[LogFile]:
    if "://" in place:
        root = _at_address(place)
    else:
        root = LogFile(fs.LocalFileSystem(), str(files.local_path(place)))
    with files.reading(root):
        base, matches = root.path, [root.system.get_file_info(root.path)]
        if matches[0].is_file:
            return [root]
        if matches[0].type == fs.FileType.NotFound:
            if not glob.has_magic(root.path):
                raise InputError(f"{root} does not exist.")
            base = re.split(r"[^/]*[*?[]", root.path)[0]
            matches = root.system.get_file_info(ArrowFSWrapper(root.system).glob(root.path))
        # Writers leave notes such as _SUCCESS and .part-0.crc beside the data.
        paths = {
            info.path
            for match in matches
            for info in _within(replace(root, path=match.path), match)
            if info.is_file and info.size and not re.search(r"(^|/)[._]", info.path[len(base) :])
        }
    if not paths:
        raise InputError(f"{root} is no file, and no folder or pattern with a file that has rows.")
    return [replace(root, path=path) for path in sorted(paths, key=_natural)]


def _at_address(address: str) -> LogFile:
    try:
        system, path = fs.FileSystem.from_uri(address)
    except (pa.ArrowException, OSError, ValueError, ImportError) as error:
        shown = re.sub(r"(?<=://).*@|\?.*", "", address)
        raise InputError(f"Can't open {shown}: {str(error).replace(address, shown)}") from None
    return LogFile(system, path, address.partition("://")[0] + "://")


def _within(place: LogFile, info: fs.FileInfo) -> Iterator[fs.FileInfo]:
    if info.type != fs.FileType.Directory:
        yield info
        return
    inside = place.system.get_file_info(fs.FileSelector(place.path, recursive=True))
    if manifests := [each.path for each in inside if each.base_name == MANIFEST]:
        raise InputError(
            f"{place} is read as a log, but it holds a dataset ({manifests[0]}). Name the log's "
            "own files, with a pattern like 'logs/*.csv'."
        )
    yield from inside


def _natural(path: str) -> list[str]:
    """`part-2` comes before `part-10`."""
    return [part.zfill(32) if part.isdigit() else part for part in re.split(r"(\d+)", path)]
