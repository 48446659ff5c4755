"""Choose the device and the precision, and set the process up for them."""

import os
import re
from contextlib import suppress
from pathlib import Path

import torch

from recsys.core.errors import InputError, unknown
from recsys.core.warning_list import warn

DEVICES = ("auto", "cpu", "cuda")

_CUDA_NEEDS = {"12": "driver 525 or later", "13": "driver 580 and a Turing GPU, or later ones"}
_IS_BUSY = re.compile("out of memory|busy or unavailable")
_SYSTEM = Path("/")
_NVIDIA, _DISPLAY_CONTROLLER = "0x10de", "0x03"  # a PCI vendor and class


def check_device(name: str) -> None:
    if name not in DEVICES:
        raise unknown("device", name, DEVICES)


def choose_device(name: str) -> torch.device:
    """Resolve `--device`. `auto` falls back to the CPU, with a warning if a GPU goes unused."""
    check_device(name)
    if name == "cpu":
        return torch.device("cpu")
    if not (fault := gpu_fault()):
        return torch.device("cuda", torch.cuda.current_device())
    if name == "cuda":
        raise InputError(
            f"--device cuda needs a GPU that torch can use, but {fault} Or use --device cpu."
        )
    if _IS_BUSY.search(fault):  # Fail instead of falling back: the GPU will be free again.
        raise InputError(f"The GPU can't be used now: {fault} Or use --device cpu.")
    warn_of_idle_gpu()
    return torch.device("cpu")


def gpu_fault() -> str | None:
    """Why torch can't compute on a GPU here, and what would help. None if it can."""
    if not (torch.cuda.is_available() or torch.version.cuda):
        return "this build of torch has no CUDA support. Install one that has."
    try:
        torch.ones(1, device="cuda")  # A GPU that is too old counts as available, and fails here.
    except RuntimeError as error:
        cause = re.split(r"\.\s|\n", str(error))[0].rstrip(".")
        if _IS_BUSY.search(cause):
            return f'CUDA reports "{cause}". See with nvidia-smi what else is using it.'
        needs = _CUDA_NEEDS.get(str(torch.version.cuda).partition(".")[0], "a driver of its age")
        return (
            f'CUDA reports "{cause}". This torch is built for CUDA {torch.version.cuda}, which '
            f"needs {needs}. Check with nvidia-smi, and install a driver or a torch that fits."
        )
    return None


def warn_of_idle_gpu() -> None:
    """Say that the CPU does the work, if this machine has a GPU that torch can't use."""
    if _has_nvidia_gpu() and (fault := gpu_fault()):
        warn(
            "this runs on the CPU although the machine has a GPU, because %s "
            "--device cpu silences this.",
            fault,
        )


def _has_nvidia_gpu() -> bool:
    """Whether the machine has an NVIDIA GPU that isn't hidden, even without a driver."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return False
    for device in _SYSTEM.glob("sys/bus/pci/devices/*"):
        with suppress(OSError):
            vendor, kind = ((device / name).read_text() for name in ("vendor", "class"))
            if vendor.startswith(_NVIDIA) and kind.startswith(_DISPLAY_CONTROLLER):
                return True
    return torch.cuda.is_available() or any(_SYSTEM.glob("dev/nvidia[0-9]*"))


def choose_precision(setting: str, device: torch.device) -> str:
    """Resolve `train.precision`. `auto` takes bf16 only if native: emulating it is slow."""
    if setting != "auto":
        return setting
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return "bf16" if native else "fp32"
