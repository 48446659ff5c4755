"""Write a run's files in the background, and stop if another process claims its folder."""

import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from recsys.core.errors import InputError
from recsys.core.loop_observer import LoopObserver
from recsys.core.observer import Record
from recsys.storage import files
from recsys.storage.files import StoragePath

HISTORY = "history.jsonl"

_SECONDS_BETWEEN_CHECKS = 5


def claim(folder: StoragePath, within: str | None = None) -> str:
    """Become the folder's only writer, and return a token for `check_claim`.

    A command claims the folder first, and each start of its workers claims it again `within` that
    token. A lock wouldn't do: workers can outlive their command, and object stores have no locks.
    """
    if within:
        check_claim(folder, within)
    token = (within or "") + uuid.uuid4().hex
    with files.replacing(folder / files.WRITER) as partial:
        partial.write_text(token)
    return token


def check_claim(folder: StoragePath, token: str) -> None:
    if not files.read_bytes(folder / files.WRITER).startswith(token.encode()):
        raise InputError(f"Another process has begun to write to {folder}, so this one stops.")


class Writer(LoopObserver):
    """A queue of writes to a run folder, which a background thread carries out in order.

    Files that grow are kept in the local folder `working`, and uploaded with each checkpoint.
    """

    def __init__(self, folder: StoragePath, token: str, working: Path) -> None:
        self.working, self._folder, self._token = working, folder, token
        self._thread = ThreadPoolExecutor(1)
        self._last: Future[None] = self._thread.submit(lambda: None)
        self._checked = time.monotonic()
        self._partials: set[Path] = set()
        self._sent: dict[Path, int] = {}  # each file's modification time at its last upload

    @classmethod
    @contextmanager
    def of(cls, folder: StoragePath, command: str) -> Iterator["Writer"]:
        """Open a writer under the `command`'s token, and wait for its writes on exit."""
        token = claim(folder, within=command)
        with TemporaryDirectory(prefix="recsys-") as scratch:
            writer = cls(folder, token, folder if isinstance(folder, Path) else Path(scratch))
            if writer.working != folder and (folder / HISTORY).exists():
                files.download(folder / HISTORY, writer.working / HISTORY)
            try:
                with writer._thread:
                    yield writer
                    writer.wait()
            finally:
                for partial in writer._partials:
                    partial.unlink(missing_ok=True)

    def check(self) -> None:
        check_claim(self._folder, self._token)
        self._checked = time.monotonic()

    def wait(self) -> None:
        """Wait for the queued writes, and raise the error of any that failed."""
        self._last.result()

    def has_written(self) -> bool:
        """Return whether every queued write is done and has succeeded."""
        return self._last.done() and not self._last.exception()

    def then(self, action: Callable[[], None]) -> None:
        """Queue `action`. It runs in the background once all earlier ones have succeeded."""
        earlier = self._last

        def act() -> None:
            earlier.result()
            self.check()
            action()

        self._last = self._thread.submit(act)

    @contextmanager
    def replacing(self, path: StoragePath) -> Iterator[Path]:
        """Replace a file atomically, after the queued writes. The block may queue its own too."""
        self._partials.add(partial := files.partial_path(self.working))
        yield partial

        def move() -> None:
            files.move(partial, path)
            self._partials.remove(partial)

        self.then(move)

    def on_step(self, record: Record) -> None:
        if self._last.done() and time.monotonic() - self._checked > _SECONDS_BETWEEN_CHECKS:
            self.wait()
            self.then(lambda: None)

    def before_checkpoint(self) -> None:
        """Wait until the previous checkpoint is written, then upload the files that have grown."""
        self.wait()
        if self.working == self._folder:
            return
        for file in [file for file in self.working.rglob("*") if file.is_file()]:
            if self._sent.get(file) != (changed := file.stat().st_mtime_ns):
                self._sent[file] = changed
                with self.replacing(self._folder / str(file.relative_to(self.working))) as copy:
                    shutil.copyfile(file, copy)
