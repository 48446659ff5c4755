"""The training loop. Every worker runs it, and decides from the same all-reduced values."""

import math
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import torch

from recsys.core.errors import DivergedError, InputError
from recsys.core.loop_observer import LoopObserver, Usage
from recsys.core.memory import as_memory_error, release_freed_memory
from recsys.core.observer import Record, Start
from recsys.evaluation.metrics import Metrics
from recsys.models.base import Model
from recsys.parallel.usage_meter import UsageMeter
from recsys.runs.checkpoints import Checkpoint, Progress, Saver
from recsys.runs.migrations import migrate_weights
from recsys.runs.run import Run
from recsys.runs.writer import Writer
from recsys.storage import files
from recsys.tasks.bound import Batch, BoundTask
from recsys.training.checkpoint_timer import CheckpointTimer
from recsys.training.divergence import diverged
from recsys.training.feed import feed
from recsys.training.schedule import learning_rate
from recsys.training.step import StepResult, TrainStep

# On a GPU, losses are read back late and in groups, so that the GPU never waits for the host.
_STEPS_BETWEEN_READS = {"cpu": 1, "cuda": 16}
_STEPS_LEFT_UNREAD = {"cpu": 0, "cuda": 16}

_ADVICE = "Try a lower train.lr or, with an ODE, a shorter time scale or another model.solver."


class _UnreadStep(NamedTuple):
    step: int
    lr: float
    batch: Batch
    result: StepResult
    began: float


class Trainer:
    """The training loop of one worker.

    Call `restore`, `train` and `select_best`, in that order. Only the leader has a `writer`.
    """

    def __init__(
        self, run: Run, task: BoundTask, model: Model, observer: LoopObserver, writer: Writer | None
    ) -> None:
        self._run, self._task, self._model, self._observer = run, task, model, observer
        self._group, self._strategy, self._writer = task.group, task.strategy, writer
        self._train, self._eval = run.settings.train, run.settings.eval
        self._train_step = TrainStep(model, self._train, task.strategy)
        self._stopwatch, self._meter = task.group.stopwatch, UsageMeter(task.group)
        self._timer = CheckpointTimer(self._train.checkpoint_seconds)
        self._validates = task.dataset.has("valid")
        self.progress = Progress()

    def restore(self, checkpoint: Checkpoint | None) -> None:
        """Load the checkpoint, if there is one, and discard any later ones."""
        run = self._run
        if checkpoint:
            self.progress = checkpoint.progress
            with files.reading(run.checkpoints.path(self.progress.step)), as_memory_error():
                weights = migrate_weights(self._model, checkpoint.weights)
                self._strategy.load_state_dict(self._model, weights)
                self._train_step.optimizer.load_state_dict(checkpoint.optimizer)
        elif run.parent or run.part or run.data.learned_valid:
            raise InputError(f"{run.folder} has no sound checkpoint. Delete it, and start again.")
        if self._writer:
            run.checkpoints.discard_after(self._writer, self.progress.step)

    def train(self) -> None:
        """Train to the last step, or until validation stalls or an observer asks to stop."""
        step, last_step, group = self.progress.step, self._task.last_step, self._group
        start = Start(step, last_step, group.device.type, group.workers, self._train_step.precision)
        try:
            self._observer.on_start(start)
            padded = self._train_step.replay is not None
            batches = feed(self._task, self._model.train(), step, padded=padded)
            with closing(batches), self._stopwatch.running(group.device):
                stopped = self._loop(batches)
            if self._writer:
                self._writer.wait()
                self._report_checkpoint()
            if group.broadcast(stopped):  # Also a barrier: all wait for the leader's last upload.
                self._observer.on_note(f"Saved the checkpoint of step {self.progress.step:,}.")
                raise KeyboardInterrupt
        finally:
            self._observer.on_end()
        if self.progress.step < last_step:
            stalled = f"no better {self._eval.metric} in {self._train.patience} validations"
            self._observer.on_note(f"Stopped early, with {stalled} (train.patience).")

    def _loop(self, batches: Iterator[Batch]) -> bool:
        """Step, read the losses, validate, report and save. Returns whether asked to stop."""
        progress, device = self.progress, self._group.device.type
        period = self._eval.every_steps or self._eval.every_epochs * self._task.steps_per_epoch
        save_every = self._train.checkpoint_every or period
        began = time.monotonic() - progress.seconds
        unread: list[_UnreadStep] = []
        while not self._finished():
            unread.append(last := self._step(batches))
            period_ends = progress.step % period == 0
            saves = period_ends or progress.step % save_every == 0 or self._finished()
            ready = len(unread) if saves else len(unread) - _STEPS_LEFT_UNREAD[device]
            if not saves and ready < _STEPS_BETWEEN_READS[device]:
                continue

            records, asked_to_save, stops = self._read(unread, ready)
            if saves := saves or asked_to_save or stops:
                if unread:  # Log every step before checkpointing it.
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

    def _finished(self) -> bool:
        progress = self.progress
        return progress.step >= self._task.last_step or progress.stale >= self._train.patience

    def _step(self, batches: Iterator[Batch]) -> _UnreadStep:
        self._stopwatch.begin("data")
        began, batch, done = time.perf_counter(), next(batches), self.progress.step
        self._stopwatch.begin("compute")
        lr = learning_rate(self._train, done, self._task.steps_per_epoch)
        try:
            result = self._train_step(batch, done, lr)
        except DivergedError as error:
            raise self._diverged(done + 1, batch, str(error)) from None
        self.progress.step += 1
        return _UnreadStep(done + 1, lr, batch, result, began)

    def _read(self, unread: list[_UnreadStep], count: int) -> tuple[list[Record], bool, bool]:
        """Take the earliest steps off `unread`, and sum their losses over the workers.

        Returns their records, whether any worker asks to save, and whether any asks to stop.
        """
        steps, unread[:] = unread[:count], unread[count:]
        losses = [each.result.read() for each in steps]
        ended = unread[0].began if unread else time.perf_counter()
        is_due = self._group.is_leader and self._timer.is_due()
        requests = [is_due or self._observer.wants_checkpoint(), self._observer.wants_stop()]
        totals, [(saves, stops)], usage = self._group.sum_tables(
            losses, [requests], self._meter.rows(self._train_step.solver_evaluations)
        )
        self._observer.on_usage([Usage(row[0], row[1], row[2], row[3:]) for row in usage])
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

    def _check_weights(self, last: _UnreadStep) -> None:
        """Raise if a weight is not finite, which can happen despite a finite gradient."""
        extremes = [end for each in self._model.parameters() for end in each.detach().aminmax()]
        if not all(self._group.gather(bool(torch.stack(extremes).isfinite().all()))):
            cause = f"The weights are not finite (NaN or infinite). {_ADVICE}"
            raise self._diverged(last.step, last.batch, cause)

    def _diverged(self, step: int, batch: Batch, cause: str) -> DivergedError:
        if self._writer:  # The error names the last checkpoint.
            self._writer.wait()
        return diverged(self._run, self._group.rank, step, batch, cause)

    def _validate(self) -> Metrics:
        self._stopwatch.begin("validation")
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
        self._stopwatch.begin("checkpoint")
        self._observer.before_checkpoint()
        self._report_checkpoint()
        self._timer.begin()
        weights = partial(self._strategy.state_dict, self._model)
        moments = self._train_step.optimizer.state_dict
        saver, keep = (
            Saver(self._writer, self._group, self._model.shard),
            self._train.keep_checkpoints,
        )
        self._run.checkpoints.save(saver, self.progress, weights, moments, keep)
        self._timer.resume()

    def _report_checkpoint(self) -> None:
        """Tell the observer once a checkpoint is complete. It is written in the background."""
        if self._timer.is_saving and self._writer and self._writer.has_written():
            self._timer.end()
            self._observer.on_checkpoint()

    def select_best(self) -> tuple[int, Metrics | None]:
        """Load the best weights into the model, and return their step and validation metrics.

        If the last step wasn't validated, it is now. That doesn't change `progress`, so that a
        resumed run goes on as if it had never stopped.
        """
        del self._train_step  # Free the optimiser's state to make room for the best weights.
        release_freed_memory()
        progress = self.progress
        if not self._validates:
            return progress.step, None
        if progress.validated_step != progress.step and self._is_best(last := self._measure()):
            return progress.step, last
        assert progress.best_step is not None
        if progress.best_step != progress.step:
            best = self._run.checkpoints.weights(progress.best_step, self._model.shard)
            self._strategy.load_state_dict(self._model, migrate_weights(self._model, best))
        return progress.best_step, progress.best
