"""One optimisation step. Precision and parallelism are applied to the model from outside."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from recsys.core import devices
from recsys.core.stopwatch import Stopwatch
from recsys.data.draws import Purpose, generator
from recsys.models.base import Model
from recsys.parallel.group import Group
from recsys.parallel.split_columns import Columns
from recsys.settings.train_config import TrainConfig
from recsys.tasks.bound import Batch
from recsys.training.optimizer import Optimizer
from recsys.training.replay import Replay


class StepResult:
    """A step's figures on their way to the host. Reading them waits for no later step."""

    def __init__(self, names: list[str], figures: Tensor) -> None:
        self.names = names  # of the loss's terms
        self._figures = figures.to("cpu", non_blocking=True)
        self._arrived = torch.cuda.Event() if figures.is_cuda else None
        if self._arrived:
            self._arrived.record()

    def read(self) -> list[float]:
        """This worker's part of each term's mean over the global batch, and the gradient's norm."""
        if self._arrived:
            self._arrived.synchronize()
        return self._figures.tolist()


class _Outcome(NamedTuple):
    names: list[str]
    figures: Tensor  # the terms and, once the weights are updated, the gradient's norm
    evaluations: int  # by the solver
    gradients: tuple[Tensor | None, ...] = ()  # that are yet to be exchanged


class Stepper:
    def __init__(self, model: Model, config: TrainConfig, group: Group) -> None:
        self._model, self._config, self._group = model, config, group
        self.solver_evaluations = 0
        self.precision = devices.choose_precision(config.precision, group.device)
        devices.keep_freed_memory(group.device)
        self.optimizer = Optimizer(model, config, group)
        self._weights = list(model.parameters())
        self._loss: Callable[[Any], dict[str, Tensor]] = model.loss
        self._no_exchange: Callable[[], AbstractContextManager[Any]] = nullcontext
        self._countdown = _Countdown(len(self._weights), group.watch)
        self._splits_columns = Columns.of(model) is not None

        self._compiled_evaluations: int | None = None  # in each step; compiled code counts none
        self.replay: Replay[_Outcome] | None = None
        """If set, the batches must be padded."""
        if self._can_replay():
            self.replay = Replay(group.device)
            self._lr, self._share = (torch.ones((), device=group.device) for _ in range(2))
        elif group.distributed and self.optimizer.dense and not self._splits_columns:
            # Small buckets let the exchange start while the backward pass still runs.
            self._loss = shared = DistributedDataParallel(
                _Loss(model, self.optimizer.dense), gradient_as_bucket_view=True, bucket_cap_mb=1
            )
            self._no_exchange = shared.no_sync
            for parameter in self._weights:
                parameter.register_post_accumulate_grad_hook(self._countdown)

    def __call__(self, batch: Batch, step: int, lr: float) -> StepResult:
        self._seed_dropout(step)
        contributes = any(batch.sizes)
        if self.replay is None:
            shares = [size / batch.global_size for size in batch.sizes]
            outcome = self._update(self._backward(batch.inputs, shares), lr, contributes)
        elif not self._group.distributed:
            self._lr.fill_(lr)
            outcome = self.replay(self._whole_step, *batch.inputs)
        else:  # The exchange is not recorded, since its sizes depend on the other workers' batches.
            self._share.fill_(batch.sizes[0] / batch.global_size)
            outcome = self.replay(self._own_gradients, *batch.inputs)
            for weight, gradient in zip(self._weights, outcome.gradients, strict=True):
                weight.grad = gradient
            self._group.average([p.grad for p in self.optimizer.dense if p.grad is not None])
            outcome = self._update(outcome, lr, contributes)
        if self._compiled_evaluations is not None:
            outcome = outcome._replace(evaluations=self._compiled_evaluations)
        elif self.replay and self._config.compile:
            # The first step has sent the model's constants to the device, and has counted.
            self._compiled_evaluations = outcome.evaluations
            self._loss, self.replay = self._model.compiled_loss(), Replay(self._group.device)
        self.solver_evaluations += outcome.evaluations
        return StepResult(outcome.names, outcome.figures)

    def _can_replay(self) -> bool:
        """Workers that split the columns exchange in mid-pass. Passes are for large steps."""
        config = self._config
        allowed = config.replay and config.fused and config.accumulate == 1
        on_gpu = self._group.device.type == "cuda"
        return allowed and on_gpu and not self._splits_columns and self._model.can_replay()

    def _whole_step(self, inputs: Any) -> _Outcome:
        return self._update(self._backward([inputs], [1.0]), self._lr, contributes=True)

    def _own_gradients(self, inputs: Any) -> _Outcome:
        outcome = self._backward([inputs], [self._share])
        gradients = tuple(weight.grad for weight in self._weights)
        self._model.zero_grad()
        return outcome._replace(gradients=gradients)

    def _backward(self, passes: list[Any], shares: Sequence[float | Tensor]) -> _Outcome:
        """Add up the passes' gradients. Each has its share of the global batch."""
        device, workers = self._group.device.type, self._group.size
        # Gradients are averaged over the workers. Those that split columns have the same examples.
        boost, copies = (1, workers) if self._splits_columns else (workers, 1)
        before, terms = self._model.solver_evaluations(), []
        for number, (inputs, share) in enumerate(zip(passes, shares, strict=True), 1):
            with self._no_exchange() if number < len(passes) else nullcontext():
                with torch.autocast(device, torch.bfloat16, enabled=self.precision == "bf16"):
                    means = self._loss(inputs)
                parts = torch.stack(list(means.values())) * share
                with self._countdown:
                    (parts.sum() * boost).backward()
            terms.append(parts.detach() / copies)
        evaluations = self._model.solver_evaluations() - before
        return _Outcome(list(means), sum(terms[1:], terms[0]), evaluations)

    def _update(self, outcome: _Outcome, lr: float | Tensor, contributes: bool) -> _Outcome:
        norm = self.optimizer.step(lr, contributes=contributes)
        return outcome._replace(figures=torch.cat([outcome.figures, norm.view(1)]))

    def _seed_dropout(self, step: int) -> None:
        random = generator(self._config.seed, Purpose.DROPOUT, step, self._group.rank)
        seed = int(random.integers(2**63))
        if self._group.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)


class _Countdown:
    """Once the last gradient is there, the rest of a backward pass is the wait for DDP."""

    def __init__(self, gradients: int, watch: Stopwatch) -> None:
        self._gradients = self._left = gradients
        self._watch = watch

    def __enter__(self) -> None:
        self._left = self._gradients

    def __call__(self, _: Tensor) -> None:
        self._left -= 1
        if not self._left:
            self._watch.begin("exchange")

    def __exit__(self, *_: object) -> None:
        if not self._left:
            self._watch.begin("compute")


class _Loss(nn.Module):
    """What DDP sees: the loss as `forward`, and only the dense parameters."""

    def __init__(self, model: Model, dense: list[nn.Parameter]) -> None:
        super().__init__()
        self.dense = nn.ParameterList(dense)
        self.forward = model.loss
