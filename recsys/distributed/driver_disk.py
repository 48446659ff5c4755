"""Let workers on any node use a folder that only the driver's node has."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, Any, Self, TypeVar

import ray
from pyarrow.fs import LocalFileSystem

from recsys.core.errors import InputError, StoreError
from recsys.storage import files
from recsys.storage.ranged_file import RangedFile
from recsys.storage.remote import ObjectStore, Remote

T = TypeVar("T")

_CHUNK = 2**24


def on_this_node() -> dict[str, str]:
    """The `label_selector` that keeps a Ray task or actor on the caller's node."""
    return {"ray.io/node-id": ray.get_runtime_context().get_node_id()}


@dataclass(frozen=True)
class RemoteFolders:
    """Runs and datasets by name, packaged to be sent from the driver to the workers."""

    folders: dict[str, Any]
    identities: dict[str, object]
    disk: "DriverDisk"

    @classmethod
    def of(cls, folders: dict[str, Any]) -> Self:
        identities = {name: _identity(each.path) for name, each in folders.items()}
        return cls(folders, identities, DriverDisk(on_this_node()))

    def for_this_node(self) -> dict[str, Any]:
        """The folders for this node: by path if it shares them, else through the driver's disk."""
        for each in self.folders.values():
            if isinstance(store := getattr(each.path, "store", None), ObjectStore):
                store.mark_answered()  # It has answered the driver.
        return {
            name: each
            if _identity(each.path) == self.identities[name]
            else replace(each, path=Remote(self.disk, str(each.path)))
            for name, each in self.folders.items()
        }


def _identity(folder: files.StoragePath) -> object:
    """Identify a folder by inode and mtime, of its lock file if it has one, which is stabler."""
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

    def open(self, key: str) -> IO[bytes]:
        def read(size: int, offset: int) -> bytes:
            return self.call(key, lambda disk, p: disk.open_input_file(p).read_at(size, offset))

        return RangedFile(read, self.call(key, lambda disk, p: disk.open_input_file(p).size()))

    def upload(self, source: Path, key: str) -> None:
        begun = str(files.partial_path(Path(key).parent))
        with source.open("rb") as file:
            for offset in range(0, max(source.stat().st_size, 1), _CHUNK):
                self.call(begun, partial(_write, offset, file.read(_CHUNK)))
        self.call(key, lambda _, path: files.move(Path(begun), Path(path)))

    def call(self, key: str, action: Callable[[Any, str], T]) -> T:
        task = _run_on_disk.options(label_selector=self.node).remote(action, key)
        try:
            outcome = ray.get(task)
        except ray.exceptions.RayError as error:
            raise StoreError(f"Can't reach {key} on the driver's node: {error}") from error
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


@ray.remote(num_cpus=0, scheduling_strategy="DEFAULT")  # not in the placement group of its caller
def _run_on_disk(action: Callable[[Any, str], Any], path: str) -> Any:
    try:
        return action(LocalFileSystem(), path)
    except (OSError, InputError) as error:  # Returned, since Ray would wrap a raised error.
        return error


def _write(offset: int, data: bytes, _: object, path: str) -> None:
    files.make_folder(Path(path).parent)
    with Path(path).open("r+b" if offset else "wb") as file:
        file.seek(offset)
        file.write(data)
