"""Refuse settings that don't fit stored weights, before their model takes much memory."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from recsys.models.base import Model
from recsys.settings.run_settings import Settings

Shapes = Mapping[str, Sequence[int]]

_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn)
_SPARE = 2**24  # numbers for tensors that a constructor makes and doesn't save


class MismatchError(Exception):
    """A model's settings and its weights don't belong together."""


class _Budget(TorchFunctionMode):
    """Counts the numbers in new tensors, and raises before one would pass the budget."""

    def __init__(self, numbers: int) -> None:
        super().__init__()
        self._left = numbers

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in _FACTORIES and args:
            shape = list(args[0] if isinstance(args[0], Sequence) else args)
            self._left -= math.prod(shape)
            if self._left < 0:
                raise MismatchError(f"the model would be larger, with a tensor of {shape}")
        return func(*args, **kwargs or {})


def build_within(settings: Settings, sizes: Mapping[str, int], stored: Shapes) -> Model:
    """Build the model for these numbers of items and users, unless it far outgrows the weights."""
    with _Budget(2 * sum(map(math.prod, stored.values())) + _SPARE):
        return settings.model_type(settings.model, **sizes)


def check_shapes(model: Model, stored: Shapes) -> None:
    """Name the first of the model's tensors that has another shape in the weights."""
    for name, tensor in (*model.named_parameters(), *model.named_buffers()):
        own = list(tensor.shape)
        if tensor.numel() and (found := list(stored.get(name, own))) != own:
            raise MismatchError(f"{name} would have the shape {own}, and it has {found}")
