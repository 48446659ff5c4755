"""Time whole training steps, batch building included."""

import math
import resource
import statistics
import sys
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from multiprocessing import get_context
from typing import Any, NamedTuple

import torch
from torch.profiler import profile

from recsys.core.devices import as_memory_error, choose_device
from recsys.core.errors import DivergedError
from recsys.core.loop_observer import LoopObserver
from recsys.core.stopwatch import ACTIVITIES
from recsys.core.workers import describe_workers
from recsys.data.dataset import Dataset
from recsys.parallel.group import Group
from recsys.settings.run_settings import Settings
from recsys.tasks.bound import Batch, BoundTask, check_backend
from recsys.training.feed import feed, on_one_core
from recsys.training.step import StepResult, TrainStep
from recsys.workflows.memory import check_memory

_WARMUP_STEPS = {"cpu": 5, "cuda": 40}
_SAMPLE_STEPS = {"cpu": 1, "cuda": 20}  # from which the length of a round is chosen
_MOST_UNREAD = 32  # as in training, where the host is never further ahead of a GPU
_PROFILED_STEPS = 5
_ROUNDS = 5
_WAITING = ("aten::item", "aten::is_nonzero", "aten::nonzero", "aten::_unique2")


class _Round(NamedTuple):
    examples: int
    seconds: float
    waited: float  # seconds, for batches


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
    """Time steps in turns with a matrix product, so that a busy machine slows both alike."""
    task = BoundTask(dataset, settings, group)
    check_backend(task)
    check_memory(task)
    model = task.new_model().train()
    stepper = TrainStep(model, settings.train, task.strategy)
    steps, padded = 0, stepper.replay is not None
    where = describe_workers(group.device.type, group.workers)
    observer.on_note(f"Timing steps on {where} in {stepper.precision}.")

    def take(count: int) -> _Round:
        nonlocal steps
        examples, began = 0, time.perf_counter()
        unread: deque[StepResult] = deque()
        with group.stopwatch.running(group.device):
            for _ in range(count):
                group.stopwatch.begin("data")
                batch = next(batches)
                group.stopwatch.begin("compute")
                unread.append(stepper(batch, steps, settings.train.lr))
                steps, examples = steps + 1, examples + batch.global_size
                if len(unread) > _MOST_UNREAD:
                    unread.popleft().read()
            group.stopwatch.begin("data")
            if not math.isfinite(sum(unread[-1].read())):
                raise DivergedError("The loss is not finite under these settings: nothing to time.")
            waited = group.stopwatch.seconds()[ACTIVITIES.index("data")]
        return _Round(examples, time.perf_counter() - began, waited)

    with closing(feed(task, model, 0, padded=padded)) as batches:
        take(_WARMUP_STEPS[group.device.type])
        sample = _SAMPLE_STEPS[group.device.type]
        per_round = group.broadcast(
            max(1, round(seconds / _ROUNDS / take(sample).seconds * sample))
        )
        rounds = [(*take(per_round), _gemm_gflops(group.device)) for _ in range(_ROUNDS)]
        examples, elapsed, waited, gflops = zip(*rounds, strict=True)
        figures = {
            "examples_per_second": sum(examples) / sum(elapsed),
            "waiting_share": sum(waited) / sum(elapsed),
            "gemm_gflops": statistics.median(gflops),
            "precision": stepper.precision,
            "replay": bool(stepper.replay and stepper.replay.replayed),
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
            if group.device.type == "cuda":
                step = sum(elapsed) / (per_round * _ROUNDS)
                figures["busy_share"] = _kernel_seconds(profiler) / _PROFILED_STEPS / step
    batches_alone = on_one_core(task, model, 0, padded=padded)
    return figures | {"feed_examples_per_second": _feed_rate(batches_alone, seconds / _ROUNDS)}


def measure_reference(
    dataset: Dataset, settings: Settings, device: str, seconds: float
) -> dict[str, Any]:
    """Time the model's reference form in a process of its own, so that memory is counted apart."""
    settings = reference_settings(settings, device)
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        figures = process.submit(_measure_alone, dataset, settings, device, seconds).result()
    return {
        "reference_examples_per_second": figures["examples_per_second"],
        "reference_backend": settings.values()["model.backend"],
    }


def reference_settings(settings: Settings, device: str) -> Settings:
    """The settings of the model's first reference form that can run on the device."""
    model, where = settings.model_type, choose_device(device)
    forms = (settings.updated(values) for values in model.references)
    return next(each for each in forms if not model.backend_fault(each.model, where))


def _measure_alone(
    dataset: Dataset, settings: Settings, device: str, seconds: float
) -> dict[str, Any]:
    return measure(Group(choose_device(device)), LoopObserver(), dataset, settings, seconds=seconds)


def _feed_rate(batches: Iterator[Batch], seconds: float) -> float:
    """How many of its own examples this worker builds in a second."""
    next(batches)
    examples, began = 0, time.perf_counter()
    while True:
        examples += sum(next(batches).sizes)
        if (elapsed := time.perf_counter() - began) >= seconds:
            return examples / elapsed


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
    """Count a step's top-level operators, and those that make the host wait for the GPU."""
    events = [event for event in profiler.events() if event.name.startswith("aten::")]
    inner = {child.id for event in events for child in event.cpu_children}
    names = [event.name for event in events if event.id not in inner]
    return {
        "operators_per_step": len(names) // _PROFILED_STEPS,
        "syncs_per_step": sum(name in _WAITING for name in names) // _PROFILED_STEPS,
    }


def _sent_bytes(profiler: profile) -> int:
    """The bytes that this worker put into collectives, counting every number as fp32."""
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
