"""The public interface of a tracker. `docs/training.md` shows how to attach one."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class RunInfo:
    id: str
    """Identifies the run. It stays the same when the run is resumed."""
    folder: str
    model: str
    settings: Mapping[str, Any]
    data_hash: str
    parent: str | None
    """The folder of the run that it started from."""
    history: Callable[[], Iterator[dict[str, Any]]]
    """Reads the lines of `history.jsonl`: at least those up to the last checkpoint."""


@dataclass(frozen=True)
class Start:
    step: int
    """Steps finished before this start. Any later ones are taken, and reported, again."""
    last_step: int
    """The step at which the run ends, unless it stops early."""
    device: str
    """`cpu` or `cuda`."""
    workers: int | None
    """The number of Ray workers, or None if the command's own process trains."""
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
    seconds: float
    valid: dict[str, float] | None = None


class Observer:
    """Override what you need. It runs in the command's process, also when Ray workers train.

    An error in a method becomes a warning, and training goes on.
    """

    def on_run(self, run: RunInfo) -> None:
        """The first call, once in each command."""

    def on_start(self, start: Start) -> None:
        """The loop begins or resumes: again after each restart of the workers."""

    def on_step(self, record: Record) -> None:
        """A step has finished. In one process, training waits for this call."""

    def on_result(self, result: Mapping[str, Any]) -> None:
        """The run has succeeded. `result` is that of `train`, or a trial's `steps` and `valid`."""

    def on_error(self, error: BaseException) -> None:
        """The run has failed or, with `KeyboardInterrupt` or `SystemExit`, has been stopped."""
