"""The data loader: collate a run's batches, across epochs, and prefetch them for a GPU."""

import os
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import partial
from itertools import count, pairwise, starmap
from typing import Any, TypeVar

import numpy as np
import torch

from recsys.data.draws import Draws
from recsys.models.base import Model
from recsys.models.tensors import to_device
from recsys.tasks.bound import Batch, BoundTask, StepExamples
from recsys.training.batch_processes import builders
from recsys.training.packed import Packed

T = TypeVar("T")

_PREFETCHED = 4
_MOST_BUILDERS = 8
_OTHER_CORES = 2  # for the step, and for reading the examples


def feed(task: BoundTask, model: Model, step: int, *, padded: bool) -> Generator[Batch]:
    """Yield batches endlessly, starting after `step` finished steps."""
    device = task.group.device
    if device.type == "cpu":  # Every core is busy with the step: another thread would gain nothing.
        yield from on_one_core(task, model, step, padded=padded)
        return

    def upload(batches: Iterator[Batch]) -> Iterator[Batch]:
        torch.cuda.set_device(device)  # Each thread has its own current device.
        for batch in batches:
            if padded:
                inputs = [each._replace(data=each.data.pin_memory()) for each in batch.inputs]
            else:
                inputs = to_device(batch.inputs, device)
            yield batch._replace(inputs=inputs)

    with ExitStack() as stack:
        if padded and (cores := _spare_cores()) > 1:
            in_order = stack.enter_context(builders(partial(_padded, task, model), cores))
            batches: Iterator[Batch] = starmap(_as_batch, in_order(_step_examples(task, step)))
        else:
            batches = on_one_core(task, model, step, padded=padded)
        yield from stack.enter_context(closing(prefetch(upload(batches))))


def on_one_core(task: BoundTask, model: Model, step: int, *, padded: bool) -> Iterator[Batch]:
    """Yield the batches of `feed` on the CPU, built in the calling thread."""
    for own in _step_examples(task, step):
        if padded:
            yield _as_batch(own, Packed.of(_padded(task, model, own)))
        else:
            yield _in_micro_batches(task, model, own)


def prefetch(endless: Iterator[T]) -> Generator[T]:
    """Yield an iterator's values in order, computing a few ahead in another thread."""
    with ThreadPoolExecutor(1) as thread:
        waiting = deque(thread.submit(next, endless) for _ in range(_PREFETCHED))
        while True:
            waiting.append(thread.submit(next, endless))
            yield waiting.popleft().result()


def _spare_cores() -> int:
    share = len(os.sched_getaffinity(0)) // torch.cuda.device_count()
    return min(share - _OTHER_CORES, _MOST_BUILDERS)


def _step_examples(task: BoundTask, step: int) -> Iterator[StepExamples]:
    first_epoch, first_step = divmod(step, task.steps_per_epoch)
    for epoch in count(first_epoch):
        yield from task.step_examples(epoch, first_step if epoch == first_epoch else 0)


def _in_micro_batches(task: BoundTask, model: Model, own: StepExamples) -> Batch:
    passes = min(task.settings.train.accumulate, own.global_size)
    number = min(passes, len(own.positions)) or 1
    bounds = [len(own.examples) * n // number for n in range(number + 1)]
    parts = [slice(*pair) for pair in pairwise(bounds)]
    inputs = [model.collate(own.examples[part], _draws(task, own, part)) for part in parts]
    sizes = [len(own.positions[part]) for part in parts]
    # With a sharded table each pass is a collective, so all workers need equally many. Pad by
    # repeating the last micro-batch, which reads no new rows.
    fillers = passes - number if model.shard.count > 1 else 0
    return Batch(inputs + inputs[-1:] * fillers, sizes + [0] * fillers, own.global_size)


def _padded(task: BoundTask, model: Model, own: StepExamples) -> Any:
    return model.collate_padded(own.examples, _draws(task, own, slice(None)))


def _as_batch(own: StepExamples, packed: Packed) -> Batch:
    return Batch([packed], [len(own.positions)], own.global_size)


def _draws(task: BoundTask, own: StepExamples, part: slice) -> Draws:
    positions = own.positions if len(own.positions) else np.array([0])
    epoch = own.step // task.steps_per_epoch
    return Draws(task.settings.train.seed, epoch, own.step, positions[part], own.global_size)
