"""The search space: a list of choices or a range for each setting that is searched."""

from collections.abc import Callable, Mapping
from typing import Any

from recsys.core.config import Config
from recsys.core.errors import InputError
from recsys.settings.run_settings import Settings

_UNSEARCHABLE = {
    "train.seed": "Repeat the winner with --seeds.",
    "eval.metric": "Trials need one measure.",
    "eval.max_examples": "Trials need one measure.",
}


class Range(Config):
    """A range that includes both ends. Its numbers are integers if the setting's are."""

    low: int | float
    high: int | float
    log: bool = False


Space = dict[str, list[Any] | Range]
Resolve = Callable[[Mapping[str, Any]], Settings]
"""A function that merges a trial's values into the settings that all trials share."""


def split_space(flat: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Split a user's flattened space into its lists and ranges, and its single values."""
    varied: dict[str, Any] = {}
    fixed = {}
    for dotted, value in flat.items():
        key, _, part = dotted.rpartition(".")
        if "." in key or (key and part in Range.model_fields):
            if not isinstance(varied.setdefault(key, {}), dict):
                raise InputError(f"The space has {key} twice.")
            varied[key][part] = value
        elif isinstance(value, list | tuple):
            varied[dotted] = value
        else:
            fixed[dotted] = value
    return varied, fixed


def default_space(first: Settings, preset: str | None, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return the preset's or the model's space, less the settings that the user has given."""
    model = first.model_type
    space = (model.presets[preset].space if preset else None) or model.space
    return {key: values for key, values in space.items() if key not in given}


def check_space(varied: Mapping[str, Any], resolve: Resolve) -> Space:
    """Validate each choice and both ends of each range, and convert them to the setting's type."""
    space: Space = {}
    for key, written in varied.items():
        if key in _UNSEARCHABLE:
            raise InputError(f"{key} can't be searched. {_UNSEARCHABLE[key]}")
        if isinstance(written, Mapping):
            space[key] = _range(key, written, resolve)
        elif written:
            space[key] = list(dict.fromkeys(resolve({key: each}).values()[key] for each in written))
        else:
            raise InputError(f"The space gives {key} an empty list.")
    return space


def holds(space: Space, values: Mapping[str, Any]) -> bool:
    return all(
        values[key] is not None and each.low <= values[key] <= each.high
        if isinstance(each, Range)
        else values[key] in each
        for key, each in space.items()
    )


def _range(key: str, written: Mapping[str, Any], resolve: Resolve) -> Range:
    if not {"low", "high"} <= set(written) <= set(Range.model_fields):
        raise InputError(
            f"The range of {key} has {', '.join(written)}. It takes low, high and maybe log, as "
            "in {low: 1e-4, high: 1e-2, log: true}."
        )
    low, high = (resolve({key: written[end]}).values()[key] for end in ("low", "high"))
    if not {type(low), type(high)} <= {int, float}:
        raise InputError(f"{key} is not a number, so it can't have a range. List its choices.")
    found = Range.parse({**written, "low": low, "high": high}, f"{key}.")
    if low >= high:
        raise InputError(f"The range of {key} needs a low below its high, not {low} and {high}.")
    if found.log and low <= 0:
        raise InputError(f"The range of {key} is logarithmic, so its low must be above 0.")
    return found
