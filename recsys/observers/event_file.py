"""A TensorBoard file. On a full disk tensorboardX's own writers lose their thread, and hang."""

import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tensorboardX.proto.event_pb2 import Event, SessionLog
from tensorboardX.proto.summary_pb2 import Summary
from tensorboardX.record_writer import RecordWriter


class EventFile:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        name = f"events.out.tfevents.{time.time():.6f}.{uuid.uuid4().hex[:8]}"  # read in this order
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
