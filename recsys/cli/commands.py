"""Each command calls one function of the API and shows its result."""

import logging
from typing import Annotated

from typer import Argument, Option, Typer

from recsys import api
from recsys.cli import options, show
from recsys.errors import InputError
from recsys.models import registry

_log = logging.getLogger(__name__)

app = Typer(
    help="Train and evaluate neural-ODE recommenders.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Column = Annotated[str | None, Option(metavar="NAME", help="Needed if the name is unusual.")]


@app.command()
def prepare(
    log: Annotated[
        str, Argument(metavar="LOG", help="A Parquet or CSV file, a click in each row.")
    ],
    out: Annotated[str, Option(metavar="DATASET", help="The folder to write.")],
    test: Annotated[str | None, Option(metavar="LOG", help="A given test split.")] = None,
    task: Annotated[
        str | None,
        Option(metavar="session|collaborative", help="What it is for.", show_default="session"),
    ] = None,
    format: Annotated[
        str | None, Option(metavar="sequences", help="The log has lines of `user item item ...`.")
    ] = None,
    session_col: Column = None,
    user_col: Column = None,
    item_col: Column = None,
    time_col: Column = None,
    rating_col: Column = None,
    min_rating: Annotated[float | None, Option(help="Leave out rows with a lower rating.")] = None,
    min_item_count: Annotated[int, Option(help="Leave out items with fewer clicks.")] = 1,
    k_core: Annotated[
        int | None, Option(help="Keep only users and items with this many interactions.")
    ] = None,
    drop_unknown: Annotated[
        bool,
        Option("--drop-unknown", help="Remove held-out clicks on unknown items: no misses."),
    ] = False,
    split: Annotated[
        str | None,
        Option(metavar="leave-one-out|time", help="For users.", show_default="leave-one-out"),
    ] = None,
    valid_fraction: Annotated[
        float | None, Option(help="Share of the data before the test.", show_default="0.2")
    ] = None,
    test_fraction: Annotated[
        float | None, Option(help="Share of all data, the latest.", show_default="0.2")
    ] = None,
    json: options.Json = False,
) -> None:
    """Turn a click log into a dataset, split by time."""
    result = api.prepare(
        log,
        out,
        test=test,
        task=task,
        format=format,
        session_col=session_col,
        user_col=user_col,
        item_col=item_col,
        time_col=time_col,
        rating_col=rating_col,
        min_rating=min_rating,
        min_item_count=min_item_count,
        k_core=k_core,
        drop_unknown=drop_unknown,
        split=split,
        valid_fraction=valid_fraction,
        test_fraction=test_fraction,
    )
    show.result(result, show.dataset, as_json=json)


@app.command()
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
    json: options.Json = False,
) -> None:
    """Train a model and score it. The same command again resumes."""
    try:
        result = api.train(
            model,
            data,
            out=out,
            preset=preset,
            config=config,
            settings=options.parse_settings(settings),
            workers=options.parse_workers(workers),
            device=device,
        )
    except KeyboardInterrupt:
        _log.info("Interrupted. Run the same command again to resume.")
        raise
    show.result(result, show.training, as_json=json)


@app.command()
def evaluate(
    run: options.RunFolder,
    data: Annotated[
        str | None, Option(metavar="DATASET", help="By default, the one that the run trained on.")
    ] = None,
    split: Annotated[str, Option(metavar="valid|test", help="The split to score.")] = "test",
    device: options.Device = "auto",
    json: options.Json = False,
) -> None:
    """Score a run's model against the whole catalogue."""
    show.result(api.evaluate(run, data, split=split, device=device), show.evaluation, as_json=json)


@app.command()
def recommend(
    run: options.RunFolder,
    items: Annotated[
        list[str] | None,
        Option(metavar="A,B,C", help="A session's clicks or a new user's items, oldest first."),
    ] = None,
    user: Annotated[str | None, Option(metavar="U", help="A user of the training data.")] = None,
    output: Annotated[
        str | None, Option(metavar="FILE", help="Write every user's list, as .parquet or .csv.")
    ] = None,
    times: Annotated[
        list[str] | None, Option(metavar="T,T,T", help="The clicks' times: ISO 8601 or Unix time.")
    ] = None,
    at: Annotated[str | None, Option(metavar="T", help="The time of the request.")] = None,
    k: Annotated[int, Option("-k", help="How many items.")] = 20,
    json: options.Json = False,
) -> None:
    """Recommend the next items of a session, or items for users."""
    if output is not None:
        if any(option is not None for option in (items, user, times, at)):
            raise InputError("--output writes every user's list, and takes only -k.")
        show.result(api.load(run).recommend_all(output, k=k), show.lists, as_json=json)
        return
    result = api.load(run).recommend(
        None if items is None else options.parse_list(items),
        user=user,
        times=None if times is None else options.parse_list(times),
        at=at,
        k=k,
    )
    if result["unknown_items"]:
        _log.info("Skipped unknown items: %s.", ", ".join(map(repr, result["unknown_items"])))
    if len(result["items"]) < k:
        _log.info("The model has %d items left to offer.", len(result["items"]))
    show.result(result, show.recommendation, as_json=json)


@app.command()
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
) -> None:
    """Time whole training steps, batch building included."""
    result = api.bench(
        model,
        data,
        preset=preset,
        config=config,
        settings=options.parse_settings(settings),
        workers=options.parse_workers(workers),
        device=device,
        reference=reference,
        seconds=seconds,
        profile=profile,
    )
    show.result(result, show.benchmark, as_json=json)


@app.command()
def models(json: options.Json = False) -> None:
    """List the models."""
    listed = [{"name": m.name, "task": m.task, "summary": m.summary} for m in registry.MODELS]
    show.result({"models": listed}, show.models, as_json=json)
