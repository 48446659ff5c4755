"""Resolve an API function's arguments into a dataset and settings."""

from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from recsys.core.warning_list import warn
from recsys.models import registry
from recsys.storage import files
from recsys.storage.files import PathLike

if TYPE_CHECKING:
    from recsys.data.cache import Hold
    from recsys.data.dataset import Dataset
    from recsys.data.warm_start.learned_rows import LearnedRows
    from recsys.runs.run import Run
    from recsys.settings.run_settings import Settings


def resolve_all(
    model: str,
    data: Any,
    log_options: Mapping[str, Any] | None,
    preset: str | None,
    *sources: PathLike | Mapping[str, Any] | None,
    hold: "Hold",
    test: Any = None,
    catalogue: Any = None,
    learned: "LearnedRows | None" = None,
    parent: "Run | None" = None,
) -> "tuple[Dataset, Settings]":
    """Find or prepare the dataset, and resolve the settings.

    For a warm start, `parent` supplies the default task, and `learned` the rows it trained on.
    """
    tasks, given, is_warm = registry.tasks_of(model), given_values(*sources), learned is not None
    if parent and parent.settings.task in tasks:
        tasks = [parent.settings.task]
    like = parent.stored.feature_columns if parent and catalogue is not None else None

    from recsys.runs.warm_start import kept_inputs
    from recsys.tasks import task_of
    from recsys.workflows.training_data import find_dataset

    dataset = find_dataset(
        data,
        log_options,
        tasks,
        test=test,
        catalogue=catalogue,
        like=like,
        learned=learned,
        hold=hold,
    )
    task = task_of(dataset)
    if not is_warm and (advice := task.advice(dataset)):
        warn("%s", advice)
    inherited = parent.settings if parent else None
    pairs = len(learned.pairs or ()) if learned else 0
    resolve = partial(task.settings_for, dataset, model, preset, parent=inherited, learned=pairs)
    if parent:
        given = kept_inputs(parent, resolve(given, is_warm=True)) | given
    return dataset, resolve(given, is_warm=is_warm, explain=True)


def given_values(*sources: PathLike | Mapping[str, Any] | None) -> dict[str, Any]:
    """Merge the settings of files and mappings by their dotted keys. Later ones override."""
    from recsys.settings.file import flatten, read_settings

    given: dict[str, Any] = {}
    for each in sources:
        if each is not None:
            given |= (
                flatten(each)
                if isinstance(each, Mapping)
                else read_settings(files.storage_path(each))
            )
    return given
