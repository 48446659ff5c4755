"""The internal callbacks of the training loop. Only the leading worker is observed."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import NamedTuple

from recsys.core.observer import Record, Start
from recsys.core.warning_list import warn


class Usage(NamedTuple):
    """What a worker has used since it started."""

    solver_evaluations: float
    resident_bytes: float
    gpu_bytes: float  # that torch's allocator holds
    seconds: Sequence[float]  # of each of the stopwatch's `ACTIVITIES`


class LoopObserver:
    def on_start(self, start: Start) -> None: ...

    def on_restart(self) -> None:
        """Lost workers have been replaced. `on_start` follows, once they have loaded."""

    def on_catch_up(self) -> None:
        """The run is scored. Any later starts and steps fine-tune it on the held-out splits."""

    def on_step(self, record: Record) -> None: ...

    def on_usage(self, workers: list[Usage]) -> None: ...

    def before_checkpoint(self) -> None:
        """Flush all that has been observed to disk: a resumed run won't report it again."""

    def on_checkpoint(self) -> None:
        """A checkpoint is complete in the run's folder."""

    def on_end(self) -> None:
        """Follows `on_start`, however the loop ends."""

    def on_note(self, text: str) -> None:
        """A message for the user, such as what is taking a while."""

    def on_warning(self, text: str) -> None:
        """A warning, which the command's result lists too."""

    def wants_checkpoint(self) -> bool:
        """Whether to save a checkpoint now. Training then goes on."""
        return False

    def wants_stop(self) -> bool:
        """Whether to stop. Every worker then saves and raises `KeyboardInterrupt`."""
        return False


class Warnings(LoopObserver):
    """Re-issues the leading worker's warnings in the command's own process."""

    def on_warning(self, text: str) -> None:
        warn(text)


class Observers(LoopObserver):
    """Several observers as one."""

    def __init__(self, *observers: LoopObserver) -> None:
        self._observers = observers
        self._started = ExitStack()

    def on_start(self, start: Start) -> None:
        for observer in self._observers:
            observer.on_start(start)
            self._started.callback(observer.on_end)

    def on_step(self, record: Record) -> None:
        for observer in self._observers:
            observer.on_step(record)

    def on_restart(self) -> None:
        for observer in self._observers:
            observer.on_restart()

    def on_catch_up(self) -> None:
        for observer in self._observers:
            observer.on_catch_up()

    def on_usage(self, workers: list[Usage]) -> None:
        for observer in self._observers:
            observer.on_usage(workers)

    def on_checkpoint(self) -> None:
        for observer in self._observers:
            observer.on_checkpoint()

    def before_checkpoint(self) -> None:
        for observer in self._observers:
            observer.before_checkpoint()

    def on_end(self) -> None:
        """End the observers that have started, each once."""
        self._started.close()

    def on_note(self, text: str) -> None:
        for observer in self._observers:
            observer.on_note(text)

    def on_warning(self, text: str) -> None:
        for observer in self._observers:
            observer.on_warning(text)

    def wants_checkpoint(self) -> bool:
        return any(observer.wants_checkpoint() for observer in self._observers)

    def wants_stop(self) -> bool:
        return any(observer.wants_stop() for observer in self._observers)
