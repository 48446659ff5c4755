"""Read and write safetensors files of weights, also where each worker holds only some rows."""

import json
import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from json import JSONDecodeError
from pathlib import Path

import safetensors
import safetensors.torch
import torch
from torch import Tensor

from recsys.core.errors import InputError
from recsys.models.row_shard import BLOCK, WHOLE, RowShard
from recsys.storage import files
from recsys.storage.files import StoragePath

WEIGHTS = "model.safetensors"

_DAMAGE = FileNotFoundError, JSONDecodeError, UnicodeError, KeyError, TypeError

Weights = dict[str, Tensor]


class DamagedError(InputError):
    """A stored file is missing or corrupt, as opposed to unreachable."""


@contextmanager
def detecting_damage(path: StoragePath) -> Iterator[None]:
    try:
        with files.reading(path):
            yield
    except InputError as error:
        if not isinstance(error.__cause__, _DAMAGE):
            raise
        raise DamagedError(f"{path} is damaged or missing.") from None


def write_weights(weights: Weights, path: Path) -> None:
    path.touch()
    mode = path.stat().st_mode  # safetensors would let only the owner read the file.
    try:
        safetensors.torch.save_file({k: v.contiguous() for k, v in weights.items()}, path)
    except safetensors.SafetensorError as error:  # as for a full disk
        raise OSError(str(error)) from error
    path.chmod(mode)


def write_joined(weights: Weights, shard: RowShard, items: int, path: Path | None) -> None:
    """Write one file with all shards' rows. Every worker calls this, and one gives a `path`.

    The rows arrive a block at a time, and safetensors' own writer needs whole tensors.
    """
    names = sorted(weights, key=lambda name: (-weights[name].element_size(), name))  # aligns them
    blocks = (
        block
        for name in names
        for block in (
            _joined(weights[name], shard, items) if shard.divides(name) else [weights[name]]
        )
    )
    if path is None:
        for _ in blocks:  # Each block is a collective, so this worker must take part.
            pass
        return
    rows = {name: items for name in names if shard.divides(name)}
    with path.open("wb") as file:
        file.write(_header({name: weights[name] for name in names}, rows))
        for block in blocks:
            if block.numel():
                file.write(block.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)


def _joined(own: Tensor, shard: RowShard, items: int) -> Iterator[Tensor]:
    """Yield all shards' rows of a table in the order of the items, a block at a time."""
    height = -(-BLOCK // shard.count)
    for first in range(0, -(-items // shard.count), height):
        rows = own[first : first + height]
        padding = own.new_zeros(height - len(rows), *own.shape[1:])
        stacked = shard.stack(torch.cat([rows, padding]))
        yield stacked.transpose(0, 1).flatten(0, 1)[: items - first * shard.count]


def _header(weights: Weights, rows: dict[str, int]) -> bytes:
    """Build a safetensors header for these tensors. `rows` overrides first dimensions."""
    empty = safetensors.torch.save({k: torch.empty(0, dtype=v.dtype) for k, v in weights.items()})
    entries, end = json.loads(empty[8:]), 0
    for name, each in weights.items():
        shape = [rows[name], *each.shape[1:]] if name in rows else list(each.shape)
        start, end = end, end + math.prod(shape) * each.element_size()
        entries[name] |= {"shape": shape, "data_offsets": [start, end]}
    text = json.dumps(entries).encode()
    text += b" " * (-len(text) % 8)
    return struct.pack("<Q", len(text)) + text


def read_weights(path: StoragePath, digest: str, shard: RowShard = WHOLE) -> Weights:
    """Read a file that has whole tensors. Of those that the `shard` divides, keep only its rows."""
    with _checked(path, digest) as file:
        if not shard.names:
            return safetensors.torch.load_file(file)
        weights: Weights = {}
        with safetensors.safe_open(file, "pt") as opened:
            for name in opened.offset_keys():
                if shard.divides(name):
                    items = opened.get_slice(name).get_shape()[0]
                    _read_rows(file, name, WHOLE, items, shard, weights)
                else:
                    weights[name] = opened.get_tensor(name)
        return weights


def read_parts(parts: Sequence[tuple[StoragePath, str]], items: int, shard: RowShard) -> Weights:
    """Read a shard's rows from per-worker files, given as (path, digest).

    Only files that can hold its rows are opened: just one, if the number of shards is unchanged.
    """
    weights: Weights = {}
    common = math.gcd(len(parts), shard.count)
    for index in range(shard.index % common, len(parts), common):
        with _checked(*parts[index]) as file:
            for name in read_shapes(file):
                _read_rows(file, name, RowShard(index, len(parts)), items, shard, weights)
    return weights


def _read_rows(
    file: Path, name: str, stored: RowShard, items: int, shard: RowShard, weights: Weights
) -> None:
    """Copy the rows that `shard` owns, from a file of the `stored` shard, into `weights[name]`."""
    numbers = torch.arange(items)[stored.rows]
    for block in stored.blocks(items):
        if not len(numbers[block]):
            continue
        # A file's pages count as this process's memory for as long as it is open.
        with safetensors.safe_open(file, "pt") as opened:
            values = opened.get_slice(name)[block.start : min(block.stop, len(numbers))]
            if name not in weights:
                weights[name] = values.new_empty(shard.length(items), *values.shape[1:])
            rows, values = shard.select(numbers[block], values)
            weights[name][rows] = values


def read_shapes(path: StoragePath) -> dict[str, list[int]]:
    """Read the shape of each tensor from the header of a file of weights."""
    with (
        detecting_damage(path),
        files.on_disk(path) as file,
        safetensors.safe_open(file, "pt") as opened,
    ):
        return {name: opened.get_slice(name).get_shape() for name in opened.offset_keys()}


@contextmanager
def _checked(path: StoragePath, digest: str) -> Iterator[Path]:
    with detecting_damage(path), files.on_disk(path) as file:
        if files.digest(file) != digest:
            raise DamagedError(f"{path} is damaged: its checksum differs.")
        yield file
