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

from recsys.core.devices import choose_device
from recsys.core.errors import DivergedError
from recsys.core.loop_observer import LoopObserver
from recsys.core.memory import as_memory_error
from recsys.core.stopwatch import ACTIVITIES
from recsys.core.workers import describe_workers
from recsys.data.dataset import Dataset
from recsys.parallel.group import Group
from recsys.settings.run_settings import Settings
from recsys.tasks.bound import Batch, BoundTask, check_backend
from recsys.training.feed import feed, on_one_core
from recsys.training.step import StepResult, TrainStep
from recsys.workflows.memory import check_memory
from recsys.workflows.profiling import PROFILED_STEPS, summarise

_WARMUP_STEPS = {"cpu": 5, "cuda": 40}
_SAMPLE_STEPS = {"cpu": 1, "cuda": 20}  # timed to choose the steps per round
_MOST_UNREAD = 32  # most steps that the host runs ahead of a GPU, as in training
_ROUNDS = 5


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
    """Time training steps, alternating with a matmul benchmark that shows the machine's load."""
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
                take(PROFILED_STEPS)
            figures |= summarise(profiler, group.device, sum(elapsed) / (per_round * _ROUNDS))
    batches_alone = on_one_core(task, model, 0, padded=padded)
    return figures | {"feed_examples_per_second": _feed_rate(batches_alone, seconds / _ROUNDS)}


def measure_reference(
    dataset: Dataset, settings: Settings, device: str, seconds: float
) -> dict[str, Any]:
    """Time the model's reference implementation, in a new process to keep its memory apart."""
    settings = reference_settings(settings, device)
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        figures = process.submit(_measure_alone, dataset, settings, device, seconds).result()
    return {
        "reference_examples_per_second": figures["examples_per_second"],
        "reference_backend": settings.values()["model.backend"],
    }


def reference_settings(settings: Settings, device: str) -> Settings:
    """Return the settings of the first reference implementation that runs on the device."""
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
