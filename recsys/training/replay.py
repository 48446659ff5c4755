"""Record a step as a CUDA graph for each shape of batch, and replay it with one launch."""

from collections.abc import Callable, Hashable
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from recsys.training.packed import Packed

T = TypeVar("T")

_MOST_GRAPHS = 64


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    data: Tensor  # the graph's static input buffer
    result: Any  # the graph's static output


class Replay(Generic[T]):
    """Runs a step as a CUDA graph, captured at the second batch of each shape.

    The first batch runs eagerly, as a warm-up. A replay runs no Python, so the step must not read
    values back from the device, and must take its varying inputs from tensors at fixed addresses.
    """

    def __init__(self, device: torch.device) -> None:
        self._device, self._stream = device, torch.cuda.Stream(device)
        self._pool = torch.cuda.graph_pool_handle()  # The graphs never run at once, and share it.
        self._seen: set[Hashable] = set()
        self._recordings: dict[Hashable, _Recording] = {}
        self.replayed = 0

    def __call__(self, step: Callable[[Any], T], batch: Packed) -> T:
        """Run `step`, the same function in every call. The next call may overwrite the result."""
        if recording := self._recordings.get(batch.layout):
            recording.data.copy_(batch.data, non_blocking=True)
        else:
            on_device = batch._replace(data=batch.data.to(self._device, non_blocking=True))
            if batch.layout not in self._seen or not self._has_room():
                self._seen.add(batch.layout)
                return self._eagerly(step, on_device)
            recording = self._recordings[batch.layout] = self._record(step, on_device)
        recording.graph.replay()
        self.replayed += 1
        return recording.result

    def _has_room(self) -> bool:
        """Whether another graph fits. Graphs keep their memory, and eager steps need as much."""
        device = self._device
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        fits = 2 * cached < torch.cuda.mem_get_info(device)[0]
        return fits and len(self._recordings) < _MOST_GRAPHS

    def _eagerly(self, step: Callable[[Any], T], batch: Packed) -> T:
        """Run the step eagerly on the capture stream, since libraries initialise per stream."""
        usual = torch.cuda.current_stream(self._device)
        self._stream.wait_stream(usual)
        with torch.cuda.stream(self._stream):
            result = step(batch.unpacked())
        usual.wait_stream(self._stream)
        return result

    def _record(self, step: Callable[[Any], T], batch: Packed) -> _Recording:
        graph = torch.cuda.CUDAGraph()
        # Other threads go on using the device: the feed, a checkpoint's writer, NCCL's watchdog.
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            result = step(batch.unpacked())
        return _Recording(graph, batch.data, result)
