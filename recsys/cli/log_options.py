"""Generate the command-line options for reading a log from their settings fields."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Option

from recsys.data.options import LogOptions

Command = Callable[..., None]


def with_options(command: Command, group: type[LogOptions]) -> Command:
    """Add an option for each field of `group`. The command's `**kwargs` receives those given."""

    @wraps(command)
    def call(**values: Any) -> None:
        unset = {key for key in group.model_fields if values[key] in (None, False, [])}
        command(**{key: value for key, value in values.items() if key not in unset})

    *own, _ = inspect.signature(command).parameters.values()
    added = [_parameter(group, name) for name in group.model_fields]
    call.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    return call


def _parameter(group: type[LogOptions], name: str) -> inspect.Parameter:
    field = group.model_fields[name]
    is_flag, is_number = field.annotation is bool, type(field.default) in (int, float)
    text: Any = list[str] if field.default == [] else str  # A list's option is repeatable.
    option = Option(
        f"--{name.replace('_', '-')}",
        metavar=field.title,
        help=f"{field.description} By default {field.default}." if is_number else field.description,
        rich_help_panel="Reading a log" if name in LogOptions.model_fields else "Preparing a log",
    )
    return inspect.Parameter(
        name,
        inspect.Parameter.KEYWORD_ONLY,
        default=False if is_flag else None,
        annotation=Annotated[bool, option] if is_flag else Annotated[text | None, option],
    )
