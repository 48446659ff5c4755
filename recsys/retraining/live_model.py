"""Find the live model in a folder of exports, and the options and settings to retrain it with."""

from collections.abc import Mapping
from typing import Any

from recsys.core.errors import InputError
from recsys.core.warning_list import warn
from recsys.data.options import ALREADY_LEARNED, PrepareOptions
from recsys.recommender.recommender import Recommender
from recsys.recommender.samples import check_samples
from recsys.runs.dataset_lookup import dataset_of
from recsys.runs.run import Run
from recsys.settings.resolve import warm_schedule
from recsys.storage.files import StoragePath
from recsys.tasks import prepare_options

BY_HAND = "train with `recsys train`, and `recsys export` the run into the folder of exports"

# Options that retraining inherits besides `DataFacts.log_options`. The time window and the split
# sizes aren't inherited: they were chosen for the first log.
_OF_COLUMNS = ("session_col", "user_col", "item_col", "time_col", "rating_col", "event_col")
_OF_FILTERS = ("min_item_count", "top_items", "k_core", "min_session_length", "max_session_length")


def find_live(exports: list[StoragePath]) -> Run:
    """Return the first export that loads and reproduces its samples, as a server would."""
    for path in exports:
        try:
            check_samples(Recommender(live := Run.open(path)), path)
        except InputError as error:
            warn("%s is skipped. %s", path, error)
            continue
        if live.data.last_time is None:
            raise InputError(
                f"{path} was trained on a log without times, so new rows can't be told from "
                f"learned ones. To replace it, {BY_HAND}."
            )
        return live
    raise InputError(f"No export in {exports[0].parent} is sound. To start again, {BY_HAND}.")


def log_options_of(live: Run, given: Mapping[str, Any] | None) -> dict[str, Any]:
    """The options that the live model's log was read and filtered with, overridden by `given`."""
    given, task = PrepareOptions.given(given), live.settings.task
    if given.get("task", task) != task:
        raise InputError(f"The live model's task is {task}. To change that, {BY_HAND}.")
    if ALREADY_LEARNED in prepare_options({"keep": given.get("keep")}).keep:
        raise InputError(
            f"--keep {ALREADY_LEARNED} would compare the models on rows that they have learned. "
            f"To learn all of a log again, {BY_HAND}."
        )
    stored, fields = _prepare_options_of(live), PrepareOptions.model_fields
    keys = (key for key in (*_OF_COLUMNS, *_OF_FILTERS) if key in stored)
    chosen = {key: stored[key] for key in keys if stored[key] != fields[key].default}
    return chosen | live.data.log_options | {"task": task} | given


def _prepare_options_of(live: Run) -> Mapping[str, Any]:
    """An export of format 1 doesn't store them, but its dataset does."""
    try:
        return live.data.prepare_options or dataset_of(live).manifest.options
    except InputError:
        warn(
            "%s doesn't say how its log was filtered, and its dataset is gone. If it had options "
            "like --top-items or --k-core, give them again.",
            live.path,
        )
        return {}


def settings_of(live: Run) -> dict[str, Any]:
    """The live model's settings. If it had no parent, its schedule becomes a warm start's."""
    settings, values = live.settings, live.settings.values()
    if not settings.model_type.has_loss():
        return {key: value for key, value in values.items() if not key.startswith("train.")}
    # An input that is off only because the data lacked it follows the new data.
    if live.stored.feature_columns is None:
        values.pop("model.features", None)
    if len(live.data.actions) < 2:
        values.pop("model.actions", None)
    if live.result()["parent"] is None:
        values |= warm_schedule(settings)
    return values | {"train.max_steps": None, "train.catch_up": True}
