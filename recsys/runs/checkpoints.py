"""Save and load checkpoints. One is complete once its `progress.json`, written last, exists."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from json import JSONDecodeError
from pathlib import Path
from typing import NamedTuple

import safetensors
import safetensors.torch
import torch
from pydantic import BaseModel
from torch import Tensor

from recsys.core.errors import InputError
from recsys.evaluation.metrics import Metrics
from recsys.runs.writer import Writer
from recsys.storage import files
from recsys.storage.files import StoragePath

FORMAT_VERSION = 1
WEIGHTS = "model.safetensors"

_OPTIMIZER = "optimizer.safetensors"
_MARKER = "progress.json"
_DAMAGE = FileNotFoundError, JSONDecodeError, UnicodeError, KeyError, TypeError

Weights = dict[str, Tensor]


class DamagedError(InputError):
    """A checkpoint's file is missing or has changed. One that is out of reach is not damaged."""


@dataclass
class Progress:
    """The training loop's state. Data order, learning rate and dropout follow from the step."""

    step: int = 0
    seconds: float = 0.0
    validated_step: int | None = None
    best_step: int | None = None
    best: Metrics | None = None
    stale: int = 0  # validations since the best


class _Marker(BaseModel):
    progress: Progress
    sha256: dict[str, str]


class Checkpoint(NamedTuple):
    progress: Progress
    weights: Weights
    optimizer: Weights


def write_weights(weights: Weights, path: Path) -> str:
    """Write a safetensors file, and return its hash."""
    _write(weights, path)
    return files.digest(path)


def _write(weights: Weights, path: Path) -> None:
    path.touch()
    mode = path.stat().st_mode  # safetensors would let only the owner read the file.
    try:
        safetensors.torch.save_file({k: v.contiguous() for k, v in weights.items()}, path)
    except safetensors.SafetensorError as error:  # as for a full disk
        raise OSError(str(error)) from error
    path.chmod(mode)


def _copies_on_gpu(weights: Weights) -> Weights | None:
    """Copy the weights within their GPU, if they are on one that has room to spare."""
    there = [each for each in weights.values() if each.is_cuda]
    if not there or 4 * sum(e.nbytes for e in there) > torch.cuda.mem_get_info(there[0].device)[0]:
        return None
    copies = {name: each.clone() for name, each in weights.items()}
    torch.cuda.current_stream(there[0].device).synchronize()
    return copies


def _write_from_gpu(copies: Weights, path: Path) -> None:
    """Write and empty `copies`. They leave the GPU on a stream that no step waits for."""
    device = next(each.device for each in copies.values() if each.is_cuda)
    # torch lends streams from a pool for each priority: this is never one that records a step.
    with torch.cuda.stream(torch.cuda.Stream(device, priority=-1)):
        on_host = {name: copies.pop(name).cpu() for name in list(copies)}
    _write(on_host, path)


def read_weights(path: StoragePath, digest: str) -> Weights:
    with _detecting_damage(path), files.on_disk(path) as file:
        if files.digest(file) != digest:
            raise DamagedError(f"{path} is damaged: its checksum differs.")
        return safetensors.torch.load_file(file)


def read_shapes(path: StoragePath) -> dict[str, list[int]]:
    """Read the shape of each tensor from the header of a file of weights."""
    with (
        _detecting_damage(path),
        files.on_disk(path) as file,
        safetensors.safe_open(file, "pt") as opened,
    ):
        return {name: opened.get_slice(name).get_shape() for name in opened.offset_keys()}


@dataclass(frozen=True)
class Checkpoints:
    folder: StoragePath

    def path(self, step: int) -> StoragePath:
        return self.folder / f"step-{step:09}"

    def steps(self) -> list[int]:
        return [step for step in self._begun() if (self.path(step) / _MARKER).exists()]

    def progress(self, step: int) -> Progress:
        return self._marker(step)[0]

    def weights(self, step: int) -> Weights:
        return self._read(step, WEIGHTS)

    def optimizer(self, step: int) -> Weights:
        return self._read(step, _OPTIMIZER)

    def load(self, step: int) -> Checkpoint:
        return Checkpoint(self.progress(step), self.weights(step), self.optimizer(step))

    def save(
        self,
        writer: Writer,
        progress: Progress,
        weights: Callable[[], Weights],
        optimizer: Callable[[], Weights],
        keep: int,
    ) -> None:
        """Save a checkpoint, mostly in the background. On return, the states may change again.

        The states are asked for one at a time, because each may be a copy.
        """
        path, marker = self.path(progress.step), _Marker(progress=replace(progress), sha256={})

        def write(name: str, state: Weights) -> None:
            with writer.replacing(path / name) as file:
                if copies := _copies_on_gpu(state):
                    writer.then(lambda: _write_from_gpu(copies, file))
                else:  # The system's file cache is the copy, and adds nothing to this process.
                    _write(state, file)
                writer.then(lambda: marker.sha256.update({name: files.digest(file)}))

        def mark(file: Path) -> None:
            file.write_text(files.as_json(marker, FORMAT_VERSION))

        write(WEIGHTS, weights())
        write(_OPTIMIZER, optimizer())
        with writer.replacing(path / _MARKER) as file:
            writer.then(lambda: mark(file))
        writer.then(lambda: self._prune(marker.progress.step, keep))

    def discard_after(self, writer: Writer, last: int) -> None:
        """Delete the checkpoints after the step `last`, which are damaged or incomplete."""
        later = [step for step in self._begun() if step > last]
        writer.then(lambda: self._remove(later))

    def _prune(self, latest: int, keep: int) -> None:
        """Delete all but the last `keep` checkpoints, and the best one that each of them names."""
        if isinstance(self.folder, Path):
            files.sync(self.folder)
        kept = set([step for step in self.steps() if step <= latest][-keep:])
        for step in list(kept):
            with suppress(DamagedError):
                kept.add(self.progress(step).best_step or step)
        if max(begun := self._begun()) == latest:  # A later one belongs to a newer writer.
            self._remove([step for step in begun if step not in kept])

    def _remove(self, steps: list[int]) -> None:
        for step in steps:
            files.remove(self.path(step) / _MARKER)
            files.remove(self.path(step))

    def _begun(self) -> list[int]:
        names = (re.fullmatch(r"step-(\d{9})", each.name) for each in files.children(self.folder))
        return sorted(int(name[1]) for name in names if name)

    def _marker(self, step: int) -> tuple[Progress, dict[str, str]]:
        with _detecting_damage(path := self.path(step) / _MARKER):
            marker = files.read_document(path, _Marker, FORMAT_VERSION)
            if (progress := marker.progress).step != step or not 0 <= (
                progress.best_step or 0
            ) <= step:
                raise DamagedError(f"{path} is damaged: it is of another step.")
            return progress, {name: marker.sha256[name] for name in (WEIGHTS, _OPTIMIZER)}

    def _read(self, step: int, name: str) -> Weights:
        return read_weights(self.path(step) / name, self._marker(step)[1][name])


@contextmanager
def _detecting_damage(path: StoragePath) -> Iterator[None]:
    try:
        with files.reading(path):
            yield
    except InputError as error:
        if not isinstance(error.__cause__, _DAMAGE):
            raise
        raise DamagedError(f"{path} is damaged or missing.") from None
