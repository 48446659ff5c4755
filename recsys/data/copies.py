"""Cache a remote store's files on the local disk, for one process."""

import os
import weakref
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from tempfile import TemporaryFile
from threading import Lock
from typing import IO, Any

from recsys.storage import files
from recsys.storage.files import StoragePath
from recsys.storage.ranged_file import RangedFile
from recsys.storage.remote import Remote

_AT_ONCE = 8


class Copies:
    """Local copies of a store's files, which never change.

    The copies are in unnamed temporary files, which vanish however the process ends. Pickling drops
    them, and a forked process inherits those made so far.
    """

    def __init__(self) -> None:
        self._spans: dict[str, tuple[int, int, int]] = {}  # descriptor, offset and size
        self._locks: dict[int, Lock] = {}  # by process: a fork may inherit one that is held

    def __reduce__(self) -> tuple[Any, ...]:
        return Copies, ()

    def open(self, path: StoragePath) -> IO[bytes]:
        if not isinstance(path, Remote):
            return path.open("rb")
        self.fetch([path])
        descriptor, start, size = self._spans[str(path)]
        return RangedFile(lambda count, at: os.pread(descriptor, count, start + at), size, ahead=0)

    def fetch(self, paths: Iterable[StoragePath]) -> None:
        """Download in parallel the remote files that aren't copied yet."""
        if remote := [p for p in paths if isinstance(p, Remote) and str(p) not in self._spans]:
            with self._locks.setdefault(os.getpid(), Lock()):
                if missing := [path for path in remote if str(path) not in self._spans]:
                    self._download(missing)

    def _download(self, paths: list[Remote]) -> None:
        """Download files into one temporary file, to stay within the limit on open files."""
        lock, end = Lock(), 0

        def write(file: Any) -> tuple[int, int, int]:
            nonlocal end
            with lock:
                start, end = end, end + file.size
            for offset in range(start, start + file.size, 2**20):
                data = file.read(2**20)
                with lock:
                    spool.seek(offset)
                    spool.write(data)
            return spool.fileno(), start, file.size

        with ThreadPoolExecutor(_AT_ONCE) as pool, ExitStack() as on_failure:
            spool = on_failure.enter_context(TemporaryFile())  # Closing it ends the other writes.
            spans = list(pool.map(lambda path: files.read(path, write), paths))
            spool.flush()
            weakref.finalize(self, on_failure.pop_all().close)
        self._spans.update(zip(map(str, paths), spans, strict=True))
