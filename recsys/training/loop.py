"""The training loop. Every worker runs it, and all take each decision from the same numbers."""

import math
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch

from recsys.core.devices import as_memory_error, release_freed_memory
from recsys.core.errors import DivergedError, InputError
from recsys.core.loop_observer import LoopObserver
from recsys.core.observer import Record, Start
from recsys.core.usage import Usage
from recsys.evaluation.metrics import Metrics
from recsys.models.base import Model
from recsys.parallel.usage_meter import UsageMeter
from recsys.runs.checkpoints import Checkpoint, Progress
from recsys.runs.run import Run
from recsys.runs.writer import Writer
from recsys.storage import files
from recsys.tasks.bound import Batch, BoundTask
from recsys.training.checkpoint_timer import CheckpointTimer
from recsys.training.divergence import diverged
from recsys.training.feed import feed
from recsys.training.schedule import learning_rate
from recsys.training.step import StepResult, TrainStep

# A GPU's losses are read in groups, and some steps late, so that it has work meanwhile.
_STEPS_BETWEEN_READS = {"cpu": 1, "cuda": 16}
_STEPS_LEFT_UNREAD = {"cpu": 0, "cuda": 16}

_ADVICE = "Try a lower train.lr or, with an ODE, a shorter time scale or another model.solver."


class _Taken(NamedTuple):
    step: int
    lr: float
    batch: Batch
    result: StepResult
    began: float


class Loop:
    def __init__(
        self, run: Run, task: BoundTask, model: Model, observer: LoopObserver, writer: Writer | None
    ) -> None:
        """Only the leader has a `writer`."""
        self._writer = writer
        self._run, self._task, self._model, self._observer = run, task, model, observer
        self._group, self._train, self._eval = task.group, run.settings.train, run.settings.eval
        self._stepper = TrainStep(model, self._train, task.strategy)
        self._watch, self._meter = task.group.stopwatch, UsageMeter(task.group)
        self._validates = task.dataset.has("valid")
        self._last_step = task.last_step

        self.progress = Progress()
        self._timer = CheckpointTimer(self._train.checkpoint_seconds)

    def begin(self, checkpoint: Checkpoint | None) -> None:
        """From the checkpoint, or from the model as it is. Any later checkpoints are discarded."""
        run = self._run
        if checkpoint:
            self.progress = checkpoint.progress
            with files.reading(run.checkpoints.path(self.progress.step)), as_memory_error():
                self._task.strategy.load_state_dict(self._model, checkpoint.weights)
                self._stepper.optimizer.load_state_dict(checkpoint.optimizer)
        elif run.parent or run.part:
            raise InputError(f"{run.folder} has no sound checkpoint. Delete it, and start again.")
        if self._writer:
            run.checkpoints.discard_after(self._writer, self.progress.step)

    def train(self) -> None:
        """Train from where the loop has begun to the end."""
        step, group = self.progress.step, self._group
        where = group.device.type, group.workers
        try:
            self._observer.on_start(Start(step, self._last_step, *where, self._stepper.precision))
            padded = self._stepper.replay is not None
            batches = feed(self._task, self._model.train(), step, padded=padded)
            with closing(batches), self._watch.running(self._group.device):
                stopped = self._take_steps(batches)
            if self._writer:
                self._writer.wait()
                self._report_checkpoint()
            if self._group.gather(stopped)[0]:  # Nobody goes on before the last upload has ended.
                self._observer.on_note(f"Saved the checkpoint of step {self.progress.step:,}.")
                raise KeyboardInterrupt
        finally:
            self._observer.on_end()
        if self.progress.step < self._last_step:
            stalled = f"no better {self._eval.metric} in {self._train.patience} validations"
            self._observer.on_note(f"Stopped early, with {stalled} (train.patience).")

    def _take_steps(self, batches: Iterator[Batch]) -> bool:
        """Returns whether an observer asked to stop."""
        progress = self.progress
        period = self._eval.every_steps or self._eval.every_epochs * self._task.steps_per_epoch
        began = time.monotonic() - progress.seconds
        device = self._group.device.type
        unread: list[_Taken] = []
        while not self._finished():
            unread.append(self._step(batches))
            period_ends = progress.step % period == 0
            every = self._train.checkpoint_every or period
            saves = period_ends or progress.step % every == 0 or self._finished()
            last, ready = unread[-1], len(unread) - _STEPS_LEFT_UNREAD[device] * (not saves)
            if not saves and ready < _STEPS_BETWEEN_READS[device]:
                continue

            records, due, stops = self._read(unread, ready)
            if saves := saves or due or stops:
                if unread:
                    later, _, stops_now = self._read(unread, len(unread))
                    records, stops = records + later, stops or stops_now
                self._check_weights(last)
            if period_ends and self._validates:
                records[-1] = replace(records[-1], valid=self._validate())
            for record in records:
                self._observer.on_step(record)
            if saves:
                progress.seconds = time.monotonic() - began
                self._save()
            self._report_checkpoint()
            if stops:
                return True
        return False

    def select(self) -> tuple[int, Metrics | None]:
        """Leave the best weights in the model. Returns their step and their validation metrics.

        Weights that fall between two validations compete too, but leave `progress` alone: the run
        may yet be resumed, and must then go on as if it had never stopped.
        """
        del self._stepper  # The best weights need the room of the optimiser's state.
        release_freed_memory()
        progress = self.progress
        if not self._validates:
            return progress.step, None
        if progress.validated_step != progress.step and self._is_best(last := self._measure()):
            return progress.step, last
        assert progress.best_step is not None
        if progress.best_step != progress.step:
            self._task.strategy.load_state_dict(
                self._model, self._run.checkpoints.weights(progress.best_step)
            )
        return progress.best_step, progress.best

    def _finished(self) -> bool:
        return self.progress.step >= self._last_step or self.progress.stale >= self._train.patience

    def _step(self, batches: Iterator[Batch]) -> _Taken:
        self._watch.begin("data")
        began, batch, done = time.perf_counter(), next(batches), self.progress.step
        self._watch.begin("compute")
        lr = learning_rate(self._train, done, self._task.steps_per_epoch)
        try:
            result = self._stepper(batch, done, lr)
        except DivergedError as error:
            raise self._diverged(done + 1, batch, str(error)) from None
        self.progress.step += 1
        return _Taken(done + 1, lr, batch, result, began)

    def _read(self, unread: list[_Taken], count: int) -> tuple[list[Record], bool, bool]:
        """Take the earliest steps off `unread`, and learn whether to save, and whether to stop."""
        steps, unread[:] = unread[:count], unread[count:]
        figures = [taken.result.read() for taken in steps]
        ended = unread[0].began if unread else time.perf_counter()
        late = self._group.is_leader and self._timer.is_due()
        wishes = [late or self._observer.wants_checkpoint(), self._observer.wants_stop()]
        totals, [(saves, stops)], usage = self._group.total_rows(
            figures, [wishes], self._meter.rows(self._stepper.solver_evaluations)
        )
        self._observer.on_usage([Usage.of(row) for row in usage])
        records, seconds = [], (ended - steps[0].began) / count
        for (step, lr, batch, result, _), (*terms, norms) in zip(steps, totals, strict=True):
            loss, norm = sum(terms), norms / self._group.size
            if not math.isfinite(loss + norm):
                cause = f"The loss is {loss:g} and its gradient's norm {norm:g}: not finite."
                raise self._diverged(step, batch, f"{cause} {_ADVICE}")
            epoch = 1 + (step - 1) // self._task.steps_per_epoch
            named = dict(zip(result.names, terms, strict=True))
            records.append(Record(step, epoch, batch.global_size, loss, named, lr, norm, seconds))
        return records, saves > 0, stops > 0

    def _check_weights(self, last: _Taken) -> None:
        """A finite gradient can still overflow the weights, and those must never be saved."""
        extremes = [end for each in self._model.parameters() for end in each.detach().aminmax()]
        if not all(self._group.gather(bool(torch.stack(extremes).isfinite().all()))):
            cause = f"The weights are not finite (NaN or infinite). {_ADVICE}"
            raise self._diverged(last.step, last.batch, cause)

    def _diverged(self, step: int, batch: Batch, cause: str) -> DivergedError:
        if self._writer:  # The error names the last checkpoint.
            self._writer.wait()
        return diverged(self._run, self._group.rank, step, batch, cause)

    def _validate(self) -> Metrics:
        self._watch.begin("validation")
        progress, metrics = self.progress, self._measure()
        progress.validated_step = progress.step
        if self._is_best(metrics):
            progress.best_step, progress.best, progress.stale = progress.step, metrics, 0
        else:
            progress.stale += 1
        self._model.train()
        return metrics

    def _measure(self) -> Metrics:
        ranking = self._task.rank(self._model, "valid", max_examples=self._eval.max_examples)
        return self._task.metrics(ranking)

    def _is_best(self, metrics: Metrics) -> bool:
        best, name = self.progress.best, self._eval.metric
        return best is None or metrics[name] > best[name]

    def _save(self) -> None:
        self._watch.begin("checkpoint")
        self._observer.before_checkpoint()
        self._report_checkpoint()
        self._timer.begin()
        states = (
            partial(self._task.strategy.state_dict, self._model),
            self._stepper.optimizer.state_dict,
        )
        if self._writer:
            keep = self._train.keep_checkpoints
            self._run.checkpoints.save(self._writer, self.progress, *states, keep)
        else:
            for state in states:  # The leader may need this worker's columns.
                state()
        self._timer.resume()

    def _report_checkpoint(self) -> None:
        """It is written while later steps are taken."""
        if self._timer.is_saving and self._writer and self._writer.has_written():
            self._timer.end()
            self._observer.on_checkpoint()
