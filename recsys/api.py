"""The public functions. Each returns what its command prints with `--json`.

They import what they need when called, so that `import recsys` and `recsys --help` load neither
torch nor DuckDB, and a run in one process never loads Ray.
"""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from recsys import files
from recsys.errors import InputError, unknown
from recsys.files import PathLike
from recsys.launcher import launcher
from recsys.models import registry
from recsys.observer import Observer
from recsys.workers import Workers

if TYPE_CHECKING:
    from recsys.data.dataset import Dataset
    from recsys.recommender import Recommender
    from recsys.training.settings import Settings

_log = logging.getLogger(__name__)


def prepare(log: Any, out: PathLike, *, test: Any = None, **options: Any) -> dict[str, Any]:
    """Turn a click log into a dataset folder.

    Args:
        log: A file, folder, glob or address, or a list of them; the name of a paper's data; or an
            Arrow table, or a pandas or Polars frame.
        out: The dataset's folder. An earlier dataset there is replaced.
        test: A second log, to be the test split as it is.
        options: Those of `recsys prepare --help`, such as `item_col="sku"` or `gap="30m"`.
    """
    from recsys.data.sources import Recipe
    from recsys.data.summary import summary

    folder = files.place(out)
    return summary(Recipe.of(log, test, options).prepare(folder))


def train(
    model: str,
    data: Any = None,
    *,
    log_options: Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    workers: Workers = None,
    device: str = "auto",
    init_from: PathLike | None = None,
    observers: Sequence[Observer] = (),
    metrics_port: int | None = None,
    metrics_host: str = "127.0.0.1",
    progress: bool = True,
) -> dict[str, Any]:
    """Train a model and score it. The same call again resumes, or returns the finished result.

    Args:
        model: A name from `recsys models`.
        data: A dataset, or any log that `prepare` takes. By default, a synthetic shop.
        log_options: The options of `prepare`, for a log.
        out: The run's folder. By default it is named after the settings and the data.
        preset: A named set of settings, such as "paper".
        config: A YAML or JSON file of settings, laid over the preset.
        settings: Settings such as `{"model.dim": 64}`, laid over the file.
        workers: Train on this many Ray workers, on as many as there are within a range like "2:8",
            or with "auto" on one for each of the cluster's GPUs. By default, in this process.
        device: "auto", "cpu" or "cuda".
        init_from: A finished run of the same model, or an export, to start from.
        observers: Trackers to attach, beside those that `train.observers` names.
        metrics_port: Serve Prometheus metrics on this port, those of all workers included.
        metrics_host: The address that they are served on.
        progress: Show progress on stderr.
    """
    sources, is_warm = (config, settings), init_from is not None
    dataset, resolved = _resolve(model, data, log_options, preset, *sources, is_warm=is_warm)

    from recsys.monitoring.exporter import Exporter
    from recsys.training import warm_start
    from recsys.training.job import claim_run, train_run
    from recsys.training.run import Run, default_path
    from recsys.training.trackers import Trackers

    earlier = None if init_from is None else Run.open(files.place(init_from))
    parent = warm_start.describe_parent(earlier, resolved, dataset) if earlier else None
    path = default_path(resolved, dataset, parent) if out is None else files.place(out)
    run = Run.of(path, resolved, dataset, parent)
    if result := run.finished_result():
        _log.info("This run has already finished.")
        return result
    with (
        (exporter := Exporter(model, path)).serving(metrics_host, metrics_port),
        exporter.watching() as vitals,
        Trackers(run, observers) as trackers,
        launcher(workers, device, resolved, [trackers, vitals], progress, path) as launch,
        files.writing_to(path),
    ):
        if result := run.finished_result():  # Another process may have written it meanwhile.
            return result
        token = claim_run(run, dataset)
        _log.info("Run folder: %s", path)
        if earlier:
            warm_start.seed(run, earlier, dataset, token)
        return trackers.finish(launch(partial(train_run, token=token), run=run, dataset=dataset))


def tune(
    model: str,
    data: Any = None,
    *,
    log_options: Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    space: PathLike | Mapping[str, Any] | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    search: str = "optuna",
    scheduler: str = "asha",
    trials: int | None = None,
    time: str | None = None,
    seeds: int = 1,
    workers: int | None = None,
    device: str = "auto",
    per_gpu: int = 4,
    concurrency: int | None = None,
    metrics_port: int | None = None,
    metrics_host: str = "127.0.0.1",
    progress: bool = True,
) -> dict[str, Any]:
    """Search for settings on Ray, and test the best. The same call again resumes.

    Arguments that `train` has too mean the same. The first trial has the settings of `train`.

    Args:
        out: The search's folder. By default it is named after the space, settings and data.
        space: A YAML file or a mapping, like `{"model.dim": [64, 128]}`. By default, the model's.
        search: "optuna", "grid" or "random".
        scheduler: "asha" stops trials that fall behind, and "none" doesn't.
        trials: How many. By default 20, or without limit for a grid or with a `time`.
        time: A duration like "2h", after which trials are cut short.
        seeds: Train the winner with this many seeds in all, for a mean and a spread.
        workers: The Ray workers of each trial. By default a trial is one process.
        per_gpu: How many trials of one process share a GPU.
        concurrency: How many trials run at a time. By default, as many as the cluster holds.
    """
    from recsys.monitoring.exporter import Exporter
    from recsys.search.folder import Search
    from recsys.search.monitored import monitored
    from recsys.search.options import SearchOptions
    from recsys.search.space import split_space, usual_space
    from recsys.search.tune import make_plan, run_search

    choices = {"search": search, "scheduler": scheduler, "trials": trials, "time": time}
    choices |= {"seeds": seeds, "workers": workers, "device": device, "per_gpu": per_gpu}
    options = SearchOptions.of(choices | {"concurrency": concurrency})
    varied, fixed = split_space(_given(space))
    given = _given(config, fixed, settings)
    dataset, first = _resolve(model, data, log_options, preset, given)

    def resolve(values: Mapping[str, Any]) -> "Settings":
        return _settings(model, dataset, preset, {**given, **values})

    varied = usual_space(first, preset, given) if space is None else varied
    plan = make_plan(dataset, resolve, varied, options)
    if both := [key for key in varied if key in given]:
        _log.info("The space varies %s, so the given value is only trial 0's.", ", ".join(both))
    path = plan.default_path() if out is None else files.place(out)
    Search.at(path, plan)  # Refuses before the folder is touched.

    from recsys.distributed.cluster import check_lasting
    from recsys.distributed.tune import Tuning

    check_lasting(path)
    with (
        (exporter := Exporter(model, path)).serving(metrics_host, metrics_port),
        files.writing_to(path),
        Tuning(found := Search.at(path, plan), dataset, options) as tuning,
    ):
        runner = monitored(tuning, exporter)
        return run_search(found, dataset, resolve, runner, options, progress=progress)


def evaluate(
    run: PathLike,
    data: Any = None,
    *,
    log_options: Mapping[str, Any] | None = None,
    split: str = "test",
    workers: Workers = None,
    device: str = "auto",
    progress: bool = True,
) -> dict[str, Any]:
    """Score a run's model on a whole split.

    Args:
        run: The run's folder.
        data: A dataset, which may have other items, or a log, all of which is then the test split.
            By default, the dataset that the run trained on.
        log_options: How to read a log, where that differs from the run's own.
        split: "valid" or "test".
        workers: Score on Ray workers, as in `train`.
        device: "auto", "cpu" or "cuda".
        progress: Show progress on stderr.
    """
    from recsys.data.dataset import HELD_OUT
    from recsys.training.job import evaluate_run
    from recsys.training.later_data import dataset_to_score
    from recsys.training.run import Run

    if split not in HELD_OUT:
        raise unknown("split", split, HELD_OUT)
    opened = Run.open(files.place(run))
    with (
        launcher(workers, device, opened.settings, [], progress) as launch,
        dataset_to_score(opened, data, log_options, split) as dataset,
    ):
        return launch(partial(evaluate_run, split=split), run=opened, dataset=dataset)


def load(run: PathLike) -> "Recommender":
    """Load a run's best model, or an export. It needs neither the dataset nor Ray."""
    from recsys.recommender import Recommender
    from recsys.training.run import Run

    return Recommender(Run.open(files.place(run)))


def export(run: PathLike, out: PathLike) -> dict[str, Any]:
    """Write what serving needs: the model, its vectors, and sample requests. `load` opens it.

    Args:
        run: A finished run's folder.
        out: A new folder.
    """
    from recsys.recommender.export import write_export
    from recsys.training.run import Run

    return write_export(Run.open(files.place(run)), files.place(out))


def bench(
    model: str,
    data: PathLike | None,
    *,
    log_options: Mapping[str, Any],
    preset: str | None,
    config: PathLike | None,
    settings: Mapping[str, Any],
    workers: Workers,
    device: str,
    reference: bool,
    seconds: float,
    profile: bool,
) -> dict[str, Any]:
    """`recsys bench`. It is not part of the Python API."""
    dataset, resolved = _resolve(model, data, log_options, preset, config, settings)

    from recsys.training.bench import measure, measure_reference

    if not resolved.model_type.has_loss():
        raise InputError(f"{model} has no training step to time.")
    if reference and not resolved.model_type.reference:
        raise InputError(f"{model} has no reference form. Leave out --reference.")
    with launcher(workers, device, resolved, [], True) as launch:
        work = partial(measure, settings=resolved, seconds=seconds, profiled=profile)
        figures = launch(work, dataset=dataset)
    if reference:
        _log.info("Timing the reference.")
        figures |= measure_reference(dataset, resolved, device, seconds)
    return figures


def _resolve(
    model: str,
    data: Any,
    log_options: Mapping[str, Any] | None,
    preset: str | None,
    *sources: PathLike | Mapping[str, Any] | None,
    is_warm: bool = False,
) -> "tuple[Dataset, Settings]":
    tasks, given = registry.tasks_of(model), _given(*sources)

    from recsys.data.sources import find_dataset

    dataset = find_dataset(data, log_options, tasks)
    return dataset, _settings(model, dataset, preset, given, is_warm)


def _settings(
    model: str,
    dataset: "Dataset",
    preset: str | None,
    given: Mapping[str, Any],
    is_warm: bool = False,
) -> "Settings":
    from recsys.training.settings import resolve

    task, validates = dataset.manifest.task, dataset.has("valid")
    return resolve(task, model, preset, given, has_validation=validates, is_warm=is_warm)


def _given(*sources: PathLike | Mapping[str, Any] | None) -> dict[str, Any]:
    """The values of files and mappings by their dotted keys, each laid over those before."""
    from recsys.training.settings import flatten, read_settings

    given: dict[str, Any] = {}
    for each in sources:
        if each is not None:
            given |= (
                flatten(each) if isinstance(each, Mapping) else read_settings(files.place(each))
            )
    return given
