"""Each command calls one function of the API and shows its result."""

from typer import Typer

from recsys.cli.many import experiment, tune
from recsys.cli.training import bench, models, prepare, train
from recsys.cli.using import compare, evaluate, export, recommend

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
