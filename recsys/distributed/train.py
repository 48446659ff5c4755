"""Run work on a Ray Train worker group, inside its `torch.distributed` process group."""

import threading
import uuid
from concurrent.futures import Future, wait
from contextlib import closing
from tempfile import TemporaryDirectory
from textwrap import shorten
from typing import Any

from ray.train import (
    ControllerError,
    FailureConfig,
    RunConfig,
    ScalingConfig,
    UserCallback,
    WorkerGroupError,
)
from ray.train.torch import TorchTrainer, get_device

from recsys.core.errors import InputError, StoreError
from recsys.core.loop_observer import LoopObserver, Observers
from recsys.distributed.cluster import Placement, resources, wait_note
from recsys.distributed.drain import DrainNotice
from recsys.distributed.driver_disk import RemoteFolders
from recsys.distributed.preflight import CheckedTorchConfig
from recsys.distributed.relay import INTERVAL_SECONDS, Relay
from recsys.parallel.group import Group, Work

MAX_FAILURES = 10
"""Restarts after a lost worker. Ray doesn't count those of a node that gave notice."""

_SECONDS_TO_END = 30


def launch(
    work: Work, observer: LoopObserver, placement: Placement, **folders: Any
) -> dict[str, Any]:
    """Run `work` on the workers, over NCCL or gloo. Returns the leader's result."""
    waits = wait_note(placement.resource, placement.least)
    observer.on_note(f"Starting {placement} Ray worker(s).{waits}")

    with closing(Relay()) as relay, TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        outcome: Future[dict[str, Any]] = Future()
        # In the main thread `fit` would take over Ctrl-C, and end the workers mid-step.
        arguments = (outcome, work, RemoteFolders.of(folders), relay, placement, scratch)
        threading.Thread(target=_fit, args=arguments, daemon=True).start()
        try:
            while not wait([outcome], timeout=INTERVAL_SECONDS).done:
                relay.deliver(observer)
                if seconds := relay.overdue():
                    observer.on_note(_still_waiting(seconds, placement))
            relay.deliver(observer)
        except (Exception, SystemExit):
            relay.close()
            # Ray aborts the process if it exits during `fit`.
            wait([outcome], timeout=_SECONDS_TO_END)
            raise
        finally:
            observer.on_end()
    return outcome.result()


def _still_waiting(seconds: int, placement: Placement) -> str:
    kind = placement.resource
    return (
        f"The workers haven't started yet, after {seconds} s. They need {placement.least} of the "
        f"cluster's {resources().present.get(kind, 0):g} {kind}s."
    )


def _on_worker(work: Work, folders: RemoteFolders, relay: Relay) -> dict[str, Any] | None:
    group = Group.join(get_device())
    observer = relay if group.is_leader else LoopObserver()
    if group.is_leader and relay.count_start():
        observer.on_restart()
    try:
        return work(group, Observers(observer, DrainNotice(observer)), **folders.for_this_node())
    except KeyboardInterrupt:
        return None
    except Exception as error:
        is_final = isinstance(error, InputError | OSError | MemoryError)
        if is_final and not isinstance(error, StoreError | ConnectionError):
            relay.give_up(error)
        else:
            relay.on_note(f"Worker {group.rank} reports: {shorten(repr(error), 300)}")
        raise  # so that Ray ends the peers, who may be waiting in a collective


class _StopOnFinalError(UserCallback):
    """Prevents a useless restart: Ray ends the run if a callback raises."""

    def __init__(self, relay: Relay) -> None:
        self._relay = relay

    def after_exception(self, run_context: Any, worker_exceptions: dict[int, Exception]) -> None:
        if not self._relay.is_awaited():
            raise ChildProcessError("The run has been given up.")
        self._relay.report_lost_worker(
            "A worker was lost or has failed. Ray restarts all of them from the last checkpoint, "
            f"unless it has done so {MAX_FAILURES} times."
        )


def _fit(
    outcome: Future[Any],
    work: Work,
    folders: RemoteFolders,
    relay: Relay,
    placement: Placement,
    scratch: str,
) -> None:
    least, most, resource = placement
    try:
        trainer: Any = TorchTrainer(  # Ray's annotations are for Train V1, but V2 runs.
            lambda: _on_worker(work, folders, relay),  # type: ignore[arg-type]
            torch_config=CheckedTorchConfig(),
            scaling_config=ScalingConfig(
                num_workers=least if least == most else (least, most),  # type: ignore[arg-type]
                use_gpu=resource == "GPU",
            ),
            # The run folder is the only record, so Ray's own is thrown away.
            run_config=RunConfig(
                name=uuid.uuid4().hex,
                storage_path=scratch,
                failure_config=FailureConfig(max_failures=MAX_FAILURES),
                callbacks=[_StopOnFinalError(relay)],  # type: ignore[list-item]
            ),
        )
        result = trainer.fit().return_value
    except WorkerGroupError as error:
        failed = f"The workers failed {MAX_FAILURES + 1} times. {error}"
        outcome.set_exception(ChildProcessError(failed))
    except ControllerError as error:
        outcome.set_exception(_cause_of(error))
    except Exception as error:
        outcome.set_exception(error)
    else:
        if result is None:
            outcome.set_exception(KeyboardInterrupt())
        else:
            outcome.set_result(result)


def _cause_of(error: ControllerError) -> Exception:
    """Why Ray Train gave the run up, without the traceback of its controller."""
    if isinstance(cause := error.controller_failure, InputError):
        return cause
    last_line = str(cause).strip().rpartition("\n")[2]
    return ChildProcessError(f"Ray couldn't run the workers. {last_line}")
