"""Keep a run's latest values for Prometheus."""

import time
from dataclasses import dataclass, field

from recsys.core.loop_observer import LoopObserver, Usage
from recsys.core.observer import Record, Start
from recsys.evaluation.metrics import Metrics


@dataclass
class RunStatus(LoopObserver):
    """A run's latest values. Each is replaced and never mutated, so other threads may read it."""

    began: float = field(default_factory=time.time)
    progressed: float = field(default_factory=time.time)
    saved: float | None = None  # or, before the first checkpoint, when the loop began
    restarts: int = 0
    workers: int = 0  # in the loop
    examples: int = 0
    step: int | None = None
    last_step: int | None = None
    record: Record | None = None
    valid: Metrics = field(default_factory=dict)
    usage: list[Usage] = field(default_factory=list)  # by rank
    catches_up: bool = False  # If so, only the timestamps, workers and restarts are updated.

    def on_start(self, start: Start) -> None:
        if not self.catches_up:
            self.step, self.last_step, self.usage = start.step, start.last_step, []
        self.saved, self.workers = self.saved or time.time(), start.workers or 1

    def on_catch_up(self) -> None:
        self.catches_up = True

    def on_end(self) -> None:
        self.workers = 0

    def on_restart(self) -> None:
        self.restarts += 1

    def on_step(self, record: Record) -> None:
        self.progressed = time.time()
        if not self.catches_up:
            self.step, self.record, self.valid = record.step, record, record.valid or self.valid
            self.examples += record.examples

    def on_usage(self, workers: list[Usage]) -> None:
        if not self.catches_up:
            self.usage = workers

    def on_checkpoint(self) -> None:
        self.saved = time.time()
