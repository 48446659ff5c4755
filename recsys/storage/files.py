"""Atomic writes, and reads whose errors name the file, on a disk or in an object store."""

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TypeAlias, TypeVar

from recsys.core.errors import InputError, StoreError, is_full_disk
from recsys.storage.remote import Remote

T = TypeVar("T")
PathLike = str | os.PathLike[str]
StoragePath: TypeAlias = Path | Remote

LOCK = ".lock"
WRITER = ".writer"
COUNTS = ".counts"  # a cache of training-split statistics

_RUNS = "~/recsys-runs"
_PARTIAL = ".partial-"


def storage_path(path: PathLike) -> StoragePath:
    """A user's path or address. A path becomes absolute: a worker has another working folder."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"Expected the path of a file or folder, not a {type(path).__name__}.")
    text = os.fspath(path).removeprefix("file://")
    if "\0" in text:
        raise InputError(f"{text!r} is not a path.")
    if "://" in text:
        return Remote.at(text)
    if re.match(r"\w\w+:/", text):
        raise InputError(
            f"{text} is an address that has lost a slash. Give it as text, not a Path."
        )
    return Path(os.path.expanduser(text)).resolve()  # noqa: PTH111 (Path's raises for ~nobody)


def runs_folder() -> StoragePath:
    return storage_path(os.environ.get("RECSYS_RUNS") or _RUNS)


def default_folder(name: str, identity: object) -> StoragePath:
    """A folder within the runs folder, named by a hash of `identity`, which must fit JSON."""
    fingerprint = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
    return runs_folder() / f"{name}-{fingerprint[:10]}"


def local_runs_folder() -> Path:
    return folder if isinstance(folder := runs_folder(), Path) else Path(_RUNS).expanduser()


def partial_path(folder: Path) -> Path:
    """Return a unique path in `folder` for a file that is still being written."""
    return folder / f"{_PARTIAL}{uuid.uuid4().hex}"


def is_partial(path: StoragePath) -> bool:
    """Whether `path` is being written, or is what a killed write left behind."""
    return path.name.startswith(_PARTIAL)


def is_scratch(path: StoragePath) -> bool:
    return path.name in (LOCK, WRITER, COUNTS) or is_partial(path)


def is_vacant(path: StoragePath) -> bool:
    """Whether nothing would be lost if `path` became a new folder."""
    return not path.is_file() and all(map(is_scratch, children(path)))


def children(folder: StoragePath) -> list[StoragePath]:
    return list(folder.iterdir()) if folder.is_dir() else []


def remove(path: StoragePath) -> None:
    """Delete a file or a folder, if it is there."""
    if isinstance(path, Remote):
        path.remove()
    elif path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def sync(path: Path) -> None:
    """Wait until a file's bytes, or a folder's names, are on the disk."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def move(source: Path, target: StoragePath) -> None:
    """Move a local file to `target`, which must be in a store or on the same disk."""
    if isinstance(target, Remote):
        target.store.upload(source, target.key)
        source.unlink()
    else:
        make_folder(target.parent)
        sync(source)
        source.replace(target)
        sync(target.parent)


@contextmanager
def staging(folder: StoragePath) -> Iterator[Path]:
    """Yield a temporary folder whose files can be moved into `folder`."""
    if isinstance(folder, Path):
        make_folder(folder)
    within = folder if isinstance(folder, Path) else None
    with _permitted(within or "the temporary folder, $TMPDIR"):
        passing = TemporaryDirectory(prefix=_PARTIAL, dir=within, ignore_cleanup_errors=True)
    with passing as staged:
        yield Path(staged)


@contextmanager
def replacing(path: StoragePath) -> Iterator[Path]:
    """Yield a path to write to. It takes the place of `path` only if the block succeeds."""
    with staging(path.parent if isinstance(path, Path) else path) as staged:
        yield staged / "file"
        move(staged / "file", path)


def make_folder(folder: Path) -> None:
    with _permitted(folder):
        folder.mkdir(parents=True, exist_ok=True)


@contextmanager
def _permitted(folder: object) -> Iterator[None]:
    """Turn a failure to write to `folder` into an `InputError`, unless its disk is full."""
    try:
        yield
    except OSError as error:
        if is_full_disk(error):
            raise
        raise InputError(f"Can't write to {folder}: {error.strerror}.") from None


@contextmanager
def writing_to(folder: StoragePath) -> Iterator[None]:
    """Create a local `folder` and be its only writer. A store has neither folders nor locks."""
    from filelock import FileLock, Timeout  # imported late: it loads asyncio, which slows `--help`

    with ExitStack() as held:
        if isinstance(folder, Path):
            make_folder(folder)
            _refuse_links(folder)
            with _permitted(folder):
                try:
                    held.enter_context(FileLock(folder / LOCK, timeout=0))
                except Timeout:
                    raise InputError(f"Another process is writing to {folder}.") from None
        yield


def _refuse_links(folder: Path) -> None:
    """Refuse a folder with links, through which a write could overwrite any of the user's files."""
    for path in filter(Path.is_symlink, folder.rglob("*")):
        raise InputError(f"{path} is a link, which recsys won't write to. Replace it with a copy.")


@contextmanager
def reading(path: object) -> Iterator[None]:
    """Name `path` in any failure of the block, which should only decode that file."""
    try:
        yield
    except (InputError, StoreError, MemoryError):
        raise
    except Exception as error:  # Arrow, safetensors and torch share no error type.
        if is_full_disk(error):  # while writing a temporary copy
            raise
        raise InputError(f"Can't read {path}: {error}") from error


def read(path: StoragePath, decode: Callable[[IO[bytes]], T]) -> T:
    with reading(path), path.open("rb") as file:
        return decode(file)


def read_bytes(path: StoragePath) -> bytes:
    return read(path, lambda file: file.read())


def read_at_most(path: StoragePath, limit: int) -> bytes:
    """Read a whole file. One of more than `limit` bytes is refused, and the rest is never read."""
    data = read(path, lambda file: file.read(limit + 1))
    if len(data) > limit:
        raise InputError(f"{path} is too large: the limit for such a file is {limit >> 20} MB.")
    return data


def download(path: StoragePath, copy: Path) -> None:
    with reading(path), path.open("rb") as file, copy.open("wb") as out:
        shutil.copyfileobj(file, out, 2**20)


def copy(source: StoragePath, target: StoragePath) -> None:
    with replacing(target) as partial:
        download(source, partial)


def digest(path: StoragePath) -> str:
    return read(path, lambda file: hashlib.file_digest(file, "sha256").hexdigest())  # type: ignore[call-overload]


@contextmanager
def on_disk(path: StoragePath) -> Iterator[Path]:
    """Yield the file itself if it is local, and otherwise a temporary copy."""
    if isinstance(path, Path):
        yield path
        return
    with staging(path) as staged:
        download(path, staged / path.name)
        yield staged / path.name
