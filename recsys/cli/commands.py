"""Each command calls one function of the API and shows its result."""

from typer import Typer

from recsys.cli.searching import experiment, tune
from recsys.cli.trained_runs import compare, evaluate, export, recommend
from recsys.cli.training import bench, models, prepare, train

app = Typer(
    help="Train and evaluate neural-ODE recommenders.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


for command in (
    prepare,
    train,
    evaluate,
    recommend,
    tune,
    compare,
    experiment,
    export,
    bench,
    models,
):
    app.command()(command)
