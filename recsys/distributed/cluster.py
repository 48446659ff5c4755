"""Find or start a Ray cluster, and work out which workers it can hold."""

import logging
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import NamedTuple

import ray

from recsys.core.devices import warn_of_idle_gpu
from recsys.core.errors import InputError
from recsys.core.workers import Wanted
from recsys.storage.files import StoragePath

_log = logging.getLogger(__name__)

_MAX_AUTO_CPU_WORKERS = 4


class Resources(NamedTuple):
    present: dict[str, float]
    possible: dict[str, int]  # with the nodes that an autoscaler may add

    def most(self, kind: str) -> int:
        return int(max(self.present.get(kind, 0), self.possible.get(kind, 0)))


class Placement(NamedTuple):
    """How many workers to start. Each takes one GPU or, without GPUs, one CPU."""

    least: int
    most: int
    resource: str  # "GPU" or "CPU"

    def __str__(self) -> str:
        return str(self.least) if self.least == self.most else f"{self.least} to {self.most}"


@contextmanager
def connected() -> Iterator[str | None]:
    """Use the caller's Ray session, else the cluster that Ray finds, else a new local one.

    Yields the address of the dashboard, unless the session is the caller's.
    """
    if ray.is_initialized():
        yield None
        return
    _log.info("Connecting to Ray.")
    try:
        # Progress and errors reach the driver by themselves. Ray's dashboard has the workers' logs.
        session = ray.init(logging_level=logging.WARNING, log_to_driver=False)
    except ConnectionError as error:
        raise InputError(f"Can't reach the Ray cluster: {error}") from None
    try:
        with redirect_stdout(sys.stderr):  # Ray prints there that a process was lost.
            yield f"http://{session.dashboard_url}" if session.dashboard_url else None
    finally:
        ray.shutdown()


def resources() -> Resources:
    return Resources(
        ray.cluster_resources(), {kind: _autoscaling_limit(kind) for kind in ("CPU", "GPU")}
    )


def _autoscaling_limit(kind: str) -> int:
    """Read the cluster's maximum size from the environment: autoscalers don't report it."""
    name = f"RECSYS_CLUSTER_MAX_{kind}S"
    if not (text := os.environ.get(name) or "0").isdecimal():
        raise InputError(f"{name} must be a whole number, not {text!r}.")
    return int(text)


def wait_note(kind: str, needed: float) -> str:
    free = ray.available_resources().get(kind, 0)
    return f" They wait: {free:g} {kind}s are free." if free < needed else ""


def choose_placement(workers: Wanted, device: str, cluster: Resources | None = None) -> Placement:
    """Fit the workers to the cluster, or raise: Ray would wait forever for missing resources."""
    cluster = cluster or resources()
    if device == "cuda" and not cluster.most("GPU"):
        raise InputError(
            "--device cuda needs a GPU, and the Ray cluster has none. If it autoscales, set "
            "RECSYS_CLUSTER_MAX_GPUS."
        )
    kind = "GPU" if device != "cpu" and cluster.most("GPU") else "CPU"
    if device == "auto" and kind == "CPU":
        warn_of_idle_gpu()  # Ray doesn't count a GPU that has no driver.
    if workers == "auto":
        count = max(1, int(cluster.present.get(kind, 0)))
        count = count if kind == "GPU" else min(count, _MAX_AUTO_CPU_WORKERS)
        workers = count, count
    if workers[0] > cluster.most(kind):
        raise InputError(
            f"{workers[0]} workers need a {kind} each, and the Ray cluster can have at most "
            f"{cluster.most(kind)}. Lower --workers, add nodes or, if it autoscales, set "
            f"RECSYS_CLUSTER_MAX_{kind}S."
        )
    return Placement(*workers, kind)


def check_lasting(path: StoragePath) -> None:
    """Refuse a path in a job's copy of `--working-dir`, which Ray deletes when the job ends."""
    if isinstance(path, Path) and {"runtime_resources", "working_dir_files"} <= set(path.parts):
        raise InputError(
            f"{path} is inside Ray's temporary copy of the working directory, and would be lost. "
            "Give --out, or RECSYS_RUNS, an absolute path."
        )
