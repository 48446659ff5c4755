"""Each command calls one function of the API and shows its result."""

from collections.abc import Sequence
from functools import partial, update_wrapper
from inspect import signature
from typing import Annotated, Any

from typer import Exit, Option, Typer

from recsys.cli.publishing import retrain
from recsys.cli.recommending import recommend, similar
from recsys.cli.searching import experiment, tune
from recsys.cli.serving import serve
from recsys.cli.trained_runs import compare, evaluate, export
from recsys.cli.training import bench, check, models, prepare, train
from recsys.core.version import VERSION

_COMMANDS: dict[str, Any] = {
    command.__name__: command
    for command in (
        *(prepare, train, evaluate, recommend, similar, serve, tune),
        *(compare, experiment, export, retrain, check, bench, models),
    )
}
_PLAIN: dict[str, Any] = {"add_completion": False, "pretty_exceptions_enable": False}


def app_for(arguments: Sequence[str]) -> Typer:
    """Build the Typer app. Only the invoked command gets its options, which are slow to import."""
    app = Typer(callback=_recsys, no_args_is_help=True, **_PLAIN)
    for name, command in _COMMANDS.items():
        whole = _with_log_options(command) if name in arguments else lambda: None
        app.command(name, help=command.__doc__)(whole)
    return app


def job_for(model: str, task: str | None = None) -> Typer:
    """Build an app that is `train` for one model, on the cluster's workers by default."""
    whole = _with_log_options(train)
    job: Any = update_wrapper(partial(whole, model=model), train)
    job.__signature__ = signature(whole).replace(
        parameters=[each for each in signature(whole).parameters.values() if each.name != "model"]
    )
    app = Typer(**_PLAIN)
    app.command(context_settings={"default_map": {"workers": "auto", "task": task}})(job)
    return app


def _with_log_options(command: Any) -> Any:
    if "log_options" not in signature(command).parameters:
        return command
    from recsys.cli.log_options import with_options
    from recsys.data.options import LogOptions, PrepareOptions

    only_reads = command in (evaluate, recommend, compare)
    return with_options(command, LogOptions if only_reads else PrepareOptions)


def _show_version(is_asked: bool) -> None:
    if is_asked:
        print(f"recsys {VERSION}")
        raise Exit


def _recsys(
    version: Annotated[
        bool, Option("--version", callback=_show_version, help="Print the version and exit.")
    ] = False,
) -> None:
    """Train and evaluate neural-ODE recommenders."""
