"""Cheap cache keys for a filter's ids, so that a repeated list or file isn't read again."""

import hashlib
import os
import time
from collections.abc import Hashable
from pathlib import Path
from typing import Any

import numpy as np

_SETTLED = 2 * 10**9  # ns. A file changed more recently is also hashed, as timestamps are coarse.


def key_of(ids: Any) -> Hashable | None:
    """Return a key that changes whenever a filter's ids do, or None if there is no cheap one."""
    if isinstance(ids, str | os.PathLike):
        return _of_file(Path(ids))
    if type(ids) is np.ndarray and ids.dtype.kind in "iuU":
        return ids.dtype.str, ids.shape, ids.tobytes()
    if not isinstance(ids, list | tuple | set | frozenset):
        return None
    try:
        joined = "\0".join(ids)
    except TypeError:
        return _of_other_cells(tuple(ids))
    return (len(ids), joined) if joined.count("\0") == max(len(ids) - 1, 0) else None


def _of_other_cells(cells: tuple[Any, ...]) -> Hashable | None:
    if set(map(type, cells)) == {int}:
        return cells
    keys = tuple(key_of(cell) if isinstance(cell, os.PathLike) else None for cell in cells)
    return None if None in keys else keys


def _of_file(path: Path) -> Hashable | None:
    """Return a cache key for a local file, or None for a folder, glob or URL."""
    try:
        if not path.is_file():
            return None
        stat, digest = path.stat(), None
        if time.time_ns() - stat.st_ctime_ns < _SETTLED:
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").digest()
    except OSError:  # Reading the file will name the cause.
        return None
    return path, stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, digest
