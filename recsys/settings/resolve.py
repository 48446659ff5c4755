"""Decide a run's settings from the model's defaults, a preset and the values that the user gave."""

import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from recsys.core.errors import unknown
from recsys.core.warning_list import warn
from recsys.models import registry
from recsys.settings.run_settings import Settings
from recsys.settings.train_config import TrainConfig

_log = logging.getLogger(__name__)

_USED_WITHOUT_TRAINING = ("train.observers", "train.catch_up")
_FEWEST_STEPS = 100
_SMALLEST_BATCH = 4


def resolve(
    task: str,
    name: str,
    preset: str | None,
    given: Mapping[str, Any],
    *,
    has_validation: bool,
    is_warm: bool = False,
    examples: int | None = None,
    learned: int = 0,
    implied: Mapping[str, Any] | None = None,
    explain: bool = False,
) -> Settings:
    """Merge the settings: `given` overrides the preset, which overrides the defaults.

    `examples` is the size of the training split, and `learned` counts the pairs of a warm start's
    parent. `implied` has the values that the data calls for, which override a preset. `explain`
    logs where a given value has no effect, or changes another setting.
    """
    model = registry.find(task, name)
    values = {**model.defaults, **(model.warm_defaults if is_warm and not preset else {})}
    if examples and not preset:
        sized = (model.warm_defaults_for if is_warm else model.defaults_for)(examples + learned)
        ours, usual, larger = (
            _batch_size(task, name, values | dict(e)) for e in (given, {}, sized)
        )
        # Skip the large-batch defaults if the user asked for the usual batch size or less.
        if not ("train.batch_size" in given and ours <= usual < larger):
            values |= sized
    if preset is not None:
        if preset not in model.presets:
            raise unknown(f"{name} preset", preset, model.presets)
        values |= model.presets[preset].settings
        if not has_validation:
            values |= model.presets[preset].without_validation
    values |= implied or {}
    defaults = Settings.parse(task, name, values)
    settings = Settings.parse(task, name, values | dict(given)) if given else defaults

    derived = _scaled_to_batch(defaults.train, settings.train.batch_size)
    if examples and not (preset or is_warm):
        derived["batch_size"] = _batch_size_for(defaults.train, examples)
        defaults = _with_train(defaults, {"batch_size": derived["batch_size"]})
    settings = _with_train(
        settings, {k: v for k, v in derived.items() if f"train.{k}" not in given}
    )
    if explain:
        _explain(settings, defaults, given)
    return settings


def warm_schedule(settings: Settings) -> dict[str, Any]:
    """The rate, warm-up and epochs for a warm start from a model that was trained from scratch."""
    task, name, train = settings.task, settings.name, settings.train
    cold, warm = (
        resolve(task, name, None, {}, has_validation=True, is_warm=each).train
        for each in (False, True)
    )
    return {
        "train.lr": train.lr * warm.lr / cold.lr,
        "train.warmup_steps": min(train.warmup_steps, warm.warmup_steps),
        "train.epochs": min(train.epochs, warm.epochs),
    }


def _batch_size(task: str, name: str, values: Mapping[str, Any]) -> int:
    return Settings.parse(task, name, values).train.batch_size


def _with_train(settings: Settings, fields: Mapping[str, Any]) -> Settings:
    return replace(settings, train=settings.train.model_copy(update=fields))


def _batch_size_for(default: TrainConfig, examples: int) -> int:
    """Halve the batch where a small log would give too few steps to learn anything."""
    size = default.batch_size
    while size > _SMALLEST_BATCH and default.epochs * examples < _FEWEST_STEPS * size:
        size //= 2
    return size


def _scaled_to_batch(default: TrainConfig, batch_size: int) -> dict[str, Any]:
    """Scale lr up and warm-up down by the batch ratio's square root (Malladi et al., 2022)."""
    if batch_size <= default.batch_size:
        return {}
    root = math.sqrt(batch_size / default.batch_size)
    return {"lr": default.lr * root, "warmup_steps": math.ceil(default.warmup_steps / root)}


def _explain(settings: Settings, defaults: Settings, given: Mapping[str, Any]) -> None:
    values, default_values = settings.values(), defaults.values()
    needs = {f"model.{key}": need for key, need in settings.model.without_effect().items()}
    if not settings.model_type.has_loss():
        idle = (k for k in values if k.startswith("train.") and k not in _USED_WITHOUT_TRAINING)
        needs |= dict.fromkeys(idle, "a model that trains")
    for key in given:
        if key in needs and values[key] != default_values[key]:
            warn("%s has no effect. It needs %s.", key, needs[key])
    if "train.lr" not in {*given, *needs} and settings.train.lr != defaults.train.lr:
        _log.info("For this larger batch, train.lr is %.3g.", settings.train.lr)
