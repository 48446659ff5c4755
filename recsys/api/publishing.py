"""`retrain`, which brings a folder of exports up to date with a new log."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from recsys.api.inputs import given_values
from recsys.api.training import train
from recsys.core.arguments import argument
from recsys.core.errors import InputError
from recsys.core.warning_list import lists_warnings
from recsys.core.workers import Workers
from recsys.storage import files
from recsys.storage.files import PathLike


@lists_warnings
def retrain(
    exports: PathLike,
    data: Any,
    *,
    catalogue: Any = None,
    log_options: Mapping[str, Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    keep_exports: int = 7,
    force: bool = False,
    workers: Workers = None,
    device: str = "auto",
    progress: bool = True,
) -> dict[str, Any]:
    """Fine-tune the live model on a log's new rows, and export the result unless it is worse.

    A refusal raises nothing. The result's `outcome` is "published", "nothing_new", "undecided",
    "worse" or "suspect", and its `reason` says why.

    Args:
        exports: A folder with an export in each subfolder. The newest sound one is the live model.
        data: A log with times, which may also have what the live model has learned.
        catalogue: Today's catalogue. It updates the live model's.
        log_options: Options of `prepare`, where they differ from those of the live model's log.
        settings: Settings that differ from the live model's.
        keep_exports: Older exports than this many are deleted, if this function wrote them.
        force: Publish even if the data is suspect or the new model is worse.
        workers: Train on Ray workers, as in `train`.
        device: "auto", "cpu" or "cuda".
        progress: Show progress on stderr.
    """
    if not isinstance(keep_exports, int) or keep_exports < 2:
        raise InputError(
            f"{argument('keep_exports')} must be 2 or more: a server may still read the last one."
        )

    from recsys.core.devices import check_device
    from recsys.retraining.job import Job
    from recsys.workflows.training_data import open_dataset

    check_device(device)
    if data is None or open_dataset(data, None):
        raise InputError(f"{argument('data')} must be a log. A prepared dataset won't do.")
    return Job(
        files.storage_path(exports),
        log=data,
        catalogue=catalogue,
        log_options=log_options,
        settings=given_values(settings),
        keep_exports=keep_exports,
        force=force,
        device=device if workers is None else "cpu",  # Only the workers may have a GPU.
        train=partial(train, workers=workers, device=device, progress=progress),
    ).run()
