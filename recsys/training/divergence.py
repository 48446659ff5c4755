"""Report a run whose loss or weights are no longer finite, and keep the batch for debugging."""

from collections.abc import Iterator
from typing import Any

import safetensors.torch
from torch import Tensor

from recsys.core.errors import DivergedError
from recsys.runs.run import Run
from recsys.storage import files
from recsys.tasks.bound import Batch
from recsys.training.packed import Packed


def diverged(run: Run, rank: int, step: int, batch: Batch, cause: str) -> DivergedError:
    """Save this worker's batch, and return an error that names it and the last checkpoint."""
    path = run.path / f"diverged-step-{step}-rank-{rank}.safetensors"
    with files.replacing(path) as partial:
        partial.write_bytes(safetensors.torch.save(dict(_tensors(batch.inputs, "pass"))))
    steps = run.checkpoints.steps()
    kept = f"The checkpoint of step {steps[-1]} is kept" if steps else "There is no checkpoint yet"
    return DivergedError(
        f"Training stopped at step {step}. {cause} {kept}. The batch is in {path}."
    )


def _tensors(value: Any, name: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Packed):
        yield from _tensors(value.unpacked(), name)
    elif isinstance(value, Tensor):
        yield name, value.cpu().contiguous().clone()
    elif isinstance(value, list | tuple):
        for key, part in zip(getattr(value, "_fields", range(len(value))), value, strict=True):
            yield from _tensors(part, f"{name}.{key}")
