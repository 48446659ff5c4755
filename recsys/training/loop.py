"""The training loop. Every worker runs it, and all take each decision from the same numbers."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import NamedTuple

import torch

from recsys.errors import DivergedError
from recsys.evaluation.metrics import Metrics
from recsys.models.base import Model
from recsys.training.checkpoints import WEIGHTS, Progress, load_weights
from recsys.training.divergence import diverged
from recsys.training.feed import feed
from recsys.training.interrupt import deferred_interrupt
from recsys.training.observers import Observer, Record, Start
from recsys.training.run import Run
from recsys.training.schedule import learning_rate
from recsys.training.step import Stepper, StepResult
from recsys.training.tasks import Batch, Task

# Reading a loss makes the host wait for a GPU, so there the losses are read in groups.
_STEPS_BETWEEN_READS = {"cpu": 1, "cuda": 16}

_ADVICE = "Try a lower train.lr or, with an ODE, a shorter time scale or another model.solver."


class _Taken(NamedTuple):
    step: int
    lr: float
    batch: Batch
    result: StepResult


class Loop:
    def __init__(self, run: Run, task: Task, model: Model, observers: Sequence[Observer]) -> None:
        self._run, self._task, self._model, self._observers = run, task, model, observers
        self._group, self._train, self._eval = task.group, run.settings.train, run.settings.eval
        self._stepper = Stepper(model, self._train, task.group)
        self._validates = task.dataset.has("valid")
        self._last_step = self._train.epochs * task.steps_per_epoch
        self._last_step = min(self._last_step, self._train.max_steps or self._last_step)

        self.progress = self._group.gather(run.checkpoints.latest())[0] or Progress()
        if step := self.progress.step:
            load_weights(model, run.checkpoints.path(step) / WEIGHTS)
            self._stepper.load_state_dict(run.checkpoints.load_optimizer(step))

    def train(self) -> None:
        """Train from the latest checkpoint to the end."""
        progress, epoch_steps = self.progress, self._task.steps_per_epoch
        start = Start(progress.step, self._last_step, epoch_steps, self._stepper.precision)
        with ExitStack() as stack:
            for observer in self._observers:
                observer.on_start(start)
                stack.callback(observer.close)
            interrupt = stack.enter_context(deferred_interrupt())
            batches = stack.enter_context(closing(feed(self._task, self._model, progress.step)))
            began = time.monotonic() - progress.seconds
            unread: list[_Taken] = []
            self._model.train()

            while not self._finished():
                unread.append(self._step(next(batches)))
                period_ends = progress.step % (self._eval.every or epoch_steps) == 0
                saves = period_ends or progress.step % self._train.checkpoint_every == 0
                saves = saves or self._finished()
                if not saves and len(unread) < _STEPS_BETWEEN_READS[self._group.device.type]:
                    continue

                records, interrupted = self._read(unread, interrupt.is_set())
                if saves or interrupted:
                    self._check_weights(unread[-1])
                if period_ends and self._validates:
                    records[-1] = replace(records[-1], valid=self._validate())
                for record in records:
                    for observer in self._observers:
                        observer.on_step(record)
                unread.clear()
                if saves or interrupted:
                    progress.seconds = time.monotonic() - began
                    self._save()
                if interrupted:
                    raise KeyboardInterrupt

    def select(self) -> tuple[int, Metrics | None]:
        """Leave the best weights in the model. Returns their step and their validation metrics.

        Weights that fall between two validations compete too, but leave `progress` alone: the run
        may yet be resumed, and must then go on as if it had never stopped.
        """
        progress = self.progress
        if not self._validates:
            return progress.step, None
        if progress.validated_step != progress.step and self._is_best(last := self._measure()):
            return progress.step, last
        assert progress.best_step is not None
        if progress.best_step != progress.step:
            load_weights(self._model, self._run.checkpoints.path(progress.best_step) / WEIGHTS)
        return progress.best_step, progress.best

    def _finished(self) -> bool:
        return self.progress.step >= self._last_step or self.progress.stale >= self._train.patience

    def _step(self, batch: Batch) -> _Taken:
        done = self.progress.step
        lr = learning_rate(self._train, done, self._task.steps_per_epoch)
        try:
            result = self._stepper(batch, done, lr)
        except DivergedError as error:
            raise diverged(self._run, self._group.rank, done + 1, batch, str(error)) from None
        self.progress.step += 1
        return _Taken(done + 1, lr, batch, result)

    def _read(self, unread: list[_Taken], interrupted: bool) -> tuple[list[Record], bool]:
        """Bring the steps' figures to the host, and learn whether any worker was interrupted."""
        figures = torch.stack(
            [
                torch.stack([*taken.result.terms.values(), taken.result.grad_norm])
                for taken in unread
            ]
        )
        flag = torch.full((len(unread), 1), float(interrupted))
        totals = self._group.total(torch.cat([figures.cpu().double(), flag], dim=1)).tolist()
        records = []
        for (step, lr, batch, result), (*terms, norms, _) in zip(unread, totals, strict=True):
            loss, norm = sum(terms), norms / self._group.size
            if not math.isfinite(loss + norm):
                cause = f"The loss is {loss:g} and its gradient's norm {norm:g}: not finite."
                raise diverged(self._run, self._group.rank, step, batch, f"{cause} {_ADVICE}")
            epoch = 1 + (step - 1) // self._task.steps_per_epoch
            named = dict(zip(result.terms, terms, strict=True))
            records.append(Record(step, epoch, batch.global_size, loss, named, lr, norm))
        return records, totals[0][-1] > 0

    def _check_weights(self, last: _Taken) -> None:
        """A finite gradient can still overflow the weights, and those must never be saved."""
        if not all(weights.isfinite().all() for weights in self._model.parameters()):
            cause = f"The weights are not finite (NaN or infinite). {_ADVICE}"
            raise diverged(self._run, self._group.rank, last.step, last.batch, cause)

    def _validate(self) -> Metrics:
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
        for observer in self._observers:
            observer.before_checkpoint()
        if self._group.leads:
            self._run.checkpoints.save(self.progress, self._model, self._stepper.state_dict())
