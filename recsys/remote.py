"""Files that are not on this machine's disks. Each is written whole, and never appended to."""

import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal, Protocol, Self, TypeVar

from recsys.errors import InputError, StoreError

T = TypeVar("T")
Kind = Literal["file", "folder"] | None

OUTAGE_SECONDS = 120
"""How long to wait for a store that has answered before."""

_LASTING = re.compile(r"ACCESS|SIGNATURE|NO_SUCH_BUCKET|not found|HTTP status (301|40[0-4])")
_answered: set["ObjectStore"] = set()


class Store(Protocol):
    """Keys are like absolute paths."""

    def address(self, key: str) -> str: ...
    def kind(self, key: str) -> Kind: ...
    def names(self, key: str) -> list[str]: ...
    def read(self, key: str, decode: Callable[[IO[bytes]], T]) -> T: ...
    def upload(self, source: Path, key: str) -> None: ...
    def remove(self, key: str) -> None: ...


@dataclass(frozen=True)
class Remote:
    """Where it has a method of `pathlib.Path`, it behaves alike."""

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

    def exists(self) -> bool:
        return self.store.kind(self.key) is not None

    def is_file(self) -> bool:
        return self.store.kind(self.key) == "file"

    def is_dir(self) -> bool:
        return self.store.kind(self.key) == "folder"

    def iterdir(self) -> list[Self]:
        return [self / name for name in self.store.names(self.key)]


@dataclass(frozen=True)
class ObjectStore:
    """A bucket, through `pyarrow.fs`. Each process uses its own credentials."""

    root: str  # like s3://bucket
    query: str  # like ?region=eu-west-1

    def address(self, key: str) -> str:
        return f"{self.root}{key}{self.query}"

    def kind(self, key: str) -> Kind:
        from pyarrow.fs import FileType

        kinds: dict[Any, Kind] = {FileType.File: "file", FileType.Directory: "folder"}
        return kinds.get(self._call(key, lambda system, path: system.get_file_info(path).type))

    def names(self, key: str) -> list[str]:
        from pyarrow.fs import FileSelector

        inside = self._call(key, lambda system, path: system.get_file_info(FileSelector(path)))
        return [info.base_name for info in inside]

    def read(self, key: str, decode: Callable[[IO[bytes]], T]) -> T:
        def read(system: Any, path: str) -> T:
            with system.open_input_file(path) as file:
                return decode(file)

        return self._call(key, read)

    def upload(self, source: Path, key: str) -> None:
        from pyarrow.fs import LocalFileSystem, copy_files

        def upload(system: Any, path: str) -> None:
            systems = {"source_filesystem": LocalFileSystem(), "destination_filesystem": system}
            copy_files(str(source), path, **systems, chunk_size=2**24)

        self._call(key, upload)

    def remove(self, key: str) -> None:
        if kind := self.kind(key):
            method = "delete_file" if kind == "file" else "delete_dir"
            self._call(key, lambda system, path: getattr(system, method)(path))

    def _call(self, key: str, action: Callable[[Any, str], T]) -> T:
        """`action` gets the file system and the key's path in it, again while the store is down."""
        deadline = time.monotonic() + OUTAGE_SECONDS * (self in _answered)
        while True:
            try:
                system, base = file_system(self.address("/"))  # It may ask for the region.
                result = action(system, (base.rstrip("/") + key).rstrip("/"))
            except (OSError, InputError) as error:
                if "AWS Error" not in str(error):
                    raise
                if _LASTING.search(str(error)):
                    raise InputError(
                        f"Can't use {self.address(key)}: {error} The bucket must exist, and "
                        "every node needs credentials for it."
                    ) from error
                if time.monotonic() >= deadline:
                    raise StoreError(f"Can't reach {self.address(key)}: {error}") from error
                time.sleep(1)
            else:
                self.mark_answered()
                return result

    def mark_answered(self) -> None:
        """From now on, silence is an outage and not a wrong address."""
        _answered.add(self)


def is_at_home(address: str, beside: str) -> bool:
    """Whether a stored `address` leads only to this disk, the user's S3 or the store of `beside`.

    Its scheme chooses the code that opens it, and its query may name any endpoint.
    """

    def store(text: str) -> tuple[str, ...]:
        scheme, is_address, rest = text.partition("://")
        host = "" if scheme in ("s3", "gs") else rest.partition("/")[0]  # There it is a bucket.
        return (scheme, host, rest.partition("?")[2]) if is_address else ()

    return store(address) in ((), ("s3", "", ""), store(beside))


def has_key(address: str) -> bool:
    return bool(re.search(r"://[^/@]*:.*@", address))


@cache
def file_system(address: str) -> tuple[Any, str]:
    """The `pyarrow.fs` file system of an address, and the path in it."""
    from pyarrow import ArrowException
    from pyarrow.fs import FileSystem

    try:
        return FileSystem.from_uri(address)
    except (ArrowException, OSError, ValueError, ImportError) as error:
        shown = re.sub(r"(?<=://).*@|\?.*", "", address)
        raise InputError(f"Can't open {shown}: {str(error).replace(address, shown)}") from None
