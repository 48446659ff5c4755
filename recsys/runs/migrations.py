"""Bring what an earlier release stored up to date as it is read. No file is rewritten."""

import inspect
from collections.abc import Mapping
from typing import Any

import torch

from recsys.core.config import Config
from recsys.models.base import ActionsConfig
from recsys.models.catalogue_encoder import CatalogueConfig
from recsys.models.collaborative.config import EmbeddingConfig, MfConfig, RankingConfig
from recsys.models.session.config import NeuralConfig
from recsys.models.session.unknown_items import RepeatsUnknown
from recsys.runs.weight_files import Weights
from recsys.settings.file import flatten
from recsys.settings.run_settings import Settings, config_types
from recsys.settings.train_config import TrainConfig

ORIGINAL_VALUES: dict[type[Config], dict[str, Any]] = {
    # Runs that predate `catch_up` get True, its default, so that they still count as finished.
    TrainConfig: {"replay": False, "compile": False, "catch_up": True, "shard_table": None}
    | {"beta2": 0.999, "epsilon": 1e-8},
    RankingConfig: {"group_size": None, "lateness": 0.0, "look_ahead": 0.0},
    MfConfig: {"transitions": 3},
    CatalogueConfig: {"features": 0, "id_dropout": 0.1},
    EmbeddingConfig: {"id_dropout": 0.02},
    ActionsConfig: {"actions": False},
    NeuralConfig: {"repeat_cosines": False, "backward": 1.0, "weigh_votes": False},
}
"""Each setting's value before it was added or its default changed, by the class that declares it.

A stored run that lacks the setting gets this value, and default folders' names leave it out.
"""

NEW_IN_RECIPES = (
    "model.repeat_cosines",
    "model.backward",
    "model.weigh_votes",
    "model.lateness",
    "model.look_ahead",
)
"""Newer settings that are on by default. A run that was begun without them resumes without."""


def original_fields(config_type: type[Config]) -> dict[str, Any]:
    """Return the `ORIGINAL_VALUES` of the fields that a class declares or inherits."""
    values: dict[str, Any] = {}
    for base in reversed(config_type.__mro__):  # A subclass may declare a field again.
        values = {k: v for k, v in values.items() if k not in inspect.get_annotations(base)}
        values |= ORIGINAL_VALUES.get(base, {})
    return values


def original_values(task: str, model: str) -> dict[str, Any]:
    """Return the `ORIGINAL_VALUES` that apply to a model, by their dotted keys."""
    return flatten({k: original_fields(v) for k, v in config_types(task, model).items()})


def migrate_settings(task: str, model: str, stored: Mapping[str, Any]) -> Settings:
    """Parse the settings of a stored run, export or search."""
    return Settings.parse(task, model, original_values(task, model) | dict(stored))


def original_recipe(task: str, model: str) -> dict[str, Any]:
    """Return the original values of the model's `NEW_IN_RECIPES` settings, which turn them off."""
    original = original_values(task, model)
    return {key: original[key] for key in NEW_IN_RECIPES if key in original}


def as_first_stored(settings: Settings, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values to store when a run is resumed.

    The `NEW_IN_RECIPES` that it was begun without stay absent, so that it resumes again.
    """
    original = original_recipe(settings.task, settings.name)
    absent = original.keys() - stored.keys()
    return {k: v for k, v in settings.values().items() if k not in absent or v != original[k]}


def migrate_config(config: dict[str, Any]) -> None:
    """Update a `config.json`. Format 1 kept no record of the clicks that a run had learned."""
    if config["format_version"] < 2:
        for facts in filter(None, (config["data"], config["parent"])):
            facts.update(first_time=None, unrecorded_until=facts["last_time"])
        config["data"].update(last_start=None, day_first=None)


def migrate_weights(model: torch.nn.Module, stored: Weights) -> Weights:
    """Add the state that format 1 lacks: its models never recommend unknown items."""
    flags = (name for name, module in model.named_modules() if isinstance(module, RepeatsUnknown))
    return {f"{name}._extra_state": torch.zeros(()) for name in flags} | stored


def migrate_result(result: dict[str, Any]) -> None:
    """Update a `result.json`."""
    if result["format_version"] < 2:
        result.update(caught_up=None, warnings=[])
