"""Let workers on any node use a folder that only the driver's node has."""

import io
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import IO, Any, Self, TypeVar

import ray

from recsys import files
from recsys.errors import InputError, StoreError
from recsys.remote import Kind, ObjectStore, Remote

T = TypeVar("T")

_CHUNK = 2**24


def on_this_node() -> dict[str, str]:
    """A `label_selector`."""
    return {"ray.io/node-id": ray.get_runtime_context().get_node_id()}


@dataclass(frozen=True)
class Shipped:
    """Runs and datasets by name, on their way from the driver to the workers."""

    folders: dict[str, Any]
    stamps: dict[str, object]
    disk: "DriverDisk"

    @classmethod
    def of(cls, folders: dict[str, Any]) -> Self:
        stamps = {name: _stamp(each.path) for name, each in folders.items()}
        return cls(folders, stamps, DriverDisk(on_this_node()))

    def here(self) -> dict[str, Any]:
        """Each at its own path if this node sees that very folder there, else on the driver's."""
        for each in self.folders.values():
            if isinstance(store := getattr(each.path, "store", None), ObjectStore):
                store.mark_answered()  # It has answered the driver.
        return {
            name: each
            if _stamp(each.path) == self.stamps[name]
            else replace(each, path=Remote(self.disk, str(each.path)))
            for name, each in self.folders.items()
        }


def _stamp(folder: files.Place) -> object:
    """Tells a shared folder from a copy or a namesake. A run's lock outlasts its other files."""
    if isinstance(folder, Path):
        with suppress(OSError):
            facts = (
                (folder / files.LOCK).stat() if (folder / files.LOCK).exists() else folder.stat()
            )
            return facts.st_ino, facts.st_mtime_ns
    return None


@dataclass(frozen=True)
class DriverDisk:
    """A `Store` whose every call is a task on the driver's node."""

    node: dict[str, str]

    def address(self, key: str) -> str:
        return key

    def kind(self, key: str) -> Kind:
        return self.call(lambda p: "file" if p.is_file() else "folder" if p.is_dir() else None, key)

    def names(self, key: str) -> list[str]:
        return self.call(lambda path: [each.name for each in path.iterdir()], key)

    def read(self, key: str, decode: Callable[[IO[bytes]], T]) -> T:
        with io.BufferedReader(_Reader(self, key), 2**16) as file:
            return decode(file)

    def upload(self, source: Path, key: str) -> None:
        partial = str(files.partial_path(Path(key).parent))
        with source.open("rb") as file:
            for offset in range(0, max(source.stat().st_size, 1), _CHUNK):
                self.call(_write, partial, offset, file.read(_CHUNK))
        self.call(files.move, partial, Path(key))

    def remove(self, key: str) -> None:
        self.call(files.remove, key)

    def call(self, function: Callable[..., Any], key: str, *arguments: Any) -> Any:
        task = _attempt.options(label_selector=self.node).remote(function, Path(key), *arguments)
        try:
            outcome = ray.get(task)
        except ray.exceptions.RayError as error:
            raise StoreError(f"Can't reach {key} on the driver's node: {error}") from error
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


@ray.remote(num_cpus=0, scheduling_strategy="DEFAULT")  # not in the placement group of its caller
def _attempt(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except (OSError, InputError) as error:  # Raised, it would arrive wrapped in a traceback.
        return error


def _write(path: Path, offset: int, data: bytes) -> None:
    files.make_folder(path.parent)
    with path.open("r+b" if offset else "wb") as file:
        file.seek(offset)
        file.write(data)


def _read(path: Path, offset: int, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return file.read(size)


class _Reader(io.RawIOBase):
    def __init__(self, disk: DriverDisk, key: str) -> None:
        self._disk, self._key, self._offset = disk, key, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._offset = offset + (self._size if whence == io.SEEK_END else self._offset * whence)
        return self._offset

    def readinto(self, buffer: Any) -> int:
        data = self._disk.call(_read, self._key, self._offset, min(len(buffer), _CHUNK))
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)

    @cached_property
    def _size(self) -> int:
        return self._disk.call(lambda path: path.stat().st_size, self._key)
