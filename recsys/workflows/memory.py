"""Reject a run that won't fit in memory, before anything is allocated or written."""

import math
import socket
from contextlib import suppress
from pathlib import Path

import psutil
import torch

from recsys.core.errors import InputError
from recsys.models.base import Load
from recsys.tasks.bound import BoundTask

_CGROUP = Path("/sys/fs/cgroup")


def check_memory(task: BoundTask, *, catches_up: bool = False) -> None:
    group, manifest, settings = task.group, task.dataset.manifest, task.settings
    shares, shards = task.strategy.model_shards, task.strategy.shard.count
    passes = task.strategy.replicas * settings.train.accumulate
    examples = manifest.splits["train"].examples
    at_a_time = math.ceil(min(settings.train.batch_size, examples) / passes)
    cold = int((task.dataset.total_counts() == 0).sum()) if task.dataset.has_catalogue else 0
    load = Load(manifest.items, manifest.users or 0, examples, at_a_time, shares, cold, shards)
    footprint = settings.model_type.footprint(settings.model, load)

    needs = {"cpu": footprint.host}
    needs[str(group.device)] = needs.get(str(group.device), 0) + footprint.device
    carries = group.is_leader or shards > 1
    if catches_up and carries and any(map(task.dataset.has, manifest.learnable_held_out)):
        needs["cpu"] = max(needs["cpu"], footprint.host + footprint.carrying)
    needs["cpu"] += task.kind.dataset_bytes(task.dataset)
    own = [(_identify(name), need, free_bytes(name)) for name, need in needs.items()]
    claims = [claim for each in group.gather(own) for claim in each]
    for name, _, free in claims:
        sharing = [need for device, need, _ in claims if device == name]
        if sum(sharing) > free:
            each = f" for {len(sharing)} workers" if len(sharing) > 1 else ""
            raise InputError(
                f"With {manifest.items:,} items, {settings.name} needs at least "
                f"{sum(sharing) / 1e9:,.1f} GB of memory{each}, and {name} has "
                f"{free / 1e9:,.1f} GB free. {footprint.advice}, or prepare the data with a higher "
                "--min-item-count."
            )


def _identify(device: str) -> str:
    if device == "cpu":
        return f"the machine {socket.gethostname()}"
    return f"the GPU {torch.cuda.get_device_properties(device).uuid}"


def free_bytes(device: str) -> int:
    if device != "cpu":
        reusable = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return torch.cuda.mem_get_info(device)[0] + reusable
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # There may be no such file, or no limit in it.
        free = min(free, _free_in_container())
    return free


def _free_in_container() -> int:
    """The container's limit, less its memory in use. Cached files are free: they can be evicted."""
    limit = int((_CGROUP / "memory.max").read_text())
    used = dict(map(str.split, (_CGROUP / "memory.stat").read_text().splitlines()))
    return limit - int(used["anon"]) - int(used["shmem"])
