"""The cache of datasets that are prepared from logs, in `$RECSYS_RUNS/.datasets`.

A command holds its dataset while it works, and a finished run copies it into its own folder. Of the
datasets that nothing holds, only the latest few are kept. Marker files lie beside a dataset `NAME`:
`.NAME.used` has the time of its last use, and each `.NAME.ID.held` is one hold.
"""

import logging
import os
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Self

from filelock import BaseFileLock, FileLock
from pydantic import BaseModel

from recsys.core.errors import InputError
from recsys.data.dataset import MANIFEST, Dataset
from recsys.storage import files
from recsys.storage.documents import read_document, write_document
from recsys.storage.files import StoragePath
from recsys.storage.remote import is_at_home

IN_RUN = "dataset"
"""The name of a run's own copy."""

_MARK_VERSION = 1
_SPARE = 3  # how many unheld datasets are kept
_GRACE = 7 * 86_400  # seconds that a hold lasts if its run's folder can't be found
_DELETABLE = ("log-", "rest-")  # The synthetic shop and the papers' data are few, and stay.

_log = logging.getLogger(__name__)


class _Mark(BaseModel):
    time: float
    run: str | None = None


class Hold:
    """A context manager that keeps a command's cached dataset from being deleted.

    The hold outlasts the block if the command leaves a run that has no copy of the dataset yet.
    """

    def __init__(self) -> None:
        self._held: tuple[Dataset, StoragePath] | None = None
        self._run: StoragePath | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._held and not self._run:
            files.remove(self._held[1])

    def take(self, dataset: Dataset) -> None:
        mark = _folder() / f".{dataset.path.name}.{uuid.uuid4().hex}.held"
        _write(mark, _Mark(time=time.time()))
        self._held = dataset, mark

    @contextmanager
    def for_run(self, run: StoragePath) -> Iterator[None]:
        """Hold the dataset for a run or search, and copy it there when the block succeeds."""
        if self._held is None:
            yield
            return
        (dataset, mark), self._run = self._held, run
        _write(mark, _Mark(time=time.time(), run=str(run)))
        yield
        _copy(dataset, run / IN_RUN)
        self._run = None


def open_or_prepare(
    name: str, prepare: Callable[[StoragePath], Dataset], hold: Hold | None
) -> Dataset:
    """Open the dataset of that name, or prepare it. It stays at least while the `hold` lasts."""
    out = _folder() / name
    with _lock(name):  # Runs that start together prepare it once.
        if (out / MANIFEST).exists():
            _log.info("Using the dataset that was prepared from this log in %s.", out)
            dataset = Dataset.open(out)
        else:
            _log.info("Preparing a dataset in %s.", out)
            dataset = prepare(out)
        if name.startswith(_DELETABLE):
            _mark_used(dataset, hold)
    _delete_unused()
    return dataset


def keep_if_cached(dataset: Dataset, hold: Hold | None) -> None:
    """If a dataset given by path lies in the cache, mark it as used and hold it."""
    if (name := dataset.path.name).startswith(_DELETABLE) and dataset.path == _folder() / name:
        with _lock(name):
            if (_folder() / f".{name}.used").exists():
                _mark_used(dataset, hold)


def _mark_used(dataset: Dataset, hold: Hold | None) -> None:
    if hold:
        hold.take(dataset)
    _write(_folder() / f".{dataset.path.name}.used", _Mark(time=time.time()))


def _delete_unused() -> None:
    """Delete the oldest unheld datasets. Those without a `.used` marker are kept."""
    last_used, paths = {}, files.children(_folder())
    for mark in (path for path in paths if path.name.endswith(".used")):
        name = mark.name[1:].removesuffix(".used")
        with suppress(InputError, OSError):  # It may be half deleted, or its run out of reach.
            if name.startswith(_DELETABLE) and not any(map(_lasts, _holds(name, paths))):
                last_used[name] = _read(mark).time
    for name in sorted(last_used, key=last_used.__getitem__)[:-_SPARE]:
        # It may be locked by another command, or be another user's.
        with suppress(InputError, OSError), _lock(name).acquire(timeout=0) as lock:
            holds = _holds(name, files.children(_folder()))
            if not any(map(_lasts, holds)):
                out = _folder() / name
                for path in (out / MANIFEST, out, *holds, _folder() / f".{name}.used"):
                    files.remove(path)
                files.remove(Path(lock.lock_file))


def _holds(name: str, paths: list[StoragePath]) -> list[StoragePath]:
    return [p for p in paths if p.name.startswith(f".{name}.") and p.name.endswith(".held")]


def _lasts(hold: StoragePath) -> bool:
    """Whether a hold still applies: it is recent, or its run has no copy of the dataset yet."""
    mark = _read(hold)
    if mark.run is not None:
        if not is_at_home(mark.run, str(hold)):
            return True
        if (run := files.storage_path(mark.run)).exists() and not (
            run / IN_RUN / MANIFEST
        ).exists():
            return True
    return time.time() - mark.time < _GRACE


def _copy(dataset: Dataset, target: StoragePath) -> None:
    """Copy a dataset, with its manifest last. On the same disk, hard links save the room."""
    if (target / MANIFEST).exists():
        return
    content = dataset.manifest.content_folder
    for file in files.children(dataset.path / content):
        if not _linked(file, copy := target / content / file.name):
            files.copy(file, copy)
    files.copy(dataset.path / MANIFEST, target / MANIFEST)


def _linked(file: StoragePath, copy: StoragePath) -> bool:
    if isinstance(file, Path) and isinstance(copy, Path):
        files.make_folder(copy.parent)
        with suppress(OSError):
            os.link(file, copy)
            return True
    return False


def _folder() -> StoragePath:
    return files.runs_folder() / ".datasets"


def _lock(name: str) -> BaseFileLock:
    files.make_folder(locks := files.local_runs_folder() / ".datasets")
    return FileLock(locks / f"{name}.lock")


def _read(mark: StoragePath) -> _Mark:
    return read_document(mark, _Mark, _MARK_VERSION)


def _write(path: StoragePath, mark: _Mark) -> None:
    write_document(path, mark, _MARK_VERSION)
