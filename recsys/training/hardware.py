"""Choose the device and the precision, and set the process up for them."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from recsys.errors import InputError, unknown

DEVICES = ("auto", "cpu", "cuda")

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # from glibc's malloc.h


def check_device(name: str) -> None:
    if name not in DEVICES:
        raise unknown("device", name, DEVICES)


def choose_device(name: str) -> torch.device:
    check_device(name)
    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda", torch.cuda.current_device())
    if name == "cuda":
        cause = "it sees no GPU" if torch.version.cuda else "this build of it has no CUDA support"
        raise InputError(f"--device cuda needs torch to use a GPU, but {cause}. Use --device cpu.")
    return torch.device("cpu")


def choose_precision(setting: str, device: torch.device) -> str:
    """Emulated bf16 is many times slower than fp32, so `auto` wants it in the hardware."""
    if setting != "auto":
        return setting
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return "bf16" if native else "fp32"


@contextmanager
def as_memory_error() -> Iterator[None]:
    """torch reports a lack of memory as a `RuntimeError`."""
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
