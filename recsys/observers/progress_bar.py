"""Show progress on stderr."""

import time

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

from recsys.core.loop_observer import LoopObserver
from recsys.core.observer import Record, Start
from recsys.core.workers import describe_workers

_SECONDS_BETWEEN_LINES = 15


class ProgressBar(LoopObserver):
    """A live bar on a terminal. A log gets a line now and then instead."""

    def __init__(self, metric: str) -> None:
        self._metric, self._restarts = metric, 0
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
        where = describe_workers(start.device, start.workers)
        self.on_note(f"{verb} on {where} in {start.precision}, to step {start.last_step:,}.")
        self._last_step, self._examples, self._seconds = start.last_step, 0, 0.0
        for earlier in self._bar.task_ids:  # of workers that were lost
            self._bar.remove_task(earlier)
        self._task = self._bar.add_task("", total=start.last_step, completed=start.step, rates="")
        self._bar.start()

    def on_restart(self) -> None:
        self._restarts += 1
        self.on_note(
            f"The workers have been restarted (restart {self._restarts}), and are loading."
        )

    def on_step(self, record: Record) -> None:
        self._examples += record.examples
        self._seconds += record.seconds
        epoch = f"epoch {record.epoch}"
        rates = f"loss {record.loss:.3f}  {self._examples / self._seconds:,.0f} examples/s"
        self._bar.update(self._task, completed=record.step, description=epoch, rates=rates)
        line = f"{epoch}  step {record.step:,}/{self._last_step:,}  {rates}"
        silence = time.monotonic() - self._printed
        if record.valid is not None:
            self.on_note(f"{line}  valid {self._metric} {record.valid[self._metric]:.2%}")
        elif not self._console.is_terminal and silence > _SECONDS_BETWEEN_LINES:
            self.on_note(line)

    def on_end(self) -> None:
        self._bar.stop()

    def on_note(self, text: str) -> None:
        self._console.print(text, soft_wrap=True)
        self._printed = time.monotonic()
