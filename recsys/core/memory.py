"""Reuse and release memory between steps and runs, and explain an out-of-memory error."""

import ctypes
import gc
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


@contextmanager
def as_memory_error() -> Iterator[None]:
    """Turn torch's out-of-memory `RuntimeError` into a `MemoryError` with advice."""
    try:
        yield
    except RuntimeError as error:
        if not (isinstance(error, torch.OutOfMemoryError) or "DefaultCPUAllocator" in str(error)):
            raise
        raise MemoryError(
            f"Out of memory: raise train.accumulate, or lower eval.batch_size or model.dim. {error}"
        ) from None


def keep_freed_memory(device: torch.device) -> None:
    """Have glibc reuse a step's large tensors, as torch's own allocator does on a GPU.

    By default it hands each one back to the kernel, and the next step faults every page in again.
    """
    if device.type == "cpu" and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**30)


def release_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def release_run_memory() -> None:
    """Free an ended run's memory, which torch's cache would keep from other processes."""
    gc.collect()  # Its objects may be in reference cycles.
    torch.cuda.empty_cache()
    release_freed_memory()
