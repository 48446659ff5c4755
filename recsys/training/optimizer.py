"""Clip a model's gradients and apply AdamW, to its tables and to its other weights."""

from typing import Any

import torch
from torch import Tensor, nn

from recsys.models.base import Model
from recsys.parallel.group import Group
from recsys.parallel.split_columns import SPLIT, Columns
from recsys.runs.optimizer_state import Moments, by_weight, flattened
from recsys.settings.train_config import TrainConfig
from recsys.training.row_optimizer import RowOptimizer

_ADAMS_KEYS = ("exp_avg", "exp_avg_sq", "step")


class Optimizer:
    def __init__(self, model: Model, config: TrainConfig, group: Group) -> None:
        self._config, self._group = config, group
        self._columns = Columns.of(model)  # of the first parameter
        self._weights = dict(model.named_parameters())
        self._tables = {
            f"{name}.weight": RowOptimizer(
                module.weight, config.weight_decay, config.decoupled_decay
            )
            for name, module in model.named_modules()
            if isinstance(module, nn.Embedding) and module.sparse
        }
        others = {name: each for name, each in self._weights.items() if name not in self._tables}
        self.dense = list(others.values())
        groups: list[dict[str, Any]] = [
            {"params": [p for name, p in others.items() if "bias" not in name]},
            {"params": [p for name, p in others.items() if "bias" in name], "weight_decay": 0.0},
        ]
        self._adam = torch.optim.Adam(
            groups,
            weight_decay=config.weight_decay,
            decoupled_weight_decay=config.decoupled_decay,
            fused=config.fused,
        )

    def step(self, lr: float | Tensor, *, contributes: bool) -> Tensor:
        """Uses up the gradients, and returns their norm before clipping.

        The dense ones are the workers' means already. A filler's rows don't contribute.
        With `lr` on the device, the step can be recorded in a CUDA graph.
        """
        group, tables = self._group, self._tables.values()
        touched = [table.collect(group, contributes=contributes) for table in tables]
        dense = [p.grad for p in self.dense if p.grad is not None]
        if self._columns:
            norm = self._columns.sum_gradients(dense[0], dense[1:])
        else:
            norm = nn.utils.get_total_norm(dense + [gradient.norm for gradient in touched])
        # Only on a CPU is it free to ask whether clipping would change anything.
        if group.device.type != "cpu" or norm > self._config.clip:
            factor = (self._config.clip / norm).clamp(max=1)
            torch._foreach_mul_(dense + [gradient.rows for gradient in touched], factor)

        # The fused step is the same either way, but torch checks that this flag is true to life.
        capturing = isinstance(lr, Tensor) and torch.cuda.is_current_stream_capturing()
        for parameters in self._adam.param_groups:
            parameters |= {"lr": lr, "capturable": capturing}
        self._adam.step()
        self._adam.zero_grad()
        for table, gradient in zip(tables, touched, strict=True):
            table.step(gradient.ids, gradient.rows, lr)
        return norm

    def state_dict(self) -> dict[str, Tensor]:
        """The same on any number of workers. Every worker must call it."""
        moments = {name: table.moments for name, table in self._tables.items()}
        for name, weight in self._weights.items():
            if state := self._adam.state.get(weight):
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
                self._adam.state[weight] = dict(zip(_ADAMS_KEYS, own, strict=True))
