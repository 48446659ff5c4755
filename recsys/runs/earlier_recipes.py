"""Resume a folder that an earlier release began, with the default settings of that release."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from recsys.runs.documents import RunConfig
from recsys.runs.layout import CONFIG, FORMAT_VERSION
from recsys.runs.migrations import migrate_config, original_recipe
from recsys.runs.resume import differences
from recsys.runs.run import Run
from recsys.settings.model_inputs import inputs_of
from recsys.settings.resolve import resolve
from recsys.settings.run_settings import Settings
from recsys.storage.documents import read_document
from recsys.storage.files import StoragePath

Values = Mapping[str, Any]


def without_new_parts(task: str, model: str, given: Values) -> dict[str, Any]:
    """Return `given`, with the `NEW_IN_RECIPES` settings turned off unless it sets them."""
    return original_recipe(task, model) | dict(given)


def predates(task: str, model: str, stored: Values) -> bool:
    """Whether stored settings lack one of the model's `NEW_IN_RECIPES` settings."""
    return not original_recipe(task, model).keys() <= stored.keys()


def has_earlier_run(folders: Iterable[StoragePath]) -> bool:
    configs = (
        read_document(folder / CONFIG, RunConfig, FORMAT_VERSION, migrate_config)
        for folder in folders
        if (folder / CONFIG).is_file()
    )
    return any(predates(each.task, each.model, each.settings) for each in configs)


def run_as_begun(run_of: Callable[[Settings], Run], settings: Settings, given: Values) -> Run:
    """Return the run for `settings`, or the one that this command began under older defaults."""
    earlier = without_new_parts(settings.task, settings.name, given)
    run = _begun_in_small_batches(run_of, settings.updated(earlier), earlier)
    return run if has_earlier_run([run.path]) else _begun_in_small_batches(run_of, settings, given)


def _begun_in_small_batches(
    run_of: Callable[[Settings], Run], settings: Settings, given: Values
) -> Run:
    """Return the run for `settings`, or the one begun before batch sizes scaled with the log."""
    run = run_of(settings)
    if "model.group_size" in given or not settings.values().get("model.group_size"):
        return run
    options: dict[str, Any] = {"is_warm": bool(run.parent), "implied": inputs_of(settings)}
    small = run_of(
        resolve(settings.task, settings.name, None, given, has_validation=True, **options)
    )
    is_begun = (small.path / CONFIG).is_file() and not differences(small, Run.open(small.path))
    return small if is_begun else run
