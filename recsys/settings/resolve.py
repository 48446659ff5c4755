"""A run's settings. Files, `--set` and `config.json` name them by the same dotted keys."""

import logging
import math
from collections.abc import Mapping
from typing import Any

from recsys.core.errors import unknown
from recsys.core.warning_list import warn
from recsys.models import registry
from recsys.settings.run_settings import Settings
from recsys.settings.train_config import TrainConfig

_log = logging.getLogger(__name__)

_OF_EVERY_RUN = ("train.observers", "train.catch_up")  # even one that takes no step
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
) -> Settings:
    """Lay the user's values over the preset's, and those over the defaults.

    `examples` are those of the training split.
    """
    model = registry.find(task, name)
    values = {**model.defaults, **(model.warm_defaults if is_warm and not preset else {})}
    if preset is not None:
        presets = model.presets
        if preset not in presets:
            raise unknown(f"{name} preset", preset, presets)
        values |= presets[preset].settings
        if not has_validation:
            values |= presets[preset].without_validation
    usual, wanted = (Settings.parse(task, name, values | more).train for more in ({}, {**given}))
    if wanted.batch_size > usual.batch_size:
        values |= _for_larger_batch(usual, wanted.batch_size / usual.batch_size)
    if examples and not (preset or is_warm):
        values["train.batch_size"] = _batch_for(usual, examples)
    return Settings.parse(task, name, values | dict(given))


def remark_on(settings: Settings, usual: Settings, given: Mapping[str, Any]) -> None:
    """Say where the `given` values do less, or more, than they seem to. `usual` lacks them."""
    values, before = settings.values(), usual.values()
    needs = {f"model.{key}": need for key, need in settings.model.without_effect().items()}
    if not settings.model_type.has_loss():
        idle = (key for key in values if key.startswith("train.") and key not in _OF_EVERY_RUN)
        needs |= dict.fromkeys(idle, "a model that trains")
    for key in given:
        if key in needs and values[key] != before[key]:
            warn("%s has no effect. It needs %s.", key, needs[key])
    if "train.lr" not in {*given, *needs} and settings.train.lr != usual.train.lr:
        _log.info("For this larger batch, train.lr is %.3g.", settings.train.lr)


def _batch_for(usual: TrainConfig, examples: int) -> int:
    """Halve the batch where a small log would give too few steps to learn anything."""
    size = usual.batch_size
    while size > _SMALLEST_BATCH and usual.epochs * examples < _FEWEST_STEPS * size:
        size //= 2
    return size


def _for_larger_batch(usual: TrainConfig, times: float) -> dict[str, Any]:
    """Adam's rate grows with the batch's root (Malladi et al., 2022). The warm-up shrinks so."""
    root = math.sqrt(times)
    return {"train.lr": usual.lr * root, "train.warmup_steps": math.ceil(usual.warmup_steps / root)}
