"""Run a test's work on the machine's GPU or, where it has none, on the simulated one."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

import torch

from tests.gpu import simulation
from tests.support import in_group, quick_processes

GPU = torch.device("cuda", 0)
IS_REAL = torch.cuda.device_count() > 0


def on_gpu(work, *arguments, simulated=not IS_REAL, **options):
    """In a process of its own, since the simulation can't be undone."""
    begin = simulation.install if simulated else None
    with ProcessPoolExecutor(1, quick_processes(), begin) as process:
        return process.submit(work, *arguments, **options).result()


def on_gpu_ranks(work, workers):
    """NCCL takes one rank to a GPU, so several share it through gloo."""
    backend = "nccl" if IS_REAL and workers == 1 else "gloo"
    return in_group(partial(_after_setup, work), workers, backend, str(GPU))


def _after_setup(work, group, observer):
    if not IS_REAL:
        simulation.install()
    return work(group, observer)
