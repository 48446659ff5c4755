"""The commands that make many runs."""

from typing import Annotated, Any

from typer import Argument, Option

from recsys.api import searching as api
from recsys.cli import options, show
from recsys.cli.training import Catalogue
from recsys.core.errors import InputError

WorkersEach = Annotated[
    int | None, Option(metavar="N", help="Ray workers for each run. By default, one process.")
]
PerGpu = Annotated[int, Option(metavar="N", help="Runs that share a GPU.")]
Concurrency = Annotated[
    int | None, Option(metavar="N", help="Runs at a time. By default, all that fit.")
]
OutFolder = Annotated[
    str | None,
    Option(metavar="FOLDER", help="The folder to write. By default, one under $RECSYS_RUNS."),
]


def tune(
    model: options.ModelName,
    data: options.Data = None,
    catalogue: Catalogue = None,
    out: OutFolder = None,
    space: Annotated[
        str | None, Option(metavar="FILE", help="What to search. By default, the model's space.")
    ] = None,
    preset: options.Preset = None,
    config: options.ConfigFile = None,
    settings: options.Set = None,
    search: Annotated[
        str, Option(metavar="optuna|grid|random", help="How trials are chosen.")
    ] = "optuna",
    scheduler: Annotated[
        str, Option(metavar="asha|none", help="`asha` stops trials that fall behind.")
    ] = "asha",
    trials: Annotated[
        int | None,
        Option(metavar="N", help="By default 20; all of a grid, or all that --time allows."),
    ] = None,
    time: Annotated[str | None, Option(metavar="2h", help="The time limit of the search.")] = None,
    seeds: Annotated[int, Option(metavar="N", help="Train the winner with this many seeds.")] = 1,
    workers: WorkersEach = None,
    device: options.Device = "auto",
    per_gpu: PerGpu = 4,
    concurrency: Concurrency = None,
    metrics_port: options.MetricsPort = None,
    metrics_host: options.MetricsHost = "127.0.0.1",
    json: options.Json = False,
    **log_options: Any,
) -> None:
    """Search for a model's settings on Ray, and test the best. The same command again resumes."""
    with show.resumable():
        result = api.tune(
            model,
            data,
            catalogue=catalogue,
            log_options=log_options,
            out=out,
            space=space,
            preset=preset,
            config=config,
            settings=options.parse_settings(settings),
            search=search,
            scheduler=scheduler,
            trials=trials,
            time=time,
            seeds=seeds,
            workers=workers,
            device=device,
            per_gpu=per_gpu,
            concurrency=concurrency,
            metrics_port=metrics_port,
            metrics_host=metrics_host,
        )
    show.result(result, show.search, as_json=json)


def experiment(
    file: Annotated[str, Argument(metavar="FILE", help="Models, settings and seeds, as YAML.")],
    data: options.Data = None,
    catalogue: Catalogue = None,
    out: OutFolder = None,
    settings: options.Set = None,
    seeds: Annotated[int | None, Option(metavar="N", help="Overrides the file's.")] = None,
    ray: Annotated[bool, Option("--ray", help="Spread the runs over a Ray cluster.")] = False,
    workers: WorkersEach = None,
    device: options.Device = "auto",
    per_gpu: PerGpu = 4,
    concurrency: Concurrency = None,
    json: options.Json = False,
    **log_options: Any,
) -> None:
    """Train the runs that a file lists, and compare them. The same command again resumes."""
    with show.resumable():
        result = api.experiment(
            file,
            data,
            catalogue=catalogue,
            log_options=log_options,
            out=out,
            settings=options.parse_settings(settings),
            seeds=seeds,
            ray=ray,
            workers=workers,
            device=device,
            per_gpu=per_gpu,
            concurrency=concurrency,
        )
    show.result(result, show.comparison, as_json=json)
    if result["failed"]:
        raise InputError(f"These runs failed: {', '.join(result['failed'])}.")
