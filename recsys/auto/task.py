"""Decide the task of `train auto`."""

from collections.abc import Mapping
from typing import Any

from recsys.auto.folder import read_record
from recsys.data.options import PrepareOptions
from recsys.storage.files import StoragePath
from recsys.tasks.choice import SYNTHETIC, Choice, task_for_log, task_for_options
from recsys.workflows.dataset_source import DatasetSource
from recsys.workflows.training_data import open_dataset


def choose_task(data: Any, options: Mapping[str, Any] | None, out: StoragePath | None) -> Choice:
    """Take the task of a dataset, of the options or of a run in `out`. Else look at the log."""
    if dataset := open_dataset(data, options):
        return Choice(dataset.manifest.task, "The dataset was prepared for it.")
    if choice := task_for_options(given := PrepareOptions.given(options)):
        return choice
    if data is None:
        return SYNTHETIC
    if out is not None and (record := read_record(out)):
        return Choice(record.task, record.task_reason)
    recipe = DatasetSource.of(data, None, given)
    return task_for_log(recipe.log, given | {"format": recipe.options.format})
