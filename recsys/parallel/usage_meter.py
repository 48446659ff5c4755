"""Measure each worker's `Usage`. It travels with the losses, in the same exchange."""

import time

import psutil
import torch

from recsys.parallel.group import Group

_SECONDS_BETWEEN_SAMPLES = 1


class UsageMeter:
    def __init__(self, group: Group) -> None:
        self._group, self._process = group, psutil.Process()
        self._memory, self._due = (0, 0), 0.0

    def rows(self, solver_evaluations: int) -> list[list[float]]:
        """Return a row per worker, zero except this one's, so that an all-reduce gathers them."""
        group = self._group
        if (now := time.monotonic()) >= self._due:
            gpu = torch.cuda.memory_reserved(group.device) if group.device.type == "cuda" else 0
            self._memory = self._process.memory_info().rss, gpu
            self._due = now + _SECONDS_BETWEEN_SAMPLES
        own = [solver_evaluations, *self._memory, *group.stopwatch.seconds()]
        return [own if rank == group.rank else [0] * len(own) for rank in range(group.size)]
