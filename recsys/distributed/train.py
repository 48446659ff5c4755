"""Run work on a Ray Train worker group, inside its `torch.distributed` process group."""

import threading
import uuid
from concurrent.futures import Future, wait
from contextlib import closing
from tempfile import TemporaryDirectory
from typing import Any

import ray
from ray.train import RunConfig, ScalingConfig, WorkerGroupError
from ray.train.torch import TorchTrainer, get_device

from recsys.distributed.cluster import Placement
from recsys.distributed.relay import INTERVAL_SECONDS, Relay
from recsys.errors import InputError
from recsys.training.group import Group, Work
from recsys.training.observers import Observer


def launch(work: Work, observer: Observer, placement: Placement) -> dict[str, Any]:
    """Returns the leading worker's result. Ray picks NCCL for GPUs and gloo for CPUs."""
    free = ray.available_resources().get(placement.resource, 0)
    wait_note = f" They wait: {free:g} {placement.resource}s are free." * (free < placement.workers)
    observer.on_note(f"Starting {placement.workers} Ray worker(s).{wait_note}")

    with closing(Relay()) as relay, TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        outcome: Future[dict[str, Any]] = Future()
        # In the main thread `fit` would take over Ctrl-C, and end the workers mid-step.
        arguments = (outcome, work, relay, placement, scratch)
        threading.Thread(target=_fit, args=arguments, daemon=True).start()
        try:
            while not wait([outcome], timeout=INTERVAL_SECONDS).done:
                relay.deliver(observer)
            relay.deliver(observer)
        finally:
            observer.on_end()
    return outcome.result()


def _fit(
    outcome: Future[Any], work: Work, relay: Relay, placement: Placement, scratch: str
) -> None:
    def on_worker() -> dict[str, Any] | None:
        group = Group.join(get_device())
        try:
            return work(group, relay if group.leads else Observer())
        except KeyboardInterrupt:
            return None

    try:
        trainer: Any = TorchTrainer(  # Ray annotates the first version of Train, and runs V2.
            on_worker,  # type: ignore[arg-type]
            scaling_config=ScalingConfig(
                num_workers=placement.workers, use_gpu=placement.resource == "GPU"
            ),
            # The run folder is the only record, so Ray's own is thrown away.
            run_config=RunConfig(name=uuid.uuid4().hex, storage_path=scratch),
        )
        result = trainer.fit().return_value
    except Exception as error:
        outcome.set_exception(_cause(error))
    else:
        if result is None:
            outcome.set_exception(KeyboardInterrupt())
        else:
            outcome.set_result(result)


def _cause(error: Exception) -> Exception:
    """A worker's error that speaks for itself, out of Ray's wrapping and its peers' echoes."""
    failures = error.worker_failures.values() if isinstance(error, WorkerGroupError) else ()
    return next((one for one in failures if isinstance(one, InputError | OSError)), error)
