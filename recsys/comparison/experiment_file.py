"""An experiment's file: models, settings and seeds."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice, product
from typing import Any, NamedTuple

from pydantic import Field

from recsys.core.config import Config
from recsys.core.errors import InputError, quoted, unknown
from recsys.core.limits import EXPERIMENT_VARIANTS
from recsys.settings.file import flatten, read_mapping
from recsys.storage.files import StoragePath


class _Line(Config):
    """The keys that a file may give for all of its runs, or for one."""

    preset: str | None = None
    settings: dict[str, Any] = Field(default_factory=dict)
    vary: dict[str, Any] = Field(default_factory=dict)


class _Run(_Line):
    model: str
    name: str | None = Field(None, coerce_numbers_to_str=True)


class _File(_Line):
    seeds: int = Field(1, ge=1, le=1000)
    runs: list[Any] = Field(min_length=1)


class Variant(NamedTuple):
    name: str  # of its folder
    model: str
    preset: str | None
    shared: dict[str, Any]  # the file's settings, which its model may lack
    own: dict[str, Any]


def read_experiment(path: StoragePath) -> tuple[list[Variant], int]:
    """Read an experiment's variants, and how many seeds each has."""
    try:
        file = _parse(_File, read_mapping(path, "runs: [gng-ode, recent]"))
        lines = [_parse(_Run, {"model": e} if isinstance(e, str) else e) for e in file.runs]
        every = (variant for line in lines for variant in _variants(file, line))
        variants = list(islice(every, EXPERIMENT_VARIANTS + 1))
        if len(variants) > EXPERIMENT_VARIANTS:
            raise InputError(
                f"`runs` and `vary` make more than {EXPERIMENT_VARIANTS:,} variants. Vary fewer "
                "settings, or search them with `recsys tune`."
            )
        names = Counter(variant.name.casefold() for variant in variants)
        for name in (variant.name for variant in variants):
            if names[name.casefold()] > 1:
                raise InputError(f"Two runs are called {name}. Give one a `name`.")
            if not re.fullmatch(r"[^./\\?\0][^/\\?\0]{0,199}", name):
                raise InputError(f"{name!r} can't be a folder's name. Give the run another `name`.")
    except InputError as error:
        raise InputError(str(error) if str(path) in str(error) else f"{path}: {error}") from None
    return variants, file.seeds


def _parse(type_: Any, values: Any) -> Any:
    if not isinstance(values, Mapping):
        raise InputError(
            f"A run is a model's name or a mapping with `model`, not {quoted(values)}."
        )
    for key in values.keys() - type_.model_fields.keys():
        raise unknown("key", str(key), type_.model_fields)
    for key, field in type_.model_fields.items():
        if field.is_required() and not values.get(key):
            raise InputError(f"`{key}` is missing.")
    return type_.parse({k: v for k, v in values.items() if v is not None or k == "preset"})


def _variants(file: _File, line: _Run) -> Iterator[Variant]:
    """Yield a variant for each combination of the varied settings."""
    varied, fixed = flatten(file.vary) | flatten(line.vary), flatten(file.settings)
    for key, values in varied.items():
        if not isinstance(values, list) or not values:
            raise InputError(f"`vary` needs a list of values for {key}, not {quoted(values)}.")
    settings = flatten(line.settings)
    for values in product(*varied.values()):
        own = dict(zip(varied, values, strict=True))
        name = ",".join(
            [line.name or line.model, *(f"{k.partition('.')[2]}={v}" for k, v in own.items())]
        )
        preset = line.preset if "preset" in line.model_fields_set else file.preset
        yield Variant(name, line.model, preset, fixed, settings | own)
