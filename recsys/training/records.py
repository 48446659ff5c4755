"""The observers that write to the run folder."""

import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import IO

from tensorboardX import SummaryWriter

from recsys.observer import Record, Start
from recsys.training.observers import LoopObserver

TENSORBOARD = "tensorboard"


def tag(group: str, name: str) -> str:
    """TensorBoard's can't hold "@"."""
    return f"{group}/{name.replace('@', '_at_')}"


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
    _writer: SummaryWriter

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def on_start(self, start: Start) -> None:
        self._writer = SummaryWriter(str(self._folder), purge_step=start.step + 1, flush_secs=10)

    def on_step(self, record: Record) -> None:
        train = {"loss": record.loss, "lr": record.lr, "grad_norm": record.grad_norm}
        train["examples_per_second"] = record.examples / record.seconds
        for group, values in (("train", train), ("loss", record.terms), ("valid", record.valid)):
            for name, value in (values or {}).items():
                self._writer.add_scalar(tag(group, name), value, record.step)

    def before_checkpoint(self) -> None:
        self._writer.flush()

    def on_end(self) -> None:
        self._writer.close()
