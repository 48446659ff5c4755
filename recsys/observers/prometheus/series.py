"""The metrics' names and labels. `docs/kubernetes.md` lists them."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, get_args

from prometheus_client import Metric

from recsys.core.stopwatch import ACTIVITIES
from recsys.observers.prometheus.run_status import RunStatus

Status = Literal["running", "finished", "stopped", "diverged", "failed"]

HELP = {
    "recsys_status": "1 for the state that the run is in, and 0 for the others.",
    "recsys_trial_number": "The number of the trial in this slot of a search.",
    "recsys_trials_total": "A search's runs that have ended, by status.",
    "recsys_step": "The last finished step.",
    "recsys_planned_steps": "The step at which the run ends, unless it stops early.",
    "recsys_epoch": "The epoch of the last finished step, from 1.",
    "recsys_loss": "The last step's loss. NaN once the run has diverged.",
    "recsys_learning_rate": "The last step's learning rate.",
    "recsys_gradient_norm": "The norm of the last step's gradient, before clipping.",
    "recsys_validation_score": "A metric of the last validation, as a fraction.",
    "recsys_examples_total": "Examples trained on, by all workers.",
    "recsys_workers": "Workers in the training loop. 0 while they start, restart or score.",
    "recsys_restarts_total": "Restarts of the workers, or of a trial's process.",
    "recsys_last_progress_timestamp_seconds": "When a step last ended, or the run began.",
    "recsys_last_checkpoint_timestamp_seconds": "The last checkpoint, or else the loop's start.",
    "recsys_worker_seconds_total": "A worker's time in the training loop, by activity.",
    "recsys_worker_solver_evaluations_total": "Evaluations of the ODE's function in training.",
    "recsys_worker_resident_memory_bytes": "The resident memory of a worker's process.",
    "recsys_worker_gpu_memory_bytes": "GPU memory that a worker's torch holds.",
}

_Sample = tuple[str, float | None, dict[str, str]]


@dataclass
class RunSeries:
    """The labels and values of a run, of a search, or of a slot that trials take in turn."""

    labels: dict[str, str]
    run_status: RunStatus = field(default_factory=RunStatus)
    status: Status = "running"
    trial: int | None = None
    ended: dict[Status, int] = field(default_factory=dict)  # of a search's runs


def families(runs: Iterable[RunSeries]) -> list[Metric]:
    found = {
        name: Metric(name.removesuffix("_total"), text, _type(name)) for name, text in HELP.items()
    }
    for run in runs:
        for name, value, labels in _samples(run):
            if value is not None:
                found[name].add_sample(name, run.labels | labels, value)
    return [family for family in found.values() if family.samples]


def _type(name: str) -> str:
    return "counter" if name.endswith("_total") else "gauge"


def _samples(run: RunSeries) -> Iterator[_Sample]:
    run_status, record = run.run_status, run.run_status.record
    for status in get_args(Status):
        yield "recsys_status", status == run.status, {"status": status}
    for status, count in run.ended.items():
        yield "recsys_trials_total", count, {"status": status}
    yield "recsys_trial_number", run.trial, {}
    yield "recsys_step", run_status.step, {}
    yield "recsys_planned_steps", run_status.last_step, {}
    yield "recsys_examples_total", run_status.examples, {}
    yield "recsys_workers", run_status.workers, {}
    yield "recsys_restarts_total", run_status.restarts, {}
    yield "recsys_last_progress_timestamp_seconds", run_status.progressed, {}
    yield "recsys_last_checkpoint_timestamp_seconds", run_status.saved, {}
    loss = record.loss if record else None
    yield "recsys_loss", math.nan if run.status == "diverged" else loss, {}
    if record:
        yield "recsys_epoch", record.epoch, {}
        yield "recsys_learning_rate", record.lr, {}
        yield "recsys_gradient_norm", record.grad_norm, {}
    for metric, score in run_status.valid.items():
        yield "recsys_validation_score", score, {"metric": metric}
    for rank, usage in enumerate(run_status.usage):
        worker = {"rank": str(rank)}
        for activity, seconds in zip(ACTIVITIES, usage.seconds, strict=True):
            yield "recsys_worker_seconds_total", seconds, worker | {"activity": activity}
        yield "recsys_worker_solver_evaluations_total", usage.solver_evaluations, worker
        yield "recsys_worker_resident_memory_bytes", usage.resident_bytes, worker
        yield "recsys_worker_gpu_memory_bytes", usage.gpu_bytes or None, worker
