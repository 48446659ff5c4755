"""`tune` and `experiment`, which train many runs."""

import logging
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from recsys.api.inputs import given_values
from recsys.core.warning_list import lists_warnings
from recsys.models import registry
from recsys.storage import files
from recsys.storage.files import PathLike

if TYPE_CHECKING:
    from recsys.settings.run_settings import Settings

_log = logging.getLogger(__name__)


@lists_warnings
def tune(
    model: str,
    data: Any = None,
    *,
    catalogue: Any = None,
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
    from recsys.data.cache import Hold
    from recsys.observers.prometheus.exporter import Exporter
    from recsys.runs.earlier_recipes import without_new_parts
    from recsys.search.folder import Search, is_earlier_search
    from recsys.search.monitored import monitored
    from recsys.search.options import SearchOptions
    from recsys.search.space import default_space, split_space
    from recsys.search.tune import make_plan, run_search
    from recsys.tasks import task_of
    from recsys.workflows.training_data import find_dataset

    choices = {"search": search, "scheduler": scheduler, "trials": trials, "time": time}
    choices |= {"seeds": seeds, "workers": workers, "device": device, "per_gpu": per_gpu}
    options = SearchOptions.of(choices | {"concurrency": concurrency})
    varied, fixed = split_space(given_values(space))
    given = given_values(config, fixed, settings)
    with Hold() as hold:
        dataset = find_dataset(
            data, log_options, registry.tasks_of(model), catalogue=catalogue, hold=hold
        )

        def resolve(values: Mapping[str, Any]) -> "Settings":
            return task_of(dataset).settings_for(dataset, model, preset, {**given, **values})

        varied = default_space(resolve({}), preset, given) if space is None else varied
        plan = make_plan(dataset, resolve, varied, options)
        if both := [key for key in varied if key in given]:
            _log.info("The space varies %s, so the given value is only trial 0's.", ", ".join(both))
        original = without_new_parts(plan.task, plan.model, given)
        earlier = plan.model_copy(update={"settings": resolve(original).values()})
        if is_earlier_search(earlier.default_path() if out is None else files.storage_path(out)):
            plan, given = earlier, original
        path = plan.default_path() if out is None else files.storage_path(out)
        Search.at(path, plan)  # Fail on a mismatched folder before writing to it.

        from recsys.distributed.cluster import check_lasting
        from recsys.distributed.tune import Tuning

        check_lasting(path)
        with (
            (exporter := Exporter(model, path)).serving(metrics_host, metrics_port),
            files.writing_to(path),
            hold.for_run(path),
            Tuning(found := Search.at(path, plan), dataset, options) as tuning,
        ):
            runner = monitored(tuning, exporter)
            return run_search(found, dataset, resolve, runner, options, progress=progress)


@lists_warnings
def experiment(
    file: PathLike,
    data: Any = None,
    *,
    catalogue: Any = None,
    log_options: Mapping[str, Any] | None = None,
    out: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    seeds: int | None = None,
    ray: bool = False,
    workers: int | None = None,
    device: str = "auto",
    per_gpu: int = 4,
    concurrency: int | None = None,
) -> dict[str, Any]:
    """Train the runs that a file lists, and `compare` them. The same call again skips what is done.

    Arguments that `tune` has too mean the same.

    Args:
        file: YAML or JSON, as `docs/evaluation.md` describes.
        out: The experiment's folder. By default it is named after the file and the data.
        settings: Laid over the file's, for each model that has them.
        seeds: How many. It overrides the file's number.
        ray: Spread the runs over a Ray cluster, as `workers` and `concurrency` also do.
    """
    from recsys.comparison.experiment import Experiment
    from recsys.comparison.experiment_file import read_experiment
    from recsys.core.devices import choose_device
    from recsys.data.cache import Hold
    from recsys.parallel.group import launch_here
    from recsys.search.local import run_here
    from recsys.search.options import SearchOptions
    from recsys.workflows.training_data import find_dataset

    variants, usual = read_experiment(source := files.storage_path(file))
    choices = {"search": "grid", "scheduler": "none", "trials": None, "time": None}
    options = SearchOptions.of(
        choices
        | {"seeds": usual if seeds is None else seeds, "workers": workers, "device": device}
        | {"per_gpu": per_gpu, "concurrency": concurrency}
    )
    tasks = min((registry.tasks_of(each.model) for each in variants), key=len)
    with Hold() as hold:
        dataset = find_dataset(data, log_options, tasks, catalogue=catalogue, hold=hold)
        given = given_values(settings)
        name = source.name.partition(".")[0]
        identity = [dataset.manifest.content_hash, given]
        path = files.default_folder(name, identity) if out is None else files.storage_path(out)
        planned = Experiment.at(path, dataset, variants, options.seeds, given)
        if not (ray or workers or concurrency):
            launch = partial(launch_here, device=choose_device(device).type)
            with files.writing_to(path), hold.for_run(path):
                return planned.run(partial(run_here, within=path, dataset=dataset, launch=launch))

        from recsys.distributed.cluster import check_lasting
        from recsys.distributed.tune import Tuning

        check_lasting(path)
        with (
            files.writing_to(path),
            hold.for_run(path),
            Tuning(planned, dataset, options) as tuning,
        ):
            return planned.run(tuning)
