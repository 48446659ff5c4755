"""A run's checkpoints. One counts once its marker, written last, exists."""

import shutil
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import nn

from recsys import files
from recsys.evaluation.metrics import Metrics

FORMAT_VERSION = 1
WEIGHTS = "model.safetensors"

_OPTIMIZER = "optimizer.pt"
_MARKER = "progress.json"
_KEEP = 2  # the latest, beside the best


@dataclass
class Progress:
    """Data order, rate and dropout follow from the step, so this is all of the loop's state."""

    step: int = 0
    seconds: float = 0.0
    validated_step: int | None = None
    best_step: int | None = None
    best: Metrics | None = None
    stale: int = 0  # validations since the best


def save_weights(model: nn.Module, path: Path) -> None:
    with files.replacing(path) as partial:
        partial.write_bytes(safetensors.torch.save(model.state_dict()))


def load_weights(model: nn.Module, path: Path) -> None:
    with files.reading(path):
        model.load_state_dict(safetensors.torch.load_file(path))


@dataclass(frozen=True)
class Checkpoints:
    folder: Path

    def path(self, step: int) -> Path:
        return self.folder / f"step-{step:09}"

    def steps(self) -> list[int]:
        markers = self.folder.glob(f"step-{'[0-9]' * 9}/{_MARKER}")
        return sorted(int(marker.parent.name.removeprefix("step-")) for marker in markers)

    def latest(self) -> Progress | None:
        if not (steps := self.steps()):
            return None
        marker = self.path(steps[-1]) / _MARKER
        with files.reading(marker):
            return Progress(**files.read_json(marker, FORMAT_VERSION)["progress"])

    def save(self, progress: Progress, model: nn.Module, optimizer: dict[str, Any]) -> None:
        path = self.path(progress.step)
        path.mkdir(parents=True, exist_ok=True)
        save_weights(model, path / WEIGHTS)
        with files.replacing(path / _OPTIMIZER) as partial, partial.open("wb") as file:
            torch.save(optimizer, file)
        marker = {"format_version": FORMAT_VERSION, "progress": asdict(progress)}
        files.write_json(path / _MARKER, marker)
        files.sync(self.folder)
        self._keep({*self.steps()[-_KEEP:], progress.best_step or progress.step})

    def load_optimizer(self, step: int) -> dict[str, Any]:
        path = self.path(step) / _OPTIMIZER
        with files.reading(path):
            return torch.load(path, map_location="cpu", weights_only=True)

    def _keep(self, steps: set[int]) -> None:
        for path in set(self.folder.glob("step-*")) - {self.path(step) for step in steps}:
            (path / _MARKER).unlink(missing_ok=True)
            shutil.rmtree(path)
