"""The dataset and the settings that a function's arguments name."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from recsys.core.warning_list import warn
from recsys.models import registry
from recsys.storage import files
from recsys.storage.files import PathLike

if TYPE_CHECKING:
    from recsys.data.cache import Hold
    from recsys.data.dataset import Dataset
    from recsys.data.warm_start.learned_rows import LearnedRows
    from recsys.settings.run_settings import Settings


def resolve_all(
    model: str,
    data: Any,
    log_options: Mapping[str, Any] | None,
    preset: str | None,
    *sources: PathLike | Mapping[str, Any] | None,
    hold: "Hold",
    test: Any = None,
    learned: "LearnedRows | None" = None,
) -> "tuple[Dataset, Settings]":
    """`learned` is given for a warm start."""
    tasks, given, is_warm = registry.tasks_of(model), given_values(*sources), learned is not None

    from recsys.workflows.training_data import find_dataset

    dataset = find_dataset(data, log_options, tasks, test=test, learned=learned, hold=hold)
    for text in dataset.manifest.warnings:  # It may have been prepared by an earlier command.
        warn(text)
    return dataset, settings_for(model, dataset, preset, given, is_warm=is_warm, explain=True)


def settings_for(
    model: str,
    dataset: "Dataset",
    preset: str | None,
    given: Mapping[str, Any],
    **options: bool,
) -> "Settings":
    from recsys.settings.resolve import resolve

    task, validates = dataset.manifest.task, dataset.has("valid")
    examples = dataset.manifest.splits["train"].examples
    return resolve(
        task, model, preset, given, has_validation=validates, examples=examples, **options
    )


def given_values(*sources: PathLike | Mapping[str, Any] | None) -> dict[str, Any]:
    """The values of files and mappings by their dotted keys, each laid over those before."""
    from recsys.settings.file import flatten, read_settings

    given: dict[str, Any] = {}
    for each in sources:
        if each is not None:
            given |= (
                flatten(each) if isinstance(each, Mapping) else read_settings(files.place(each))
            )
    return given
