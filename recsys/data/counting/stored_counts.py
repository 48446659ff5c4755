"""A disk cache of training-split statistics, for a search's other runs and for catching up.

A count is named by a hash of everything that it is computed from, so none is ever stale or of
another split. A file that is missing or damaged is counted again.
"""

import hashlib
import io
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO

import numpy as np

from recsys.core.errors import InputError
from recsys.core.version import VERSION
from recsys.storage import files
from recsys.storage.files import StoragePath

Arrays = Sequence[np.ndarray]

Edges = Sequence[np.ndarray]
"""Parallel arrays with an entry per item pair. The first holds the source items, sorted."""

_VERSION = 1  # Raise this when a way of counting changes.
_RANGE = re.compile(r"(\d+)-(\d+)\.npz")


def fingerprint(*inputs: object) -> str:
    """Hash the inputs of a count into a cache key: arrays by content, other values by `repr`."""
    digest = hashlib.sha256(f"{VERSION} {_VERSION}".encode())
    for each in inputs:
        if isinstance(each, np.ndarray):
            digest.update(f"{each.dtype} {each.shape}".encode())
            digest.update(np.ascontiguousarray(each).data)
        else:
            digest.update(f"{each!r};".encode())
    return digest.hexdigest()[:32]


def joined(parts: Sequence[Edges]) -> Edges:
    return [np.concatenate(each) for each in zip(*parts, strict=True)]


@dataclass(frozen=True)
class StoredCount:
    """One count's folder. Any number of processes may read and write it at once."""

    folder: StoragePath

    def read_edges(self, first: int, stop: int) -> Edges | None:
        """The edges of the items `first:stop`, however the writers divided the items."""
        names = []
        with suppress(InputError, OSError):
            names = [_RANGE.fullmatch(path.name) for path in files.children(self.folder)]
        stored = sorted((int(name[1]), int(name[2])) for name in names if name)
        parts = []
        while first < stop:
            usable = [(low, high) for low, high in stored if low <= first < high]
            if not usable:
                return None
            low, high = max(usable)
            if (edges := self.read(f"{low}-{high}")) is None:
                return None
            own = slice(*edges[0].searchsorted([first, stop]))
            parts.append([each[own] for each in edges])
            first = high
        return joined(parts)

    def write_edges(self, first: int, stop: int, edges: Edges) -> None:
        self.write(f"{first}-{stop}", edges)

    def read(self, name: str) -> Arrays | None:
        with suppress(InputError, OSError):
            if (path := self.folder / f"{name}.npz").exists():
                return files.read(path, _decode)
        return None

    def write(self, name: str, arrays: Arrays) -> None:
        """Write arrays atomically. Failures are ignored, since this is only a cache."""
        with (
            suppress(InputError, OSError),
            files.replacing(self.folder / f"{name}.npz") as partial,
            partial.open("wb") as file,
        ):
            np.savez(file, *arrays, count=len(arrays))


def _decode(file: IO[bytes]) -> Arrays:
    """Load the arrays of an `.npz` file, checking their CRCs."""
    with np.load(io.BytesIO(file.read()), allow_pickle=False) as archive:
        if archive.zip.testzip():
            raise ValueError("it is damaged.")
        return [archive[f"arr_{n}"] for n in range(archive["count"])]
