"""Write a run's `history.jsonl`."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import IO

from recsys.core.loop_observer import LoopObserver
from recsys.core.observer import Record, Start


class History(LoopObserver):
    """Writes one JSON line for each step. With no times in it, equal runs have equal files."""

    _file: IO[bytes]

    def __init__(self, path: Path) -> None:
        self._path = path

    def on_start(self, start: Start) -> None:
        self._path.touch()
        self._file = self._path.open("r+b")
        for _ in range(start.step):  # Later lines are of steps that will be taken again.
            self._file.readline()
        self._file.truncate(self._file.tell())

    def on_step(self, record: Record) -> None:
        line = {k: v for k, v in asdict(record).items() if v is not None and k != "seconds"}
        self._file.write(json.dumps(line).encode() + b"\n")
        self._file.flush()

    def before_checkpoint(self) -> None:
        os.fsync(self._file.fileno())

    def on_end(self) -> None:
        self._file.close()
