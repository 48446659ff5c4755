"""Writes that are whole or absent, and reads that name a damaged file."""

import json
import os
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recsys.errors import InputError

if TYPE_CHECKING:
    import pyarrow as pa

PathLike = str | os.PathLike[str]

_PARTIAL = ".partial-"
_LOCK = ".lock"


def local_path(path: PathLike) -> Path:
    """Make a user's path absolute: a Ray worker has another working folder."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file or folder, not a {type(path).__name__}.")
    if "://" in os.fspath(path):
        raise InputError(f"{path} is an address. Only local paths are supported.")
    return Path(path).expanduser().resolve()


def runs_folder() -> Path:
    return local_path(os.environ.get("RECSYS_RUNS") or "~/recsys-runs")


def partial_path(folder: Path) -> Path:
    """A fresh name in `folder` for something that is not whole yet."""
    return folder / f"{_PARTIAL}{uuid.uuid4().hex}"


def is_scratch(path: Path) -> bool:
    """Whether `path` is this module's own: a lock, or what a killed write left behind."""
    return path.name == _LOCK or path.name.startswith(_PARTIAL)


def sync(path: Path) -> None:
    """Wait until a file's bytes, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of `path` only if the block succeeds."""
    partial = partial_path(path.parent)
    try:
        yield partial
        sync(partial)
        partial.replace(path)
        sync(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Can't create {folder}: {error.strerror}.") from None


@contextmanager
def writing_to(folder: Path) -> Iterator[None]:
    """Create `folder` and be its only writer."""
    from filelock import FileLock, Timeout  # It imports asyncio, which `--help` needn't wait for.

    make_folder(folder)
    lock = FileLock(folder / _LOCK, timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another process is writing to {folder}.") from None
    except OSError as error:
        raise InputError(f"Can't write to {folder}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Name `path` in any failure of the block, which should only decode that file."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # Arrow, safetensors and torch share no error type.
        raise InputError(f"Can't read {path}: {error}") from error


def read_table(path: Path) -> "pa.Table":
    import pyarrow.parquet as pq

    with reading(path), pq.ParquetFile(path, page_checksum_verification=True) as file:
        return file.read()


@contextmanager
def parquet_parts(path: Path) -> "Iterator[Callable[[pa.Table], None]]":
    """Yield a function that appends a table to the file, which is there once the block ends."""
    import pyarrow.parquet as pq

    with replacing(path) as partial, ExitStack() as stack:
        opened = cache(lambda schema: stack.enter_context(pq.ParquetWriter(partial, schema)))
        yield lambda table: opened(table.schema).write_table(table)


def write_json(path: Path, document: Mapping[str, Any]) -> None:
    with replacing(path) as partial:
        partial.write_text(json.dumps(document, indent=2) + "\n")


def read_json(path: Path, format_version: int) -> dict[str, Any]:
    """Read a document written in `format_version` or an earlier one."""
    with reading(path):
        document: dict[str, Any] = json.loads(path.read_bytes())
        if "format_version" not in document:
            raise InputError(f"{path} was not written by recsys: it has no format_version.")
        if document["format_version"] > format_version:
            raise InputError(
                f"{path} has format version {document['format_version']}, and this recsys reads "
                f"up to {format_version}. Upgrade recsys."
            )
    return document
