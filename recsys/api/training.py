"""`prepare`, `train` and `bench`, which go from a log to a trained model."""

import logging
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from recsys.api import auto
from recsys.api.inputs import given_values, resolve_all
from recsys.api.launcher import launcher
from recsys.core.errors import InputError
from recsys.core.observer import Observer
from recsys.core.warning_list import lists_warnings, warnings_so_far
from recsys.core.workers import Workers
from recsys.models import registry
from recsys.storage import files
from recsys.storage.files import PathLike

_log = logging.getLogger(__name__)


@lists_warnings
def prepare(
    log: Any, out: PathLike, *, test: Any = None, catalogue: Any = None, **options: Any
) -> dict[str, Any]:
    """Turn a click log into a dataset folder.

    Args:
        log: A file, folder, glob or address, or a list of them; the name of a paper's data; or an
            Arrow table, or a pandas or Polars frame.
        out: The dataset's folder. An earlier dataset there is replaced.
        test: A second log, to be the test split as it is.
        catalogue: A row for each item, as a file or a frame in any form that a log may have.
        options: Those of `recsys prepare --help`, such as `item_col="sku"` or `gap="30m"`.
    """
    from recsys.tasks import task_of
    from recsys.workflows.dataset_source import DatasetSource

    folder = files.storage_path(out)
    dataset = DatasetSource.of(log, test, options, catalogue=catalogue).prepare(folder)
    return task_of(dataset).summary(dataset)


@lists_warnings
def train(
    model: str,
    data: Any = None,
    *,
    test: Any = None,
    catalogue: Any = None,
    log_options: Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    preset: str | None = None,
    config: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    workers: Workers = None,
    device: str = "auto",
    init_from: PathLike | None = None,
    minutes: float | None = None,
    observers: Sequence[Observer] = (),
    metrics_port: int | None = None,
    metrics_host: str = "127.0.0.1",
    progress: bool = True,
) -> dict[str, Any]:
    """Train a model and score it. The same call again resumes, or returns the finished result.

    Args:
        model: A name from `recsys models`, or "auto" to choose the task and the model from the
            data. `docs/auto.md` has the keys that this adds to the result.
        data: A dataset, or any log that `prepare` takes. By default, a synthetic shop.
        test: For a log, a second one to be the test split as it is. It is never learned from.
        catalogue: For a log, a row for each item. In a warm start it updates the parent's.
        log_options: The options of `prepare`, for a log.
        out: The run's folder. By default it is named after the settings and the data.
        preset: A named set of settings, such as "paper".
        config: A YAML or JSON file of settings, laid over the preset.
        settings: Settings such as `{"model.dim": 64}`, laid over the file.
        workers: Train on this many Ray workers, on as many as there are within a range like "2:8",
            or with "auto" on one for each of the cluster's GPUs. By default, in this process.
        device: "auto", "cpu" or "cuda".
        init_from: A finished run of the same model, or an export, to start from. Only what is
            later than its last click is learned, unless `log_options` has `keep`.
        minutes: About how long "auto" may take. By default 10.
        observers: Trackers to attach, beside those that `train.observers` names.
        metrics_port: Serve Prometheus metrics on this port, those of all workers included.
        metrics_host: The address that they are served on.
        progress: Show progress on stderr.
    """
    if model == "auto":
        for option, value in {"--preset": preset, "--init-from": init_from}.items():
            if value is not None:
                raise InputError(f"{option} is for one model. Name it in place of auto.")
        return auto.train_auto(
            data,
            test=test,
            catalogue=catalogue,
            log_options=log_options,
            out=out,
            given=given_values(config, settings),
            minutes=auto.MINUTES if minutes is None else minutes,
            workers=workers,
            device=device,
            observers=observers,
            metrics_port=metrics_port,
            metrics_host=metrics_host,
            progress=progress,
        )
    registry.tasks_of(model)  # An unknown name is refused before the slow imports.
    if minutes is not None:
        raise InputError("--minutes is for `train auto`. To shorten a run, set train.max_steps.")

    from recsys.data.cache import Hold
    from recsys.observers.prometheus.exporter import Exporter
    from recsys.observers.trackers import Trackers
    from recsys.runs import nothing_new, warm_start
    from recsys.runs.default_folder import default_path
    from recsys.runs.earlier_recipes import run_as_begun
    from recsys.runs.model_loading import check_size
    from recsys.runs.resume import finished_result
    from recsys.runs.run import Run
    from recsys.settings.run_settings import Settings
    from recsys.workflows.train import claim_run, train_run

    earlier = None if init_from is None else Run.open(files.storage_path(init_from)).served()
    if earlier:
        check_size(earlier, "to start from")
    learned = warm_start.learned_by(earlier) if earlier else None
    with Hold() as hold:
        dataset, resolved = resolve_all(
            model,
            data,
            log_options,
            preset,
            config,
            settings,
            hold=hold,
            test=test,
            catalogue=catalogue,
            learned=learned,
            parent=earlier,
        )
        parent = warm_start.describe_parent(earlier, resolved, dataset) if earlier else None
        if earlier and not dataset.has("train"):
            resolved = nothing_new.settings_of(earlier, resolved)

        def run_of(each: Settings) -> Run:
            path = default_path(each, dataset, parent) if out is None else files.storage_path(out)
            return Run.of(path, each, dataset, parent)

        run = run_as_begun(run_of, resolved, given_values(config, settings))
        path, resolved = run.path, run.settings
        if earlier and learned and not dataset.has("train"):
            nothing_new.announce(earlier, learned, dataset)
        if result := finished_result(run):
            _log.info("This run has already finished.")
            return result
        with (
            (exporter := Exporter(model, path)).serving(metrics_host, metrics_port),
            Trackers(run, observers) as trackers,
            launcher(
                workers, device, resolved, [trackers, exporter.overall.run_status], progress, path
            ) as launch,
            files.writing_to(path),
        ):
            if result := finished_result(run):  # Another process may have written it meanwhile.
                return result
            if earlier and not dataset.has("train"):
                with hold.for_run(path):
                    return trackers.finish(nothing_new.copy_parent(run, earlier, dataset))
            token = claim_run(run, dataset)
            _log.info("Run folder: %s", path)
            with hold.for_run(path):
                if earlier and learned:
                    warm_start.init_from_parent(run, earlier, learned, dataset, token)
                work = partial(train_run, token=token, serves=True, warnings=warnings_so_far())
                result = launch(work, run=run, dataset=dataset)
            return trackers.finish(result)


@lists_warnings
def bench(
    model: str,
    data: PathLike | None,
    *,
    catalogue: PathLike | None = None,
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
    from recsys.data.cache import Hold
    from recsys.workflows.bench import measure, measure_reference

    with Hold() as hold:
        dataset, resolved = resolve_all(
            model, data, log_options, preset, config, settings, hold=hold, catalogue=catalogue
        )
        if not resolved.model_type.has_loss():
            raise InputError(f"{model} has no training step to time.")
        if reference and not resolved.model_type.references:
            raise InputError(f"{model} has no reference form. Leave out --reference.")
        with launcher(workers, device, resolved, [], True) as launch:
            work = partial(measure, settings=resolved, seconds=seconds, profiled=profile)
            figures = launch(work, dataset=dataset)
        if reference:
            _log.info("Timing the reference.")
            figures |= measure_reference(dataset, resolved, device, seconds)
        return figures
