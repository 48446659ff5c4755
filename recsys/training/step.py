"""One optimisation step. Precision and DDP are applied to the model from outside."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from recsys.data.draws import Purpose, generator
from recsys.models.base import Model
from recsys.training import hardware
from recsys.training.group import Group
from recsys.training.rows import RowOptimizer
from recsys.training.settings import TrainConfig
from recsys.training.tasks import Batch


class StepResult(NamedTuple):
    """Still on the device: reading it makes the host wait."""

    terms: dict[str, Tensor]  # this worker's part of each term's mean over the global batch
    grad_norm: Tensor  # before clipping


class Stepper:
    def __init__(self, model: Model, config: TrainConfig, group: Group) -> None:
        self._config, self._group = config, group
        self.precision = hardware.choose_precision(config.precision, group.device)
        hardware.keep_freed_memory(group.device)

        tables = [m.weight for m in model.modules() if isinstance(m, nn.Embedding) and m.sparse]
        dense = {n: p for n, p in model.named_parameters() if all(p is not t for t in tables)}
        self._dense = list(dense.values())
        self._tables = [RowOptimizer(table, config.weight_decay) for table in tables]
        groups: list[dict[str, Any]] = [
            {"params": [p for name, p in dense.items() if "bias" not in name]},
            {"params": [p for name, p in dense.items() if "bias" in name], "weight_decay": 0.0},
        ]
        self._optimizer = torch.optim.AdamW(
            groups, weight_decay=config.weight_decay, fused=config.fused
        )
        self._loss: Callable[[Any], dict[str, Tensor]] = model.loss
        if group.distributed and dense:
            self._loss = DistributedDataParallel(
                _Loss(model, self._dense), gradient_as_bucket_view=True
            )

    def __call__(self, batch: Batch, step: int, lr: float) -> StepResult:
        group = self._group
        self._seed_dropout(step)
        with torch.autocast(group.device.type, torch.bfloat16, enabled=self.precision == "bf16"):
            means = self._loss(batch.inputs)
        terms = {name: mean * (batch.size / batch.global_size) for name, mean in means.items()}
        # DDP averages over the workers, and the loss is the sum of their parts.
        (torch.stack(list(terms.values())).sum() * group.size).backward()

        touched = [table.collect(group, contributes=batch.size > 0) for table in self._tables]
        dense = [p.grad for p in self._dense if p.grad is not None]
        norm = nn.utils.get_total_norm(dense + [gradient.norm for gradient in touched])
        # Only on a CPU is it free to ask whether clipping would change anything.
        if group.device.type != "cpu" or norm > self._config.clip:
            factor = (self._config.clip / norm).clamp(max=1)
            torch._foreach_mul_(dense + [gradient.rows for gradient in touched], factor)

        for parameters in self._optimizer.param_groups:
            parameters["lr"] = lr
        self._optimizer.step()
        self._optimizer.zero_grad()
        for table, gradient in zip(self._tables, touched, strict=True):
            table.step(gradient.ids, gradient.rows, lr)
        return StepResult({name: term.detach() for name, term in terms.items()}, norm)

    def state_dict(self) -> dict[str, Any]:
        tables = [table.state_dict() for table in self._tables]
        return {"dense": self._optimizer.state_dict(), "tables": tables}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._optimizer.load_state_dict(state["dense"])
        for table, saved in zip(self._tables, state["tables"], strict=True):
            table.load_state_dict(saved)

    def _seed_dropout(self, step: int) -> None:
        random = generator(self._config.seed, Purpose.DROPOUT, step, self._group.rank)
        seed = int(random.integers(2**63))
        if self._group.device.type == "cuda":
            torch.cuda.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)


class _Loss(nn.Module):
    """What DDP sees: the loss as `forward`, and only the dense parameters."""

    def __init__(self, model: Model, dense: list[nn.Parameter]) -> None:
        super().__init__()
        self.dense = nn.ParameterList(dense)
        self.forward = model.loss
