"""Build padded batches in forked processes, which return them through shared memory."""

import gc
import mmap
import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future, ProcessPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from typing import Any, NamedTuple

import torch
from torch import Tensor

from recsys.training.packed import Packed

_SLOTS_EACH = 2
_SLOT_BYTES = 2**27  # Only written pages use memory. A larger batch is sent through the pipe.

Build = Callable[[Any], Any]
Results = Iterator[tuple[Any, Packed]]

_inherited: tuple[Build, list[Tensor]]  # set in each forked process


class _Built(NamedTuple):
    layout: Any
    size: int
    overflow: bytearray | None


@contextmanager
def builders(build: Build, count: int) -> Iterator[Callable[[Iterator[Any]], Results]]:
    """Start `count` processes, and yield a function that maps endless jobs through `build`.

    The function yields (job, packed result) in order. Each result may overwrite the previous one.
    """
    slots = [_shared_bytes(_SLOT_BYTES) for _ in range(count * _SLOTS_EACH)]
    context = multiprocessing.get_context("fork")
    with ProcessPoolExecutor(count, context, _set_up_process, (build, slots, os.getpid())) as pool:
        pool.submit(int).result()  # Forks them all, from this thread.
        yield partial(_in_order, pool, slots)


def _in_order(pool: ProcessPoolExecutor, slots: list[Tensor], jobs: Iterator[Any]) -> Results:
    waiting: deque[tuple[Any, Future[_Built]]] = deque()
    try:
        for number in cycle(range(len(slots))):
            if len(waiting) == len(slots):
                job, built = waiting.popleft()
                layout, size, overflow = built.result()
                data = torch.frombuffer(overflow, dtype=torch.uint8) if overflow else slots[number]
                yield job, Packed(layout, data[:size])
            job = next(jobs)
            waiting.append((job, pool.submit(_build, job, number)))
    except BrokenExecutor:
        raise OSError("A process that builds batches was killed, maybe for memory.") from None


def _shared_bytes(size: int) -> Tensor:
    """Allocate anonymous shared memory, because a container's /dev/shm may be tiny."""
    return torch.frombuffer(mmap.mmap(-1, size), dtype=torch.uint8)


def _set_up_process(build: Build, slots: list[Tensor], parent: int) -> None:
    global _inherited
    _inherited = build, slots
    gc.freeze()  # Collecting the parent's CUDA tensors in a forked child would fail.
    torch.set_num_threads(1)
    signal.pthread_sigmask(signal.SIG_BLOCK, (signal.SIGINT, signal.SIGTERM))
    threading.Thread(target=_exit_with_parent, args=(parent,), daemon=True).start()


def _exit_with_parent(parent: int) -> None:
    """Exit when the parent sends SIGTERM or dies, and on no other signal.

    After Ctrl-C, the run still needs batches until it has saved a checkpoint. After a kill,
    orphaned processes would keep holding its GPU and sockets.
    """
    while os.getppid() == parent:
        if (received := signal.sigtimedwait([signal.SIGTERM], 1)) and received.si_pid == parent:
            break
    os._exit(1)


def _build(job: Any, number: int) -> _Built:
    build, slots = _inherited
    overflow = None

    def allocate(size: int) -> Tensor:
        nonlocal overflow
        if size <= len(slots[number]):
            return slots[number][:size]
        return torch.frombuffer(overflow := bytearray(size), dtype=torch.uint8)

    layout, data = Packed.of(build(job), allocate)
    return _Built(layout, len(data), overflow)
