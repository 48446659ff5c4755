"""Move values between the host and a device, and save host values with a model's weights."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn


class SavedNumber(nn.Module):
    """A number that is saved with the weights but stays on the host, for `collate` to read."""

    def __init__(self, value: float) -> None:
        super().__init__()
        self.value = value

    def get_extra_state(self) -> Tensor:
        return torch.tensor(self.value, dtype=torch.float64)

    def set_extra_state(self, state: Tensor) -> None:
        self.value = state.item()


class SavedArray(nn.Module):
    """An array that is saved with the weights but stays on the host, for `collate` to read."""

    def __init__(self, values: np.ndarray, *, any_length: bool = False) -> None:
        """With `any_length`, the saved array may have another number of rows than `values`."""
        super().__init__()
        self.values, self._fixed = values, slice(int(any_length), None)

    def get_extra_state(self) -> Tensor:
        return torch.from_numpy(self.values)

    def set_extra_state(self, state: Tensor) -> None:
        if state.shape[self._fixed] != self.values.shape[self._fixed]:
            raise RuntimeError(f"an array has the shape {state.shape}, not {self.values.shape}.")
        self.values = state.cpu().numpy().astype(self.values.dtype)


def tensor(values: np.ndarray) -> Tensor:
    """Convert an array to a tensor, sharing its memory, except that float64 becomes float32."""
    return torch.from_numpy(values.astype(np.float32) if values.dtype == np.float64 else values)


def to_device(inputs: Any, device: torch.device) -> Any:
    """Move what `collate` built, through pinned memory so that the host doesn't wait."""
    if device.type == "cpu":
        return inputs
    if isinstance(inputs, Tensor):
        pinned = inputs.pin_memory() if device.type == "cuda" else inputs
        return pinned.to(device, non_blocking=True)
    if isinstance(inputs, list | tuple):
        moved = [to_device(part, device) for part in inputs]
        return inputs._make(moved) if hasattr(inputs, "_make") else moved
    return inputs
