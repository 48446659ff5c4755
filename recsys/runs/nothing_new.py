"""A warm start with no new rows to learn from. The run becomes a copy of its parent."""

from dataclasses import replace
from typing import Any

import torch

from recsys.core.warning_list import warn, warnings_so_far
from recsys.data.dataset import Dataset
from recsys.data.options import ALREADY_LEARNED
from recsys.data.times import format_time
from recsys.data.warm_start.learned_rows import LearnedRows
from recsys.parallel.group import Group
from recsys.runs.checkpoints import Progress, Saver
from recsys.runs.layout import RANKS
from recsys.runs.model_loading import load_model
from recsys.runs.run import Run
from recsys.runs.warm_start import warn_of_overlap
from recsys.runs.weight_files import WEIGHTS, DamagedError, Weights, write_weights
from recsys.runs.writer import Writer, claim
from recsys.settings.run_settings import Settings
from recsys.storage import files
from recsys.storage.parquet import parquet_parts
from recsys.tasks.bound import BoundTask


def settings_of(parent: Run, given: Settings) -> Settings:
    """Return `given` with the parent's `model.` settings, under which its weights were trained."""
    return replace(given, model=parent.settings.model)


def announce(parent: Run, learned: LearnedRows, dataset: Dataset) -> None:
    assert learned.until is not None
    warn(
        "nothing new to learn after the last click of %s, at %s. This run is an unchanged "
        "copy of that model. To learn from older rows too, give --keep %s.",
        *(parent.path, format_time(learned.until), ALREADY_LEARNED),
    )
    warn_of_overlap(learned, dataset)


def copy_parent(run: Run, parent: Run, own: Dataset) -> dict[str, Any]:
    """Write a finished run with the parent's weights and optimiser state, and any new low ratings.

    A separate test log is scored, in this process.
    """
    run = replace(run, data=run.data.model_copy(update={"median_gap": parent.data.median_gap}))
    dataset, (model, _) = run.with_parent(own, parent.stored), load_model(parent)
    with Writer.of(run.path, claim(run.path)) as writer:
        run.begin(dataset)
        parent.stored.copy_to(run.inherited.folder)
        if optimizer := _optimizer(parent):
            run.checkpoints.save(Saver(writer), Progress(), model.state_dict, lambda: optimizer, 1)
        with writer.replacing(run.path / WEIGHTS) as partial:
            write_weights(model.state_dict(), partial)
            weights_hash = files.digest(partial)
    result: dict[str, Any] = {"model": run.settings.name, "steps": 0, "best_step": 0}
    result |= {"seconds": 0.0, "valid": None, "test": None, "test_counts": None, "baselines": {}}
    if dataset.has("test"):
        task = BoundTask(dataset, run.settings, Group(torch.device("cpu")))
        with parquet_parts(run.path / RANKS) as write:
            ranking = task.rank(model, "test", write=write)
        result |= {"test": task.metrics(ranking), "test_counts": ranking.counts()}
    result["knows_request_time"] = run.data.knows_request_time
    result["parent"] = run.parent and run.parent.model_dump(include={"path", "items", "users"})
    return run.finish(result | {"weights_hash": weights_hash, "warnings": warnings_so_far()})


def _optimizer(parent: Run) -> Weights | None:
    """Return the parent's optimiser state, or None for an export, which has none."""
    try:
        return parent.checkpoints.optimizer(parent.selected_step())
    except DamagedError:
        return None
