"""Options that several commands share, and the parsing of their text."""

import csv
import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Argument, Option

from recsys.data.options import LogOptions
from recsys.errors import InputError

ModelName = Annotated[str, Argument(metavar="MODEL", help="A name from `recsys models`.")]
RunFolder = Annotated[str, Argument(metavar="RUN", help="A folder that `recsys train` wrote.")]
Data = Annotated[
    str | None,
    Option(metavar="DATASET|LOG|NAME", help="What to train on. By default, a synthetic shop."),
]
Preset = Annotated[str | None, Option(metavar="NAME", help="`paper` is the model as published.")]
ConfigFile = Annotated[str | None, Option(metavar="FILE", help="Settings, as YAML or JSON.")]
Set = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="One setting, such as model.dim=64. Repeatable."),
]
Workers = Annotated[
    str | None,
    Option(
        metavar="N|MIN:MAX|auto", help="Use this many Ray workers. By default, this process alone."
    ),
]
Device = Annotated[str, Option(metavar="auto|cpu|cuda", help="`auto` takes a GPU if there is one.")]
MetricsPort = Annotated[
    int | None, Option(metavar="PORT", help="Serve Prometheus metrics, those of all workers too.")
]
MetricsHost = Annotated[
    str, Option(metavar="ADDRESS", help="Where to serve them. 0.0.0.0 is every interface.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object on stdout.")]

Command = Callable[..., None]


def of_logs(group: type[LogOptions]) -> Callable[[Command], Command]:
    """Give a command an option for each field of `group`. Its `**` gets those that are given."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def call(**values: Any) -> None:
            unset = {key for key in group.model_fields if values[key] in (None, False)}
            command(**{key: value for key, value in values.items() if key not in unset})

        *own, _ = inspect.signature(command).parameters.values()
        added = [_parameter(group, name) for name in group.model_fields]
        call.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        return call

    return decorate


def _parameter(group: type[LogOptions], name: str) -> inspect.Parameter:
    field = group.model_fields[name]
    is_flag = field.annotation is bool
    option = Option(
        f"--{name.replace('_', '-')}",
        metavar=field.title,
        help=field.description,
        show_default=str(field.default) if type(field.default) in (int, float) else False,
        rich_help_panel="Reading a log" if name in LogOptions.model_fields else "Preparing a log",
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=False if is_flag else None,
        annotation=Annotated[bool, option] if is_flag else Annotated[str | None, option],
    )


class File(str):
    """Marks text as a path. A `Path` would spoil an address."""

    def __fspath__(self) -> str:
        return str(self)


def parse_settings(assignments: list[str] | None) -> dict[str, str]:
    settings = {}
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes KEY=VALUE, such as train.lr=0.001, not {assignment!r}.")
        settings[key.strip()] = value.strip()
    return settings


def parse_list(texts: list[str]) -> list[str]:
    """Each text is a CSV row, so that an id with a comma can be given in double quotes."""
    rows = csv.reader("\n".join(texts).splitlines(), skipinitialspace=True)
    return [value for row in rows for value in row if value]
