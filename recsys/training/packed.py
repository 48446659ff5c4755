"""Pack a batch's tensors into one buffer, for a single copy to another process or a GPU."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

_ALIGNMENT = 256  # bytes, as CUDA aligns a separate tensor


@dataclass(frozen=True)
class _Slot:
    start: int
    shape: tuple[int, ...]
    dtype: torch.dtype

    @property
    def stop(self) -> int:
        return self.start + math.prod(self.shape) * self.dtype.itemsize

    def within(self, data: Tensor) -> Tensor:
        return data[self.start : self.stop].view(self.dtype).view(self.shape)


class Packed(NamedTuple):
    layout: Hashable  # the inputs, with a slot for each tensor; equal for batches of one shape
    data: Tensor  # bytes

    @classmethod
    def of(cls, inputs: Any, allocate: Callable[[int], Tensor] | None = None) -> "Packed":
        """Pack `inputs`, each distinct tensor once. `allocate` returns a buffer of given size."""
        slots: dict[Tensor, _Slot] = {}
        size = 0

        def slot_for(tensor: Tensor) -> _Slot:
            nonlocal size
            if tensor not in slots:
                slots[tensor] = slot = _Slot(size, tuple(tensor.shape), tensor.dtype)
                size = slot.stop + -slot.stop % _ALIGNMENT
            return slots[tensor]

        layout = _replaced(inputs, Tensor, slot_for)
        data = allocate(size) if allocate else torch.empty(size, dtype=torch.uint8)
        for tensor, slot in slots.items():
            slot.within(data).numpy()[...] = tensor.numpy()  # torch would start threads for it.
        return cls(layout, data)

    def unpacked(self) -> Any:
        """The inputs, as views of `data`."""
        return _replaced(self.layout, _Slot, lambda slot: slot.within(self.data))


def _replaced(value: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    """Copy nested tuples and lists, with every `kind` in them replaced. Lists become tuples."""
    if isinstance(value, kind):
        return replace(value)
    if isinstance(value, list | tuple):
        parts = tuple(_replaced(part, kind, replace) for part in value)
        return value._make(parts) if hasattr(value, "_make") else parts
    return value
