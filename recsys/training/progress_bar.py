"""Show the loop's progress on stderr."""

import time

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from recsys.training.observers import Observer, Record, Start

_SECONDS_BETWEEN_LINES = 15


class ProgressBar(Observer):
    """A live bar on a terminal. A log gets a line now and then instead."""

    def __init__(self, metric: str, where: str) -> None:
        self._metric, self._where = metric, where
        self._console = Console(stderr=True, highlight=False, markup=False)
        self._bar = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            MofNCompleteColumn(),
            TextColumn("{task.fields[rates]}"),
            TimeRemainingColumn(elapsed_when_finished=True),
            console=self._console,
            redirect_stdout=False,
            refresh_per_second=4,
        )

    def on_start(self, start: Start) -> None:
        verb = f"Resuming after step {start.step:,}" if start.step else "Training"
        self._say(f"{verb} on {self._where} in {start.precision}, up to step {start.last_step:,}.")
        self._last_step = start.last_step
        self._task = self._bar.add_task("", total=start.last_step, completed=start.step, rates="")
        self._examples, self._seconds = 0, 0.0
        self._stepped = self._printed = time.monotonic()
        self._bar.start()

    def on_step(self, record: Record) -> None:
        now = time.monotonic()
        if record.valid is None or not self._examples:  # A validation's time is not the step's.
            self._examples += record.examples
            self._seconds += now - self._stepped
        self._stepped = now
        epoch = f"epoch {record.epoch}"
        rates = f"loss {record.loss:.3f}  {self._examples / self._seconds:,.0f} examples/s"
        self._bar.update(self._task, completed=record.step, description=epoch, rates=rates)
        line = f"{epoch}  step {record.step:,}/{self._last_step:,}  {rates}"
        if record.valid is not None:
            self._say(f"{line}  valid {self._metric} {record.valid[self._metric]:.4f}")
        elif not self._console.is_terminal and now - self._printed > _SECONDS_BETWEEN_LINES:
            self._say(line)

    def close(self) -> None:
        self._bar.stop()

    def _say(self, line: str) -> None:
        self._console.print(line, soft_wrap=True)
        self._printed = time.monotonic()
