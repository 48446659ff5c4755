"""Summarise torch's profile of training steps: operators, waits for the GPU and bytes sent."""

import math
from typing import Any

import torch
from torch.profiler import profile

PROFILED_STEPS = 5


_WAITING = ("aten::item", "aten::is_nonzero", "aten::nonzero", "aten::_unique2")


def summarise(profiler: profile, device: torch.device, step_seconds: float) -> dict[str, Any]:
    """The figures of `PROFILED_STEPS` steps. Without the profiler, a step takes `step_seconds`."""
    figures = {"profile": _slowest(profiler, device), **_calls_per_step(profiler)}
    figures["sent_bytes_per_step"] = _sent_bytes(profiler) // PROFILED_STEPS
    if device.type == "cuda":
        figures["busy_share"] = _kernel_seconds(profiler) / PROFILED_STEPS / step_seconds
    return figures


def _kernel_seconds(profiler: profile) -> float:
    """The time in which the GPU ran a kernel or a copy."""
    events = (e for e in profiler.events() if e.device_type.name == "CUDA")
    spans = sorted(
        (e.time_range.start, e.time_range.end) for e in events if not e.is_user_annotation
    )
    busy = reached = 0.0
    for start, end in spans:
        busy, reached = busy + max(end - max(start, reached), 0), max(end, reached)
    return busy / 1e6


def _calls_per_step(profiler: profile) -> dict[str, int]:
    """Count a step's top-level operators, and those that synchronise with the GPU."""
    events = [event for event in profiler.events() if event.name.startswith("aten::")]
    inner = {child.id for event in events for child in event.cpu_children}
    names = [event.name for event in events if event.id not in inner]
    return {
        "operators_per_step": len(names) // PROFILED_STEPS,
        "syncs_per_step": sum(name in _WAITING for name in names) // PROFILED_STEPS,
    }


def _sent_bytes(profiler: profile) -> int:
    """The bytes that this worker put into collectives, counting every number as fp32."""
    calls = (event for event in profiler.events() if event.name.startswith(("gloo:", "nccl:")))
    return sum(4 * math.prod(shape) for call in calls for shape in call.input_shapes)


def _slowest(profiler: profile, device: torch.device) -> list[dict[str, Any]]:
    """List the operators with the highest self time."""
    own_time = "self_cpu_time_total" if device.type == "cpu" else "self_device_time_total"
    events = sorted(profiler.key_averages(), key=lambda event: -getattr(event, own_time))
    return [
        {
            "operator": event.key,
            "calls_per_step": event.count / PROFILED_STEPS,
            "ms_per_step": getattr(event, own_time) / 1000 / PROFILED_STEPS,
        }
        for event in events[:20]
    ]
