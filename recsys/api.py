"""The public functions. Each returns what its command prints with `--json`.

They import what they need when called, so that `import recsys` and `recsys --help` load neither
torch nor DuckDB, and a run in one process never loads Ray.
"""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from recsys import files
from recsys.errors import InputError, unknown
from recsys.files import PathLike, Place
from recsys.models import registry
from recsys.workers import Workers, parse_workers

if TYPE_CHECKING:
    from recsys.data.dataset import Dataset
    from recsys.recommender import Recommender
    from recsys.training.observers import Observer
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
        progress: Show progress on stderr.
    """
    dataset, resolved = _resolve(model, data, log_options, preset, config, settings)

    from recsys.training.job import claim_run, train_run
    from recsys.training.run import Run, default_path

    path = default_path(resolved, dataset) if out is None else files.place(out)
    run = Run.of(path, resolved, dataset)
    if result := run.finished_result():
        _log.info("This run has already finished.")
        return result
    observer = _observer(resolved, progress=progress)
    with _launcher(workers, device, observer, lasting=path) as launch, files.writing_to(path):
        if result := run.finished_result():  # Another process may have written it meanwhile.
            return result
        token = claim_run(run, dataset)
        _log.info("Run folder: %s", path)
        return launch(partial(train_run, token=token), run=run, dataset=dataset)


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
        _launcher(workers, device, _observer(opened.settings, progress=progress)) as launch,
        dataset_to_score(opened, data, log_options, split) as dataset,
    ):
        return launch(partial(evaluate_run, split=split), run=opened, dataset=dataset)


def load(run: PathLike) -> "Recommender":
    """Load a run's best model. It needs neither the dataset nor Ray."""
    from recsys.recommender import Recommender
    from recsys.training.run import Run

    return Recommender(Run.open(files.place(run)))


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
    with _launcher(workers, device, _observer(resolved, progress=True)) as launch:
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
    config: PathLike | None,
    settings: Mapping[str, Any] | None,
) -> "tuple[Dataset, Settings]":
    tasks = registry.tasks_of(model)

    from recsys.data.sources import find_dataset
    from recsys.training.settings import flatten, read_settings, resolve

    given = {} if config is None else read_settings(files.place(config))
    given |= flatten(settings or {})
    dataset = find_dataset(data, log_options, tasks)
    task, has_validation = dataset.manifest.task, dataset.has("valid")
    return dataset, resolve(task, model, preset, given, has_validation=has_validation)


@contextmanager
def _launcher(
    workers: Workers, device: str, observer: "Observer", lasting: Place | None = None
) -> "Iterator[Callable[..., dict[str, Any]]]":
    """Yield a function that runs work here or on Ray workers. Refuses at once what can't run."""
    from recsys.training.group import Group
    from recsys.training.hardware import check_device, choose_device

    check_device(device)
    if workers is None:
        group = Group(choose_device(device))
        yield lambda work, **folders: work(group, observer, **folders)
        return
    wanted = parse_workers(workers)

    from recsys.distributed import cluster, train

    if lasting is not None:
        cluster.check_lasting(lasting)
    with cluster.connected():
        yield partial(train.launch, observer=observer, placement=cluster.place(wanted, device))


def _observer(settings: "Settings", *, progress: bool) -> "Observer":
    from recsys.training.interrupt import Interrupt
    from recsys.training.observers import Observers
    from recsys.training.progress_bar import ProgressBar

    return Observers(Interrupt(), *[ProgressBar(settings.eval.metric)] if progress else [])
