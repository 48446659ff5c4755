"""Write TensorBoard's event files."""

import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import RecordWriter

from recsys.core.loop_observer import LoopObserver
from recsys.core.observer import Record, Start
from recsys.evaluation.metrics import tag

TENSORBOARD = "tensorboard"

_SECONDS_BETWEEN_FLUSHES = 10


class EventFile:
    """One event file. tensorboardX's own writers lose their thread on a full disk, and hang."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        # TensorBoard reads the files in order of their names.
        name = f"events.out.tfevents.{time.time():.6f}.{uuid.uuid4().hex[:8]}"
        self._records = RecordWriter(str(folder / name))
        self.flush, self.close = self._records.flush, self._records.close
        self.add(file_version="brain.Event:2")

    def add(self, **fields: Any) -> None:
        self._records.write(Event(wall_time=time.time(), **fields).SerializeToString())

    def add_scalars(self, values: Mapping[str, float], step: int) -> None:
        scalars = [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()]
        self.add(step=step, summary=Summary(value=scalars))

    def forget_from(self, step: int) -> None:
        """Hide what earlier files have of this step and later ones."""
        self.add(step=step, session_log=SessionLog(status=SessionLog.START))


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
