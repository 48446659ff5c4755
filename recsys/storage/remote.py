"""Files that are not on this machine's disks. Each is written whole, and never appended to."""

import os
import re
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal, Protocol, Self, TypeVar

from recsys.core.errors import InputError, StoreError

T = TypeVar("T")

OUTAGE_SECONDS = 120
"""How long to wait for a store that has answered before."""

_PART = 10 * 2**20  # of an upload, as Arrow cuts it for S3
_PARTS_AT_ONCE = 4
_LASTING = re.compile(r"ACCESS|SIGNATURE|NO_SUCH_BUCKET|not found|HTTP status (301|40[0-4])")
_CHANGED = re.compile(r"(NO_SUCH_KEY|NOT_FOUND|416\)) during GetObject")  # since it was opened
_answered: set["ObjectStore"] = set()


class Store(Protocol):
    """Where remote files lie: an object store, or the disk of the driver's node.

    Keys are like absolute paths. An `action` gets a `pyarrow.fs` system and the key's path.
    """

    def address(self, key: str) -> str: ...
    def call(self, key: str, action: Callable[[Any, str], T]) -> T: ...
    def open(self, key: str) -> IO[bytes]: ...
    def upload(self, source: Path, key: str) -> None: ...


@dataclass(frozen=True)
class Remote:
    """A path in a `Store`. It has those methods of `pathlib.Path` that recsys needs."""

    store: Store
    key: str

    @classmethod
    def at(cls, address: str) -> Self:
        parts = re.fullmatch(r"(.*?://[^/?]*)([^?]*)(.*)", address, re.DOTALL)
        assert parts is not None
        root, key, query = parts.groups()
        if has_key(address):
            raise InputError(
                "An address is written to the run's files, so it can't hold a key. Set "
                "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead."
            )
        return cls(ObjectStore(root, query), str(PurePosixPath("/", key)))

    def __str__(self) -> str:
        return self.store.address(self.key)

    def __truediv__(self, name: str) -> Self:
        return replace(self, key=str(PurePosixPath(self.key, name)))

    @property
    def name(self) -> str:
        return PurePosixPath(self.key).name

    @property
    def parent(self) -> Self:
        return replace(self, key=str(PurePosixPath(self.key).parent))

    def exists(self) -> bool:
        return self._type() != "NotFound"

    def is_file(self) -> bool:
        return self._type() == "File"

    def is_dir(self) -> bool:
        return self._type() == "Directory"

    def iterdir(self) -> list[Self]:
        from pyarrow.fs import FileSelector

        def names(system: Any, path: str) -> list[str]:
            return [info.base_name for info in system.get_file_info(FileSelector(path))]

        return [self / name for name in self.store.call(self.key, names)]

    def open(self, mode: Literal["rb"]) -> IO[bytes]:
        return self.store.open(self.key)

    def remove(self) -> None:
        if method := {"File": "delete_file", "Directory": "delete_dir"}.get(self._type()):
            self.store.call(self.key, lambda system, path: getattr(system, method)(path))

    def _type(self) -> str:
        return self.store.call(self.key, lambda system, path: system.get_file_info(path).type.name)


@dataclass(frozen=True)
class ObjectStore:
    """A bucket, through `pyarrow.fs`. Each process uses its own credentials."""

    root: str  # like s3://bucket
    query: str  # like ?region=eu-west-1

    def address(self, key: str) -> str:
        return f"{self.root}{key}{self.query}"

    def call(self, key: str, action: Callable[[Any, str], T]) -> T:
        def request() -> T:
            system, base = file_system(self.address("/"))  # It may ask for the region.
            return action(system, (base.rstrip("/") + key).rstrip("/"))

        result = retried(self.address(key), request, waits=self in _answered)
        self.mark_answered()
        return result

    def open(self, key: str) -> IO[bytes]:
        file = self.call(key, lambda system, path: system.open_input_file(path))
        return in_large_reads(self.address(key), file)

    def upload(self, source: Path, key: str) -> None:
        def upload(system: Any, path: str) -> None:
            with source.open("rb") as file, system.open_output_stream(path, None) as out:
                for number, part in enumerate(iter(partial(file.read, _PART), b""), 1):
                    out.write(part)
                    if number % _PARTS_AT_ONCE == 0:
                        out.flush()  # Arrow queues parts without limit. This waits for them.

        # Arrow commits a partial upload when its stream closes, so upload in a thread that Ctrl-C
        # can't interrupt.
        with ThreadPoolExecutor(1) as thread:
            self.call(key, lambda *place: thread.submit(upload, *place).result())

    def mark_answered(self) -> None:
        """Record that the store was reachable, so that later failures are retried as an outage."""
        _answered.add(self)


def retried(address: str, request: Callable[[], T], *, waits: bool = True) -> T:
    """Repeat `request` while the store is down, for `OUTAGE_SECONDS` from its first failure."""
    deadline = None
    while True:
        try:
            return request()
        except (OSError, InputError) as error:
            if "AWS Error" not in str(error) or _CHANGED.search(str(error)):
                raise
            if _LASTING.search(str(error)):
                raise InputError(
                    f"Can't use {address}: {error} The bucket must exist, and every node needs "
                    "credentials for it."
                ) from error
            deadline = deadline or time.monotonic() + OUTAGE_SECONDS * waits
            if time.monotonic() >= deadline:
                raise StoreError(f"Can't reach {address}: {error}") from error
            time.sleep(1)


def in_large_reads(address: str, file: Any) -> IO[bytes]:
    """Wrap an Arrow file, whose every read is a request, to make few reads and retry each."""
    from recsys.storage.ranged_file import RangedFile  # imported late, to keep `--help` fast

    return RangedFile(lambda *span: retried(address, partial(file.read_at, *span)), file.size())


def is_at_home(address: str, beside: str) -> bool:
    """Whether a stored `address` is safe to open: local, default S3, or the store of `beside`.

    Otherwise its scheme could choose the code that opens it, and its query any endpoint.
    """

    def store(text: str) -> tuple[str, ...]:
        scheme, is_address, rest = text.partition("://")
        host = "" if scheme in ("s3", "gs") else rest.partition("/")[0]  # There it is a bucket.
        return (scheme, host, rest.partition("?")[2]) if is_address else ()

    return store(address) in ((), ("s3", "", ""), store(beside))


def has_key(address: str) -> bool:
    return bool(re.search(r"://[^/@]*:.*@", address))


def file_system(address: str) -> tuple[Any, str]:
    """The `pyarrow.fs` file system of an address, and the path in it."""
    return _file_system(address, os.getpid())  # A fork must not use its parent's connections.


@cache
def _file_system(address: str, process: int) -> tuple[Any, str]:
    from pyarrow import ArrowException
    from pyarrow.fs import FileSystem

    try:
        return FileSystem.from_uri(address)
    except (ArrowException, OSError, ValueError, ImportError) as error:
        shown = re.sub(r"(?<=://).*@|\?.*", "", address)
        raise InputError(f"Can't open {shown}: {str(error).replace(address, shown)}") from None
