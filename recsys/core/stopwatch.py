"""Measure a worker's time by activity, without making the host wait for a GPU."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal, get_args

import torch

Activity = Literal["data", "compute", "exchange", "validation", "checkpoint"]
ACTIVITIES: tuple[Activity, ...] = get_args(Activity)


class Stopwatch:
    """Times activities. On a GPU it uses CUDA events, so "data" is the device's idle time."""

    def __init__(self) -> None:
        self._seconds = dict.fromkeys(ACTIVITIES, 0.0)
        self._marks: deque[tuple[Activity, Any]] = deque()  # when each activity began
        self._now: Callable[[], Any] | None = None

    @contextmanager
    def running(self, device: torch.device) -> Iterator[None]:
        """Time this block, from zero. Outside it, `begin` does nothing."""
        self._seconds = dict.fromkeys(ACTIVITIES, 0.0)
        self._now = _gpu_event if device.type == "cuda" else _HostEvent
        try:
            yield
        finally:
            self._now = None
            self._marks.clear()

    def begin(self, activity: Activity) -> None:
        if self._now:
            self._marks.append((activity, self._now()))

    @contextmanager
    def exchanging(self) -> Iterator[None]:
        """Time a collective as "exchange" if it is in a step, and not in a checkpoint or such."""
        if within_step := bool(self._marks) and self._marks[-1][0] == "compute":
            self.begin("exchange")
        yield
        if within_step:
            self.begin("compute")

    def seconds(self) -> list[float]:
        """The seconds spent on each of the `ACTIVITIES`, counting only finished GPU work."""
        marks = self._marks
        while len(marks) > 1 and marks[1][1].query():
            activity, began = marks.popleft()
            self._seconds[activity] += began.elapsed_time(marks[0][1]) / 1000
        return list(self._seconds.values())


class _HostEvent:
    """A CPU timestamp, with the methods of `torch.cuda.Event`."""

    def __init__(self) -> None:
        self._at = time.perf_counter()

    def query(self) -> bool:
        return True

    def elapsed_time(self, later: "_HostEvent") -> float:
        return (later._at - self._at) * 1000


def _gpu_event() -> torch.cuda.Event:
    (event := torch.cuda.Event(enable_timing=True)).record()
    return event
