"""One optimisation step. Precision and parallelism are applied to the model from outside."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from recsys.data.draws import Purpose, generator
from recsys.models.base import Model
from recsys.training import hardware
from recsys.training.column_parallel import SPLIT, Columns
from recsys.training.group import Group
from recsys.training.moments import Moments, by_weight, flattened
from recsys.training.row_optimizer import RowOptimizer
from recsys.training.settings import TrainConfig
from recsys.training.stopwatch import Stopwatch
from recsys.training.tasks import Batch

_ADAMS_KEYS = ("exp_avg", "exp_avg_sq", "step")


class StepResult(NamedTuple):
    """Still on the device: reading it makes the host wait."""

    terms: dict[str, Tensor]  # this worker's part of each term's mean over the global batch
    grad_norm: Tensor  # before clipping


class Stepper:
    def __init__(self, model: Model, config: TrainConfig, group: Group) -> None:
        self._model, self._config, self._group = model, config, group
        self.solver_evaluations = 0
        self.precision = hardware.choose_precision(config.precision, group.device)
        hardware.keep_freed_memory(group.device)

        self._weights = dict(model.named_parameters())
        self._tables = tables = {
            f"{name}.weight": RowOptimizer(
                module.weight, config.weight_decay, config.decoupled_decay
            )
            for name, module in model.named_modules()
            if isinstance(module, nn.Embedding) and module.sparse
        }
        others = {name: weight for name, weight in self._weights.items() if name not in tables}
        self._dense = dense = list(others.values())
        groups: list[dict[str, Any]] = [
            {"params": [p for name, p in others.items() if "bias" not in name]},
            {"params": [p for name, p in others.items() if "bias" in name], "weight_decay": 0.0},
        ]
        self._optimizer = torch.optim.Adam(
            groups,
            weight_decay=config.weight_decay,
            decoupled_weight_decay=config.decoupled_decay,
            fused=config.fused,
        )
        self._loss: Callable[[Any], dict[str, Tensor]] = model.loss
        self._no_exchange: Callable[[], AbstractContextManager[Any]] = nullcontext
        self._columns = Columns.of(model)  # of the first parameter
        self._countdown = _Countdown(len(tables) + len(dense), group.watch)
        if group.distributed and dense and not self._columns:
            # Small buckets let the exchange start while the backward pass still runs.
            self._loss = shared = DistributedDataParallel(
                _Loss(model, self._dense), gradient_as_bucket_view=True, bucket_cap_mb=1
            )
            self._no_exchange = shared.no_sync
            for parameter in model.parameters():
                parameter.register_post_accumulate_grad_hook(self._countdown)

    def __call__(self, batch: Batch, step: int, lr: float) -> StepResult:
        group = self._group
        self._seed_dropout(step)
        before = self._model.solver_evaluations()
        terms = self._backward(batch)
        self.solver_evaluations += self._model.solver_evaluations() - before
        tables = self._tables.values()
        touched = [table.collect(group, contributes=any(batch.sizes)) for table in tables]
        dense = [p.grad for p in self._dense if p.grad is not None]
        if self._columns:
            norm = self._columns.sum_gradients(dense[0], dense[1:])
        else:
            norm = nn.utils.get_total_norm(dense + [gradient.norm for gradient in touched])
        # Only on a CPU is it free to ask whether clipping would change anything.
        if group.device.type != "cpu" or norm > self._config.clip:
            factor = (self._config.clip / norm).clamp(max=1)
            torch._foreach_mul_(dense + [gradient.rows for gradient in touched], factor)

        for parameters in self._optimizer.param_groups:
            parameters["lr"] = lr
        self._optimizer.step()
        self._optimizer.zero_grad()
        for table, gradient in zip(tables, touched, strict=True):
            table.step(gradient.ids, gradient.rows, lr)
        return StepResult(terms, norm)

    def state_dict(self) -> dict[str, Tensor]:
        """The same on any number of workers. Every worker must call it."""
        moments = {name: table.moments for name, table in self._tables.items()}
        for name, weight in self._weights.items():
            if state := self._optimizer.state.get(weight):
                moments[name] = Moments(*(state[key] for key in _ADAMS_KEYS))
        if self._columns:
            moments[SPLIT] = moments[SPLIT].map(self._columns.to_save)
        return flattened(moments)

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """A weight that `state` lacks starts anew."""
        for name, saved in by_weight(state).items():
            own = saved.map(self._columns.cut) if self._columns and name == SPLIT else saved
            own = own.fitted_to(weight := self._weights[name])
            if name in self._tables:
                self._tables[name].moments = own
            else:  # Only the fused step keeps its count on the device.
                own = own if self._config.fused else own._replace(step=own.step.cpu())
                self._optimizer.state[weight] = dict(zip(_ADAMS_KEYS, own, strict=True))

    def _backward(self, batch: Batch) -> dict[str, Tensor]:
        """Add up the passes' gradients. Returns this worker's part of each term."""
        device, workers = self._group.device.type, self._group.size
        # DDP averages over the workers. Workers that split columns all have the same examples.
        boost, copies = (1, workers) if self._columns else (workers, 1)
        terms: dict[str, Tensor] = {}
        for number, (inputs, size) in enumerate(zip(batch.inputs, batch.sizes, strict=True), 1):
            with self._no_exchange() if number < len(batch.sizes) else nullcontext():
                with torch.autocast(device, torch.bfloat16, enabled=self.precision == "bf16"):
                    means = self._loss(inputs)
                parts = torch.stack(list(means.values())) * (size / batch.global_size)
                with self._countdown:
                    (parts.sum() * boost).backward()
            for name, part in zip(means, parts.detach() / copies, strict=True):
                terms[name] = terms[name] + part if name in terms else part
        return terms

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
