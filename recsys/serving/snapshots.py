"""Notice that files have changed, and copy them to a private folder.

The server loads only from such copies. So it can load its model again, for a new catalogue, after
the export was deleted, the run was retrained or the store went down.
"""

import shutil
import tempfile
import weakref
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from pyarrow import fs

from recsys.core.errors import InputError
from recsys.storage import files
from recsys.storage.files import StoragePath


class FileVersion(NamedTuple):
    """A file's size and modification time, to detect a change without reading it."""

    path: StoragePath
    size: int
    modified: int  # Unix time, in nanoseconds


def version_of(file: StoragePath) -> FileVersion:
    info = _file_info(file, lambda path: path)
    if not info.is_file:
        problem = "does not exist" if info.type == fs.FileType.NotFound else "is not a file"
        raise InputError(f"{file} {problem}.")
    return FileVersion(file, info.size, info.mtime_ns)


def versions_in(folder: StoragePath) -> list[FileVersion]:
    """The versions of the files that lie directly in a folder, by name."""
    listed = _file_info(folder, lambda path: fs.FileSelector(path, allow_not_found=True))
    return [
        FileVersion(folder / info.base_name, info.size, info.mtime_ns)
        for info in sorted(listed, key=lambda info: info.base_name)
        if info.is_file
    ]


def _file_info(path: StoragePath, select: Any) -> Any:
    if isinstance(path, Path):
        return fs.LocalFileSystem().get_file_info(select(str(path)))
    return path.store.call(path.key, lambda system, key: system.get_file_info(select(key)))


class Snapshot:
    """Copies of files in a new folder `within`, which is deleted when this object is dropped."""

    def __init__(self, versions: Iterable[FileVersion], within: Path) -> None:
        self.folder = Path(tempfile.mkdtemp(dir=within))
        weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)
        for version in versions:
            files.download(version.path, self.folder / version.path.name)
