"""Save and load checkpoints. One is complete once its `progress.json`, written last, exists.

Under a sharded table, each worker adds two files with its own rows: its *part*.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import torch
from pydantic import BaseModel, NonNegativeInt

from recsys.evaluation.metrics import Metrics
from recsys.models.row_shard import WHOLE, RowShard
from recsys.parallel.group import Group
from recsys.runs.weight_files import (
    WEIGHTS,
    DamagedError,
    Weights,
    detecting_damage,
    read_parts,
    read_weights,
    write_weights,
)
from recsys.runs.writer import Writer
from recsys.storage import files
from recsys.storage.documents import as_json, read_document
from recsys.storage.files import StoragePath

FORMAT_VERSION = 2

_OPTIMIZER = "optimizer.safetensors"
_MARKER = "progress.json"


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
    parts: NonNegativeInt = 0
    items: NonNegativeInt = 0  # total rows of a sharded table, over all parts


class Saver(NamedTuple):
    """A worker that takes part in saving a model. Only the leader has a `writer`."""

    writer: Writer | None
    group: Group = Group(torch.device("cpu"))
    shard: RowShard = WHOLE


class Checkpoint(NamedTuple):
    progress: Progress
    weights: Weights
    optimizer: Weights


def _copies_on_gpu(weights: Weights) -> Weights | None:
    """Copy the weights within their GPU, if they are on one that has room to spare."""
    there = [each for each in weights.values() if each.is_cuda]
    if not there or 4 * sum(e.nbytes for e in there) > torch.cuda.mem_get_info(there[0].device)[0]:
        return None
    copies = {name: each.clone() for name, each in weights.items()}
    torch.cuda.current_stream(there[0].device).synchronize()
    return copies


def _write_from_gpu(copies: Weights, path: Path) -> None:
    """Write and free `copies`, using a side stream so that training isn't blocked."""
    device = next(each.device for each in copies.values() if each.is_cuda)
    # torch pools streams by priority, so this one is never the stream that captures CUDA graphs.
    with torch.cuda.stream(torch.cuda.Stream(device, priority=-1)):
        on_host = {name: copies.pop(name).cpu() for name in list(copies)}
    write_weights(on_host, path)


@dataclass(frozen=True)
class Checkpoints:
    folder: StoragePath

    def path(self, step: int) -> StoragePath:
        return self.folder / f"step-{step:09}"

    def steps(self) -> list[int]:
        return [step for step in self._begun() if (self.path(step) / _MARKER).exists()]

    def progress(self, step: int) -> Progress:
        return self._marker(step).progress

    def weights(self, step: int, shard: RowShard = WHOLE) -> Weights:
        return self._read(step, WEIGHTS, shard)

    def optimizer(self, step: int, shard: RowShard = WHOLE) -> Weights:
        return self._read(step, _OPTIMIZER, shard)

    def load(self, step: int, shard: RowShard = WHOLE) -> Checkpoint:
        """Load a checkpoint, with this `shard`'s rows, however many workers wrote it."""
        weights = self.weights(step, shard)
        return Checkpoint(self.progress(step), weights, self.optimizer(step, shard))

    def save(
        self,
        saver: Saver,
        progress: Progress,
        weights: Callable[[], Weights],
        optimizer: Callable[[], Weights],
        keep: int,
    ) -> None:
        """Save a checkpoint, mostly in the background. Training may go on once this returns.

        Every worker calls this. The states are asked for one at a time, as each may be a copy.
        """
        path, marker = self.path(progress.step), _Marker(progress=replace(progress), sha256={})
        writer = saver.writer

        def write(name: str, state: Weights) -> None:
            if saver.shard.names:
                state = _write_part(saver, path, name, state, marker)
            if writer is None:
                return
            with writer.replacing(path / name) as file:
                if copies := _copies_on_gpu(state):
                    writer.then(lambda: _write_from_gpu(copies, file))
                else:  # Write it now: the OS page cache buffers it, at no cost in process memory.
                    write_weights(state, file)
                writer.then(lambda: marker.sha256.update({name: files.digest(file)}))

        def mark(file: Path) -> None:
            file.write_text(as_json(marker, FORMAT_VERSION))

        write(WEIGHTS, weights())
        write(_OPTIMIZER, optimizer())
        if writer is None:
            return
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

    def _marker(self, step: int) -> _Marker:
        with detecting_damage(path := self.path(step) / _MARKER):
            marker = read_document(path, _Marker, FORMAT_VERSION)
            if marker.progress.step != step or not 0 <= (marker.progress.best_step or 0) <= step:
                raise DamagedError(f"{path} is damaged: it is of another step.")
            if len(marker.sha256) != 2 * (1 + marker.parts):
                raise DamagedError(f"{path} is damaged: it doesn't list the checkpoint's files.")
            return marker

    def _read(self, step: int, name: str, shard: RowShard) -> Weights:
        path, marker = self.path(step), self._marker(step)
        names = [name, *(_part_name(name, index, marker.parts) for index in range(marker.parts))]
        with detecting_damage(path / _MARKER):
            shared, *parts = [(path / each, marker.sha256[each]) for each in names]
        return read_weights(*shared, shard) | read_parts(parts, marker.items, shard)


def _part_name(name: str, index: int, parts: int) -> str:
    return name.replace(".", f"-{index + 1:05}-of-{parts:05}.")


def _write_part(
    saver: Saver, folder: StoragePath, name: str, state: Weights, marker: _Marker
) -> Weights:
    """Write this worker's rows, and list all workers' files in the `marker`. Returns the rest."""
    writer, group, shard = saver
    if writer:
        # First wait for old checkpoints to be deleted, and check that the folder is still ours.
        writer.wait()
        writer.check()
    own = {key: each for key, each in state.items() if shard.divides(key)}
    rows = group.gather(max(map(len, own.values()), default=0))
    with files.replacing(path := folder / _part_name(name, shard.index, shard.count)) as file:
        write_weights(own, file)
        digest = files.digest(file)
    marker.sha256.update(group.gather((path.name, digest)))
    marker.parts, marker.items = shard.count, max(marker.items, sum(rows))
    return {key: each for key, each in state.items() if key not in own}
