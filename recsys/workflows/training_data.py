"""Find or prepare the dataset that `--data` names: a dataset, a log, or a paper's data."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from recsys.core.errors import InputError
from recsys.core.warning_list import warn
from recsys.data import cache
from recsys.data.catalogue.table import Columns
from recsys.data.dataset import MANIFEST, Dataset
from recsys.data.manifest import SPLITS
from recsys.data.options import ALREADY_LEARNED, PrepareOptions
from recsys.data.summary import describe
from recsys.data.warm_start.learned_rows import LearnedRows
from recsys.storage import files
from recsys.storage.files import StoragePath
from recsys.storage.remote import has_key
from recsys.tasks import find_task, prepare_options, task_of
from recsys.workflows.dataset_source import DatasetSource, cache_key, paper_data_name

_log = logging.getLogger(__name__)


def open_dataset(data: Any, options: Mapping[str, Any] | None) -> Dataset | None:
    """The dataset at `data`, if that is one and not a log."""
    if not isinstance(data, str | os.PathLike) or has_key(os.fspath(data)):
        return None
    if not ((path := files.storage_path(data)) / MANIFEST).exists():
        return None
    given = PrepareOptions.given(options)
    if set(prepare_options({"keep": given.get("keep")}).keep) <= {ALREADY_LEARNED}:
        given.pop("keep", None)
    dataset = Dataset.open(path)
    for key in sorted(given):
        if key != "task" or given[key] != dataset.manifest.task:
            raise InputError(f"--{key.replace('_', '-')} is for a log, and {path} is a dataset.")
    return dataset


def find_dataset(
    data: Any,
    options: Mapping[str, Any] | None,
    tasks: Sequence[str],
    *,
    test: Any = None,
    catalogue: Any = None,
    like: Columns | None = None,
    base_catalogue: StoragePath | None = None,
    learned: LearnedRows | None = None,
    hold: cache.Hold | None = None,
) -> Dataset:
    """Open a dataset, or get one for one of `tasks` from the cache, which prepares it once.

    Rows that are `learned` are left out. The cache keeps it at least while the `hold` lasts.
    A warm start's `catalogue` is read `like` its parent's. `base_catalogue` is a stored one that
    `catalogue` updates. A dataset that an earlier command prepared repeats its warnings.
    """
    dataset = open_dataset(data, options)
    keep = prepare_options({"keep": (options or {}).get("keep")}).keep
    if learned and (learned.until is None or ALREADY_LEARNED in keep):
        learned = None
    if dataset is None:
        log = _synthetic_log(options, tasks) if data is None else data
        source = DatasetSource.of(log, test, options or {}, tasks, catalogue)
        source = replace(source, learned=learned, like=like, base_catalogue=base_catalogue)
        name = "synthetic-shop" if data is None else paper_data_name(data) or "log"
        dataset = _cached(f"{name}-{source.key()}", source.prepare, hold)
    else:
        for option, value in {"--test": test, "--catalogue": catalogue}.items():
            if value is not None:
                raise InputError(f"{option} is for a log, and {dataset.path} is a dataset.")
        dataset = _without_learned_rows(dataset, learned, hold)
    for text in dataset.manifest.warnings:
        warn(text)
    return dataset


def _without_learned_rows(
    dataset: Dataset, learned: LearnedRows | None, hold: cache.Hold | None
) -> Dataset:
    """Return the dataset, or a copy in the cache that lacks the rows which a parent has learned."""
    if learned is None and not dataset.has("train"):
        raise InputError(f"{dataset.path} has nothing to train on: a warm start found nothing new.")
    if learned is None or not _has_learned_rows(dataset, learned):
        cache.keep_if_cached(dataset, hold)
        return dataset

    from recsys.ingest.preparation.prepare import prepare_rest

    key = cache_key(dataset.manifest.model_dump(), learned.digest())
    task = task_of(dataset)
    kept = task.options_type.for_rewritten_log(dataset.manifest.options)
    rest = partial(prepare_rest, dataset, options=kept, stages=task.stages(), learned=learned)
    return _cached(f"rest-{key}", rest, hold)


def _has_learned_rows(dataset: Dataset, learned: LearnedRows) -> bool:
    """Whether a warm start has rows to leave out of a dataset, and can tell which."""
    manifest = dataset.manifest
    if ALREADY_LEARNED in manifest.options.get("keep", ()) or not dataset.has("train"):
        return False
    starts = [split.times[0] for split in manifest.splits.values() if split.times]
    is_older = any(map(learned.reaches, starts))
    if dataset.stores_times():
        return is_older or any(task_of(dataset).overlap(dataset, s, learned) for s in SPLITS)
    if is_older:
        warn(
            "%s starts before the parent's last click, and its format has no times to "
            "tell what is new. All of it is learned. Prepare it again, or give its log.",
            dataset.path,
        )
    return False


def _cached(
    name: str, prepare: Callable[[StoragePath], Dataset], hold: cache.Hold | None
) -> Dataset:
    """Get the cache's dataset of that name, and log its summary."""
    dataset = cache.open_or_prepare(name, prepare, hold)
    facts = task_of(dataset).summary(dataset)
    examples = (f"{split['examples']:,} {name}" for name, split in facts["splits"].items())
    _log.info("%s\nExamples: %s.", "\n".join(describe(facts)), ", ".join(examples))
    return dataset


def _synthetic_log(options: Mapping[str, Any] | None, tasks: Sequence[str]) -> pa.Table:
    _log.info("No data given: using the built-in synthetic shop.")
    given = PrepareOptions.given(options)
    return find_task(prepare_options({"task": given.get("task", tasks[0])}).task).synthetic_log()
