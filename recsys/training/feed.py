"""A run's batches, across epochs and on the device."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from itertools import count
from typing import TypeVar

import torch

from recsys.models.base import Model, to_device
from recsys.training.tasks import Batch, Task

T = TypeVar("T")

_AHEAD = 4


def feed(task: Task, model: Model, step: int) -> Generator[Batch]:
    """The batches that follow `step` finished ones, without end."""
    first_epoch, first_step = divmod(step, task.steps_per_epoch)
    batches = (
        batch
        for epoch in count(first_epoch)
        for batch in task.batches(model, epoch, first_step if epoch == first_epoch else 0)
    )
    device = task.group.device
    if device.type == "cpu":  # Every core is busy with the step: another thread would gain nothing.
        yield from batches
        return

    def moved() -> Iterator[Batch]:
        torch.cuda.set_device(device)  # Each thread has its own current device.
        for batch in batches:
            yield batch._replace(inputs=to_device(batch.inputs, device))

    with closing(ahead(moved())) as ready:
        yield from ready


def ahead(endless: Iterator[T]) -> Generator[T]:
    """The same values in the same order, computed a few ahead in another thread."""
    with ThreadPoolExecutor(1) as thread:
        waiting = deque(thread.submit(next, endless) for _ in range(_AHEAD))
        while True:
            waiting.append(thread.submit(next, endless))
            yield waiting.popleft().result()
