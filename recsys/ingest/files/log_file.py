"""One file of a log, wherever it lies: on a disk, in an object store or in a zip archive."""

import hashlib
import lzma
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import Any, Self
from urllib.parse import unquote
from zipfile import ZipFile

import pyarrow as pa
from pyarrow import fs

from recsys.core.errors import InputError
from recsys.storage import files
from recsys.storage.remote import in_large_reads, retried

MAX_EXPANSION = 500
"""A compressed file may hold this many times its own size, or else `ALWAYS_UNPACKED` bytes."""
ALWAYS_UNPACKED = 2**28

_DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": partial(pa.input_stream, compression="gzip"),
    ".bz2": partial(pa.input_stream, compression="bz2"),
    ".zst": partial(pa.input_stream, compression="zstd"),
    ".lz4": partial(pa.input_stream, compression="lz4"),
    ".xz": lzma.open,
}


@dataclass(frozen=True)
class LogFile:
    system: fs.FileSystem
    path: str
    scheme: str = ""
    archive: ZipFile | None = None  # that has `path` as a member
    is_note: bool = False  # A README or the like, which lies beside the log and is not read.

    def __str__(self) -> str:
        """The file's address, without the keys and settings that it may have been given with."""
        return self.scheme + self.path

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name

    @property
    def suffix(self) -> str:
        return PurePosixPath(self.path).suffix.lower()

    @property
    def is_local(self) -> bool:
        return self.archive is None and isinstance(self.system, fs.LocalFileSystem)

    @property
    def partitions(self) -> dict[str, str]:
        """The Hive-style partition columns in the file's path, like `date=2024-03-01`."""
        folders = takewhile(lambda part: "=" in part, PurePosixPath(self.path).parts[-2::-1])
        pairs = (folder.split("=", 1) for folder in reversed(list(folders)))
        return {unquote(key): unquote(value) for key, value in pairs}

    @cached_property
    def is_parquet(self) -> bool:
        """Whether the stored bytes are Parquet. Those of an `a.parquet.gz` often are."""
        return bool(retried(str(self), lambda: self._open().read(4)) == b"PAR1")

    def times_file(self) -> Self | None:
        """The file with this one's times, as the GNG-ODE release has `train_timestamp.txt`."""
        other = replace(self, path=re.sub(r"(\.[^/]*)?$", r"_timestamp\1", self.path, count=1))
        if self.archive:
            return other if other.path in self.archive.NameToInfo else None
        info = retried(str(other), partial(self.system.get_file_info, other.path))
        return other if info.is_file else None

    def digest(self) -> str:
        with files.reading(self), self.stored() as file:
            return hashlib.file_digest(file, "sha256").hexdigest()

    def stored(self) -> Any:
        """Open the bytes as they are stored."""
        file = retried(str(self), self._open)
        if self.is_local or self.archive:
            return file
        return pa.PythonFile(in_large_reads(str(self), file), "r")

    def open(self) -> Any:
        """Open the content, which is decompressed if the name says so."""
        return _DECOMPRESSORS[self.suffix](self.stored()) if self._is_compressed else self.stored()

    def local_content(self, copy: Path) -> Path:
        """The content as a file on this machine: the file itself, or else a `copy`."""
        with files.reading(self):
            if self.is_local and not self._is_compressed:
                return Path(self.path)
            size = self.archive.getinfo(self.path).compress_size if self.archive else self.size()
            with self.open() as stream, copy.open("wb") as out:
                while out.write(stream.read(2**20)):
                    check_expansion(self, size, out.tell())
        return copy

    def size(self) -> int:
        return int(retried(str(self), partial(self.system.get_file_info, self.path)).size)

    @property
    def _is_compressed(self) -> bool:
        return self.suffix in _DECOMPRESSORS and not self.is_parquet

    def _open(self) -> Any:
        if self.archive:
            return self.archive.open(self.path)
        return self.system.open_input_file(self.path)


def check_expansion(name: object, packed: int, unpacked: int) -> None:
    if unpacked > max(MAX_EXPANSION * packed, ALWAYS_UNPACKED):
        raise InputError(
            f"{name} unpacks to over {MAX_EXPANSION} times its size, which is the limit. If it is "
            "a real log, unpack it first."
        )
