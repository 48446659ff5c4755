"""The observers that write to the run folder."""

import json
import os
import time
from dataclasses import asdict
from pathlib import Path
from typing import IO

from recsys.core.loop_observer import LoopObserver
from recsys.core.observer import Record, Start
from recsys.evaluation.metrics import tag
from recsys.observers.event_file import EventFile

TENSORBOARD = "tensorboard"

_SECONDS_BETWEEN_FLUSHES = 10


class History(LoopObserver):
    """A JSON line for each step, once. It has no times, so equal runs have equal histories."""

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


class TensorBoard(LoopObserver):
    _file: EventFile

    def __init__(self, folder: Path) -> None:
        self._folder, self._flushed = folder, time.monotonic()

    def on_start(self, start: Start) -> None:
        self._file = EventFile(self._folder)
        self._file.forget_from(start.step + 1)

    def on_step(self, record: Record) -> None:
        train = {"loss": record.loss, "lr": record.lr, "grad_norm": record.grad_norm}
        train["examples_per_second"] = record.examples / record.seconds
        groups = {"train": train, "loss": record.terms, "valid": record.valid or {}}
        values = {tag(group, k): v for group, own in groups.items() for k, v in own.items()}
        self._file.add_scalars(values, record.step)
        if time.monotonic() - self._flushed > _SECONDS_BETWEEN_FLUSHES:
            self.before_checkpoint()

    def before_checkpoint(self) -> None:
        self._file.flush()
        self._flushed = time.monotonic()

    def on_end(self) -> None:
        self._file.close()
