"""Clip a model's gradients and apply AdamW, to its sparse tables and to its dense weights."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from recsys.models.base import Model
from recsys.parallel.strategy import Strategy
from recsys.runs.optimizer_state import Moments, by_weight, flattened
from recsys.settings.train_config import TrainConfig
from recsys.training.row_optimizer import RowOptimizer

_ADAM_KEYS = ("exp_avg", "exp_avg_sq", "step")


class Optimizer:
    def __init__(self, model: Model, config: TrainConfig, strategy: Strategy) -> None:
        self._config, self._strategy = config, strategy
        self._weights = dict(model.named_parameters())
        self._tables = {
            f"{name}.weight": RowOptimizer(module.weight, config)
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
            betas=(0.9, config.beta2),
            eps=config.epsilon,
            weight_decay=config.weight_decay,
            decoupled_weight_decay=config.decoupled_decay,
            fused=config.fused,
        )

    def dense_gradients(self) -> list[Tensor]:
        return [weight.grad for weight in self.dense if weight.grad is not None]

    def step(self, lr: float | Tensor, *, has_examples: bool) -> Tensor:
        """Update the weights and clear the gradients. Returns their norm before clipping.

        With `lr` on the device, the step can be recorded in a CUDA graph.
        """
        strategy, tables, dense = self._strategy, self._tables.values(), self.dense_gradients()
        touched = [table.take_gradient(strategy, has_examples=has_examples) for table in tables]
        norms = {name: each.norm for name, each in zip(self._tables, touched, strict=True)}
        norm = strategy.finish_gradients(dense, norms)
        # On a GPU, comparing the norm would force a sync, so always multiply.
        if strategy.group.device.type != "cpu" or norm > self._config.clip:
            factor = (self._config.clip / norm).clamp(max=1)
            torch._foreach_mul_(dense + [gradient.rows for gradient in touched], factor)

        # The fused step is the same either way, but torch checks that `capturable` is right.
        capturing = isinstance(lr, Tensor) and torch.cuda.is_current_stream_capturing()
        for parameters in self._adam.param_groups:
            parameters |= {"lr": lr, "capturable": capturing}
        self._adam.step()
        self._adam.zero_grad()
        for table, gradient in zip(tables, touched, strict=True):
            table.step(gradient.ids, gradient.rows, lr)
        return norm

    def state_dict(self) -> dict[str, Tensor]:
        """Return each weight's Adam state for a checkpoint. Every worker must call this."""
        moments = {name: table.moments for name, table in self._tables.items()}
        for name, weight in self._weights.items():
            if state := self._adam.state.get(weight):
                moments[name] = Moments(*(state[key] for key in _ADAM_KEYS))
        gather = self._strategy.gather_weight
        return flattened({name: own.map(partial(gather, name)) for name, own in moments.items()})

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        """Load saved moments. Those of a weight that `state` lacks start from zero."""
        for name, saved in by_weight(state).items():
            own = saved.map(partial(self._strategy.shard_weight, name))
            own = own.fitted_to(weight := self._weights[name])
            if name in self._tables:
                self._tables[name].moments = own
            else:  # Only the fused step keeps its count on the device.
                own = own if self._config.fused else own._replace(step=own.step.cpu())
                self._adam.state[weight] = dict(zip(_ADAM_KEYS, own, strict=True))
