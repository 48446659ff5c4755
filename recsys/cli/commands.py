"""Each command calls one function of the API and shows its result."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any

from typer import Argument, Option, Typer

from recsys import api
from recsys.cli import options, show
from recsys.data.options import LogOptions, PrepareOptions
from recsys.errors import InputError
from recsys.models import registry

_log = logging.getLogger(__name__)

app = Typer(
    help="Train and evaluate neural-ODE recommenders.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.command()
@options.of_logs(PrepareOptions)
def prepare(
    log: Annotated[
        list[str],
        Argument(
            metavar="LOG...", help="Files, folders, globs or addresses, or a name like tmall."
        ),
    ],
    out: Annotated[str, Option(metavar="DATASET", help="The folder to write.")],
    test: Annotated[str | None, Option(metavar="LOG", help="A given test split.")] = None,
    json: options.Json = False,
    **log_options: Any,
) -> None:
    """Turn a click log into a dataset, split by time."""
    result = api.prepare(log[0] if len(log) == 1 else log, out, test=test, **log_options)
    show.result(result, show.dataset, as_json=json)


@app.command()
@options.of_logs(PrepareOptions)
def train(
    model: options.ModelName,
    data: options.Data = None,
    out: Annotated[
        str | None,
        Option(metavar="RUN", help="The folder to write. By default, one under $RECSYS_RUNS."),
    ] = None,
    preset: options.Preset = None,
    config: options.ConfigFile = None,
    settings: options.Set = None,
    workers: options.Workers = None,
    device: options.Device = "auto",
    init_from: Annotated[
        str | None, Option(metavar="RUN", help="Start from this run's weights, matched by id.")
    ] = None,
    metrics_port: options.MetricsPort = None,
    metrics_host: options.MetricsHost = "127.0.0.1",
    json: options.Json = False,
    **log_options: Any,
) -> None:
    """Train a model and score it. The same command again resumes."""
    with _resumable():
        result = api.train(
            model,
            data,
            log_options=log_options,
            out=out,
            preset=preset,
            config=config,
            settings=options.parse_settings(settings),
            workers=workers,
            device=device,
            init_from=init_from,
            metrics_port=metrics_port,
            metrics_host=metrics_host,
        )
    show.result(result, show.training, as_json=json)


@app.command()
@options.of_logs(PrepareOptions)
def tune(
    model: options.ModelName,
    data: options.Data = None,
    out: Annotated[
        str | None,
        Option(metavar="FOLDER", help="The folder to write. By default, one under $RECSYS_RUNS."),
    ] = None,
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
    time: Annotated[str | None, Option(metavar="2h", help="Cut the trials short then.")] = None,
    seeds: Annotated[int, Option(metavar="N", help="Train the winner with this many seeds.")] = 1,
    workers: Annotated[
        int | None, Option(metavar="N", help="Ray workers in each trial. By default, one process.")
    ] = None,
    device: options.Device = "auto",
    per_gpu: Annotated[int, Option(metavar="N", help="Trials that share a GPU.")] = 4,
    concurrency: Annotated[
        int | None, Option(metavar="N", help="Trials at a time. By default, all that fit.")
    ] = None,
    metrics_port: options.MetricsPort = None,
    metrics_host: options.MetricsHost = "127.0.0.1",
    json: options.Json = False,
    **log_options: Any,
) -> None:
    """Search for a model's settings on Ray, and test the best. The same command again resumes."""
    with _resumable():
        result = api.tune(
            model,
            data,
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


@app.command()
@options.of_logs(LogOptions)
def evaluate(
    run: options.RunFolder,
    data: Annotated[
        str | None,
        Option(metavar="DATASET|LOG", help="A log is scored whole. By default, the run's dataset."),
    ] = None,
    split: Annotated[str, Option(metavar="valid|test", help="The split to score.")] = "test",
    workers: options.Workers = None,
    device: options.Device = "auto",
    json: options.Json = False,
    **log_options: Any,
) -> None:
    """Score a run's model against the whole catalogue."""
    result = api.evaluate(
        run, data, log_options=log_options, split=split, workers=workers, device=device
    )
    show.result(result, show.evaluation, as_json=json)


@app.command()
@options.of_logs(LogOptions)
def recommend(
    run: options.RunFolder,
    items: Annotated[
        list[str] | None,
        Option(metavar="A,B,C", help="A session's clicks or a new user's items, oldest first."),
    ] = None,
    user: Annotated[str | None, Option(metavar="U", help="A user of the training data.")] = None,
    input: Annotated[
        str | None, Option(metavar="LOG", help="Recommend for each session or user of this log.")
    ] = None,
    output: Annotated[
        str | None,
        Option(metavar="FILE", help="A .parquet or .csv file for those lists, or for all users'."),
    ] = None,
    times: Annotated[
        list[str] | None, Option(metavar="T,T,T", help="The clicks' times: ISO 8601 or Unix time.")
    ] = None,
    at: Annotated[str | None, Option(metavar="T", help="The time of the request.")] = None,
    k: Annotated[int, Option("-k", help="How many items.")] = 20,
    only: Annotated[
        str | None, Option(metavar="FILE", help="Offer only these items: an id on each line.")
    ] = None,
    exclude: Annotated[str | None, Option(metavar="FILE", help="Never offer these items.")] = None,
    exclude_seen: Annotated[
        bool, Option("--exclude-seen", help="Leave out a session's own items. A user's always are.")
    ] = False,
    workers: options.Workers = None,
    json: options.Json = False,
    **log_options: Any,
) -> None:
    """Recommend the next items of a session, or items for users."""
    if output is None and (input, workers) != (None, None):
        option = "--workers" if input is None else "--input"
        raise InputError(f"{option} needs --output, a .parquet or .csv file.")
    if input is None and log_options:
        raise InputError(f"--{next(iter(log_options)).replace('_', '-')} needs --input.")
    filters: dict[str, Any] = {"only": only, "exclude": exclude, "exclude_seen": exclude_seen}
    if output is not None:
        if any(option is not None for option in (items, user, times, at)):
            raise InputError("--output takes none of --items, --user, --times and --at.")
        lists = api.load(run).recommend_all(
            output, log=input, log_options=log_options, k=k, workers=workers, **filters
        )
        show.result(lists, show.lists, as_json=json)
        return
    result = api.load(run).recommend(
        None if items is None else options.parse_list(items),
        user=user,
        times=None if times is None else options.parse_list(times),
        at=at,
        k=k,
        **filters,
    )
    if result["unknown_items"]:
        _log.info("Skipped unknown items: %s.", ", ".join(map(repr, result["unknown_items"])))
    if len(result["items"]) < k:
        _log.info("The model has %d items left to offer.", len(result["items"]))
    show.result(result, show.recommendation, as_json=json)


@app.command()
def export(
    run: options.RunFolder,
    out: Annotated[str, Option(metavar="FOLDER", help="A new folder.")],
    json: options.Json = False,
) -> None:
    """Write the model for serving, with its vectors and sample requests."""
    show.result(api.export(run, out), show.export, as_json=json)


@app.command()
@options.of_logs(PrepareOptions)
def bench(
    model: options.ModelName,
    data: options.Data = None,
    preset: options.Preset = None,
    config: options.ConfigFile = None,
    settings: options.Set = None,
    workers: options.Workers = None,
    device: options.Device = "auto",
    reference: Annotated[
        bool, Option("--reference", help="Also time the model's literal form, in one process.")
    ] = False,
    seconds: Annotated[float, Option(min=0, max=3600, help="About how long to time.")] = 15,
    profile: Annotated[bool, Option("--profile", help="Also list the slowest operators.")] = False,
    json: options.Json = False,
    **log_options: Any,
) -> None:
    """Time whole training steps, batch building included."""
    result = api.bench(
        model,
        data,
        log_options=log_options,
        preset=preset,
        config=config,
        settings=options.parse_settings(settings),
        workers=workers,
        device=device,
        reference=reference,
        seconds=seconds,
        profile=profile,
    )
    show.result(result, show.benchmark, as_json=json)


@app.command()
def models(json: options.Json = False) -> None:
    """List the models."""
    listed = [{"name": m.name, "task": m.task, "summary": m.summary} for m in registry.entries()]
    show.result({"models": listed}, show.models, as_json=json)


@contextmanager
def _resumable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        _log.info("Interrupted. Run the same command again to resume.")
        raise
