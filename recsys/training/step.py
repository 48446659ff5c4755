"""One training step: forward, backward and update, taken eagerly or replayed as a CUDA graph."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from recsys.core import devices
from recsys.core.memory import keep_freed_memory
from recsys.data.draws import Purpose, generator
from recsys.models.base import Model
from recsys.parallel.strategy import Loss, Strategy
from recsys.settings.train_config import TrainConfig
from recsys.tasks.bound import Batch
from recsys.training.optimizer import Optimizer
from recsys.training.replay import Replay


class StepResult:
    """A step's losses, copied to the host asynchronously."""

    def __init__(self, names: list[str], values: Tensor) -> None:
        self.names = names  # of the loss's terms
        self._values = values.to("cpu", non_blocking=True)
        self._arrived = torch.cuda.Event() if values.is_cuda else None
        if self._arrived:
            self._arrived.record()

    def read(self) -> list[float]:
        """Return this worker's share of each loss term, followed by the gradient norm."""
        if self._arrived:
            self._arrived.synchronize()
        return self._values.tolist()


class _Output(NamedTuple):
    names: list[str]
    values: Tensor  # the terms and, once the weights are updated, the gradient's norm
    evaluations: int  # function evaluations by the ODE solver
    gradients: tuple[Tensor | None, ...] = ()  # local, not yet averaged over the workers


class TrainStep:
    def __init__(self, model: Model, config: TrainConfig, strategy: Strategy) -> None:
        self._model, self._config, self._strategy = model, config, strategy
        self._device = device = strategy.group.device
        self.solver_evaluations = 0
        self.precision = devices.choose_precision(config.precision, device)
        keep_freed_memory(device)
        self.optimizer = Optimizer(model, config, strategy)
        self._weights = list(model.parameters())

        self._compiled_evaluations: int | None = None  # per step; compiled code can't count
        self.replay: Replay[_Output] | None = None
        """If set, the batches must be padded."""
        if self._can_replay():
            self._loss, self.replay = Loss(model.loss), Replay(device)
            self._lr, self._share = (torch.ones((), device=device) for _ in range(2))
        else:
            self._loss = strategy.wrap_loss(model, self.optimizer.dense)

    def __call__(self, batch: Batch, step: int, lr: float) -> StepResult:
        self._seed_dropout(step)
        if self.replay is None:
            shares = [size / batch.global_size for size in batch.sizes]
            output = self._update(self._backward(batch.inputs, shares), lr, any(batch.sizes))
        else:
            output = self._replayed(self.replay, batch, lr)
        if self._compiled_evaluations is not None:
            output = output._replace(evaluations=self._compiled_evaluations)
        elif self.replay and self._config.compile:
            # The first, uncompiled step has moved constants to the device and counted the solver's
            # evaluations.
            self._compiled_evaluations = output.evaluations
            self._loss, self.replay = Loss(self._model.compiled_loss()), Replay(self._device)
        self.solver_evaluations += output.evaluations
        return StepResult(output.names, output.values)

    def _backward(self, micro_batches: list[Any], shares: Sequence[float | Tensor]) -> _Output:
        """Accumulate gradients over micro-batches, weighted by their `shares` of the batch."""
        before, terms, in_bf16 = self._model.solver_evaluations(), [], self.precision == "bf16"
        for number, (inputs, share) in enumerate(zip(micro_batches, shares, strict=True), 1):
            with self._loss.micro_batch(is_last=number == len(shares)):
                with torch.autocast(self._device.type, torch.bfloat16, enabled=in_bf16):
                    means = self._loss.compute(inputs)
                parts = torch.stack(list(means.values())) * share
                (parts.sum() * self._strategy.replicas).backward()  # undoes the averaging
            terms.append(parts.detach() / self._strategy.model_shards)  # Shards share one loss.
        evaluations = self._model.solver_evaluations() - before
        return _Output(list(means), sum(terms[1:], terms[0]), evaluations)

    def _update(self, output: _Output, lr: float | Tensor, has_examples: bool) -> _Output:
        norm = self.optimizer.step(lr, has_examples=has_examples)
        return output._replace(values=torch.cat([output.values, norm.view(1)]))

    def _can_replay(self) -> bool:
        """Whether the step can run as a CUDA graph. Accumulated steps are too large to gain."""
        config = self._config
        allowed = config.replay and config.fused and config.accumulate == 1
        recordable = self._device.type == "cuda" and self._strategy.graph_scope != "nothing"
        return allowed and recordable and self._model.can_replay()

    def _replayed(self, replay: Replay[_Output], batch: Batch, lr: float) -> _Output:
        """Replay as much of the step as a graph can hold, and take the rest eagerly."""
        if self._strategy.graph_scope == "step":
            self._lr.fill_(lr)
            return replay(self._whole_step, *batch.inputs)
        self._share.fill_(batch.sizes[0] / batch.global_size)
        output = replay(self._local_gradients, *batch.inputs)
        for weight, gradient in zip(self._weights, output.gradients, strict=True):
            weight.grad = gradient
        self._strategy.average_gradients(self.optimizer.dense_gradients())
        return self._update(output, lr, any(batch.sizes))

    def _whole_step(self, inputs: Any) -> _Output:
        return self._update(self._backward([inputs], [1.0]), self._lr, has_examples=True)

    def _local_gradients(self, inputs: Any) -> _Output:
        output = self._backward([inputs], [self._share])
        gradients = tuple(weight.grad for weight in self._weights)
        self._model.zero_grad()
        return output._replace(gradients=gradients)

    def _seed_dropout(self, step: int) -> None:
        random = generator(self._config.seed, Purpose.DROPOUT, step, self._strategy.group.rank)
        seed = int(random.integers(2**63))
        if self._device.type == "cuda":
            torch.cuda.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)
