"""Time whole training steps, batch building included."""

import math
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from typing import Any

import torch
from torch.profiler import profile

from recsys.data.dataset import Dataset
from recsys.errors import DivergedError
from recsys.training.feed import feed
from recsys.training.group import Group, describe
from recsys.training.hardware import as_memory_error, choose_device
from recsys.training.loop_observer import LoopObserver
from recsys.training.memory import check_memory
from recsys.training.settings import Settings
from recsys.training.step import Stepper
from recsys.training.tasks import task_for

_WARMUP_STEPS = 5
_PROFILED_STEPS = 5
_ROUNDS = 5
_WAITING = ("aten::item", "aten::is_nonzero", "aten::nonzero", "aten::_unique2")


@as_memory_error()
def measure(
    group: Group,
    observer: LoopObserver,
    dataset: Dataset,
    settings: Settings,
    *,
    seconds: float,
    profiled: bool = False,
) -> dict[str, Any]:
    """Steps and the reference product take turns, so that a machine's moods touch both."""
    task = task_for(dataset, settings, group)
    check_memory(task)
    model = task.new_model().train()
    stepper = Stepper(model, settings.train, group)
    steps = 0
    where = describe(group.device.type, group.workers)
    observer.on_note(f"Timing steps on {where} in {stepper.precision}.")

    def take(count: int) -> tuple[int, float]:
        nonlocal steps
        examples, began = 0, time.perf_counter()
        for _ in range(count):
            batch = next(batches)
            result = stepper(batch, steps, settings.train.lr)
            steps, examples = steps + 1, examples + batch.global_size
        if not result.grad_norm.isfinite():  # Also waits for a GPU.
            raise DivergedError("The loss is not finite under these settings: nothing to time.")
        return examples, time.perf_counter() - began

    with closing(feed(task, model, 0)) as batches:
        take(_WARMUP_STEPS)
        per_round = group.gather(max(1, round(seconds / _ROUNDS / take(1)[1])))[0]
        rounds = [(*take(per_round), _gemm_gflops(group.device)) for _ in range(_ROUNDS)]
        examples, elapsed, gflops = zip(*rounds, strict=True)
        figures = {
            "examples_per_second": sum(examples) / sum(elapsed),
            "gemm_gflops": statistics.median(gflops),
            "precision": stepper.precision,
            "peak_rss_mb": max(group.gather(_peak_rss_mb())),
            "steps": per_round * _ROUNDS,
            "device": group.device.type,
            "workers": group.size,
            "threads": torch.get_num_threads(),
        }
        if profiled:
            with profile(record_shapes=True) as profiler:
                take(_PROFILED_STEPS)
            figures["profile"] = _slowest(profiler, group.device)
            figures |= _calls_per_step(profiler)
            figures["sent_bytes_per_step"] = _sent_bytes(profiler) // _PROFILED_STEPS
    return figures


def measure_reference(
    dataset: Dataset, settings: Settings, device: str, seconds: float
) -> dict[str, Any]:
    """Time the model's reference form in a process of its own, so that memory is counted apart."""
    settings = settings.updated(settings.model_type.reference)
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        figures = process.submit(_measure_alone, dataset, settings, device, seconds).result()
    return {"reference_examples_per_second": figures["examples_per_second"]}


def _measure_alone(
    dataset: Dataset, settings: Settings, device: str, seconds: float
) -> dict[str, Any]:
    return measure(Group(choose_device(device)), LoopObserver(), dataset, settings, seconds=seconds)


def _gemm_gflops(device: torch.device) -> float:
    """The rate of an fp32 512 x 256 x 8192 product."""
    left, right = torch.ones(512, 256, device=device), torch.ones(256, 8192, device=device)
    product, repeats = left @ right, 10 if device.type == "cpu" else 200
    product[0, 0].item()
    began = time.perf_counter()
    for _ in range(repeats):
        torch.mm(left, right, out=product)
    product[0, 0].item()
    return repeats * 2 * 512 * 256 * 8192 / (time.perf_counter() - began) / 1e9


def _peak_rss_mb() -> float:
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / (2**20 if sys.platform == "darwin" else 2**10)


def _calls_per_step(profiler: profile) -> dict[str, int]:
    """Operators that no other operator called, and those of them that a host would wait for."""
    events = [event for event in profiler.events() if event.name.startswith("aten::")]
    inner = {child.id for event in events for child in event.cpu_children}
    names = [event.name for event in events if event.id not in inner]
    return {
        "operators_per_step": len(names) // _PROFILED_STEPS,
        "syncs_per_step": sum(name in _WAITING for name in names) // _PROFILED_STEPS,
    }


def _sent_bytes(profiler: profile) -> int:
    """What this worker put into collectives, which is all fp32 but for a few numbers."""
    calls = (event for event in profiler.events() if event.name.startswith(("gloo:", "nccl:")))
    return sum(4 * math.prod(shape) for call in calls for shape in call.input_shapes)


def _slowest(profiler: profile, device: torch.device) -> list[dict[str, Any]]:
    """The operators that take the most time of their own."""
    own_time = "self_cpu_time_total" if device.type == "cpu" else "self_device_time_total"
    events = sorted(profiler.key_averages(), key=lambda event: -getattr(event, own_time))
    return [
        {
            "operator": event.key,
            "calls_per_step": event.count / _PROFILED_STEPS,
            "ms_per_step": getattr(event, own_time) / 1000 / _PROFILED_STEPS,
        }
        for event in events[:20]
    ]
