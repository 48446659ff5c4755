"""AdamW's state as a checkpoint stores it, keyed by the names of the weights."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor


class Moments(NamedTuple):
    """AdamW's state for one weight: the running means of the gradient and of its square."""

    mean: Tensor
    square: Tensor
    step: Tensor

    def map(self, change: Callable[[Tensor], Tensor]) -> "Moments":
        return Moments(change(self.mean), change(self.square), self.step)

    def fitted_to(self, weight: Tensor) -> "Moments":
        """Copy to the weight's shape, type and device. A fused step checks none of them."""
        step = torch.tensor(float(self.step), device=weight.device)
        return self.map(lambda each: torch.empty_like(weight).copy_(each))._replace(step=step)


def flattened(moments: Mapping[str, Moments]) -> dict[str, Tensor]:
    """Return the tensors under the keys `NAME.mean`, `NAME.square` and `NAME.step`."""
    return {f"{name}.{k}": v for name, own in moments.items() for k, v in own._asdict().items()}


def by_weight(flat: Mapping[str, Tensor]) -> dict[str, Moments]:
    names = dict.fromkeys(key.rpartition(".")[0] for key in flat)
    return {name: Moments(*(flat[f"{name}.{key}"] for key in Moments._fields)) for name in names}
