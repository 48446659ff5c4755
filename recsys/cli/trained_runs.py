"""The commands that take trained runs: evaluate, export and compare."""

from typing import Annotated, Any

from typer import Argument, Option

from recsys.api import trained_runs as api
from recsys.cli import options, show
from recsys.comparison import tables
from recsys.core.errors import InputError


def evaluate(
    run: options.RunFolder,
    data: Annotated[
        str | None,
        Option(
            metavar="DATASET|LOG", help="A dataset, or a log to score whole. By default, the run's."
        ),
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


def export(
    run: options.RunFolder,
    out: Annotated[str, Option(metavar="FOLDER", help="A new folder.")],
    json: options.Json = False,
) -> None:
    """Write the model for serving, with its vectors and sample requests."""
    show.result(api.export(run, out), show.export, as_json=json)


def compare(
    runs: Annotated[list[str], Argument(metavar="RUN...", help="Runs, exports or experiments.")],
    data: Annotated[
        str | None,
        Option(metavar="DATASET|LOG", help="Score each run on this. By default, its test split."),
    ] = None,
    metric: Annotated[str, Option(metavar="NAME", help="What decides the best.")] = "ndcg@20",
    html: Annotated[str | None, Option(metavar="FILE", help="Also write a report.")] = None,
    markdown: Annotated[bool, Option("--markdown", help="Print the tables as Markdown.")] = False,
    latex: Annotated[bool, Option("--latex", help="Print them as LaTeX.")] = False,
    device: options.Device = "auto",
    json: options.Json = False,
    **log_options: Any,
) -> None:
    """Compare runs on the same examples, with intervals and paired tests."""
    if markdown + latex + json > 1:
        raise InputError("Give only one of --markdown, --latex and --json.")
    result = api.compare(
        runs, data, log_options=log_options, metric=metric, html=html, device=device
    )
    if markdown or latex:
        print((tables.markdown if markdown else tables.latex)(result), end="")
    else:
        show.result(result, show.comparison, as_json=json)
