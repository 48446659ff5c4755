"""Options that several commands share, and the parsing of their text."""

import csv
from typing import Annotated

from typer import Argument, Option

from recsys.core.errors import InputError, quoted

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
    Option(metavar="N|MIN:MAX|auto", help="Work on this many Ray workers, not in this process."),
]
Device = Annotated[str, Option(metavar="auto|cpu|cuda", help="`auto` takes a GPU if there is one.")]
MetricsPort = Annotated[
    int | None, Option(metavar="PORT", help="Serve Prometheus metrics, those of all workers too.")
]
MetricsHost = Annotated[
    str, Option(metavar="ADDRESS", help="Where to serve them. 0.0.0.0 is every interface.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON object on stdout.")]


class File(str):
    """A string that counts as a path. Unlike `Path`, it leaves a URL unchanged."""

    def __fspath__(self) -> str:
        return str(self)


def option_for(keyword: str) -> str:
    """Return the option that stands for a keyword of the Python API."""
    return {"k": "-k", "log": "--input"}.get(keyword, f"--{keyword.replace('_', '-')}")


def parse_settings(assignments: list[str] | None) -> dict[str, str]:
    settings = {}
    for assignment in assignments or []:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(
                f"--set takes KEY=VALUE, such as train.lr=0.001, not {quoted(assignment)}."
            )
        settings[key.strip()] = value.strip()
    return settings


def parse_list(texts: list[str]) -> list[str]:
    """Parse each text as a CSV row, so that an id with a comma can be given in double quotes."""
    rows = csv.reader("\n".join(texts).splitlines(), skipinitialspace=True)
    try:
        return [value for row in rows for value in row if value]
    except csv.Error as error:
        raise InputError(f"A list of values can't be read: {error}.") from None


def check_text(*values: str | None) -> None:
    """Refuse an argument with bytes that the terminal's encoding couldn't decode."""
    for value in filter(None, values):
        try:
            value.encode()
        except UnicodeEncodeError:
            raise InputError(f"The argument {quoted(value)} is not UTF-8 text.") from None
