"""AdamW's state by the names of the weights, whichever optimiser holds each."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor


class Moments(NamedTuple):
    mean: Tensor
    square: Tensor
    step: Tensor

    def map(self, change: Callable[[Tensor], Tensor]) -> "Moments":
        return Moments(change(self.mean), change(self.square), self.step)

    def fitted_to(self, weight: Tensor) -> "Moments":
        """A copy of the weight's own shape, type and device. A fused step checks none of them."""
        step = torch.tensor(float(self.step), device=weight.device)
        return self.map(lambda each: torch.empty_like(weight).copy_(each))._replace(step=step)


def flattened(moments: Mapping[str, Moments]) -> dict[str, Tensor]:
    """As a checkpoint holds them: `NAME.mean`, `NAME.square` and `NAME.step`."""
    return {f"{name}.{k}": v for name, own in moments.items() for k, v in own._asdict().items()}


def by_weight(flat: Mapping[str, Tensor]) -> dict[str, Moments]:
    names = dict.fromkeys(key.rpartition(".")[0] for key in flat)
    return {name: Moments(*(flat[f"{name}.{key}"] for key in Moments._fields)) for name in names}
