"""Run work on a Ray Train worker group, inside its `torch.distributed` process group."""

import logging
import uuid
from pathlib import Path
from tempfile import gettempdir
from typing import Any

from ray.train import RunConfig, ScalingConfig, WorkerGroupError
from ray.train.torch import TorchTrainer, get_device

from recsys.distributed.cluster import Placement
from recsys.errors import InputError
from recsys.training.group import Group, Work

_log = logging.getLogger(__name__)


def launch(work: Work, placement: Placement) -> dict[str, Any]:
    """Returns the leading worker's result. Ray picks NCCL for GPUs and gloo for CPUs."""

    def on_worker() -> dict[str, Any]:
        return work(Group.join(get_device()))

    _log.info("Starting %d Ray worker(s).", placement.workers)
    trainer: Any = TorchTrainer(  # Ray annotates the first version of Train, and runs the second.
        on_worker,  # type: ignore[arg-type]
        scaling_config=ScalingConfig(num_workers=placement.workers, use_gpu=placement.use_gpu),
        # The run folder is the only record. A fresh name keeps Ray from resuming on its own.
        run_config=RunConfig(name=uuid.uuid4().hex, storage_path=str(Path(gettempdir(), "recsys"))),
    )
    try:
        return trainer.fit().return_value
    except WorkerGroupError as error:
        for failure in error.worker_failures.values():
            if isinstance(failure, InputError):
                raise failure from None
        raise
