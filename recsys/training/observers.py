"""What watches the loop. Only the leading worker has observers."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

from tensorboardX import SummaryWriter

from recsys.evaluation.metrics import Metrics


@dataclass(frozen=True)
class Start:
    step: int  # steps finished before this start
    last_step: int  # unless the run stops early
    steps_per_epoch: int
    precision: str


@dataclass(frozen=True)
class Record:
    """A finished step. Steps and epochs count from 1."""

    step: int
    epoch: int
    examples: int
    loss: float
    terms: dict[str, float]
    lr: float
    grad_norm: float
    valid: Metrics | None = None


class Observer:
    def on_start(self, start: Start) -> None: ...

    def on_step(self, record: Record) -> None: ...

    def before_checkpoint(self) -> None:
        """Make durable all that has been observed: a resumed run won't report it again."""

    def close(self) -> None:
        """Follows `on_start`, however the loop ends."""


class History(Observer):
    """A JSON line for each step, once."""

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
        line = {key: value for key, value in asdict(record).items() if value is not None}
        self._file.write(json.dumps(line).encode() + b"\n")
        self._file.flush()

    def before_checkpoint(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


class TensorBoard(Observer):
    _writer: SummaryWriter

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def on_start(self, start: Start) -> None:
        self._writer = SummaryWriter(str(self._folder), purge_step=start.step + 1, flush_secs=10)

    def on_step(self, record: Record) -> None:
        train = {"loss": record.loss, "lr": record.lr, "grad_norm": record.grad_norm}
        for group, values in (("train", train), ("loss", record.terms), ("valid", record.valid)):
            for name, value in (values or {}).items():
                # A tag can't hold "@".
                self._writer.add_scalar(f"{group}/{name.replace('@', '_at_')}", value, record.step)

    def before_checkpoint(self) -> None:
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
