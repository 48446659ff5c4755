"""A run's settings. Files, `--set` and `config.json` name them by the same dotted keys."""

import logging
import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from recsys.core.config import Config
from recsys.core.errors import unknown
from recsys.core.warning_list import warn
from recsys.evaluation.metrics import SELECTING
from recsys.models import registry
from recsys.models.base import Model
from recsys.settings.file import flatten

_log = logging.getLogger(__name__)

_OPERATIONAL = (
    *("train.accumulate", "train.replay", "train.compile", "train.observers", "eval.batch_size"),
    *("train.checkpoint_every", "train.checkpoint_seconds", "train.keep_checkpoints"),
    "train.catch_up",
)
_OF_EVERY_RUN = ("train.observers", "train.catch_up")  # even one that takes no step
_FEWEST_STEPS = 100
_SMALLEST_BATCH = 4


def _names(value: Any) -> Any:
    """`--set` gives them as one text."""
    return re.findall(r"[^\s,\[\]'\"]+", value) if isinstance(value, str) else value or ()


class TrainConfig(Config):
    epochs: int = Field(2, ge=1)
    """Passes over the training split. Shapes the linear schedule."""
    max_steps: int | None = Field(None, ge=1)
    """Stop after this step. Never shapes the schedule."""
    batch_size: int = Field(512, ge=1, le=2**31)
    """Examples in a step, over all workers. On a small log the default is lower."""
    lr: float = Field(0.01, gt=0)
    """The peak learning rate of AdamW. The default grows with the root of a larger batch."""
    weight_decay: float = Field(0.0, ge=0)
    """Of everything but biases."""
    decoupled_decay: bool = True
    """The decay is AdamW's. Otherwise it is added to the gradient, which acts far more strongly."""
    schedule: Literal["linear", "step", "constant"] = "linear"
    """After the warm-up the rate falls to 0, falls tenfold every 3 epochs, or stays."""
    warmup_steps: int = Field(50, ge=0)
    """Steps over which the rate rises to its peak."""
    clip: float = Field(10.0, gt=0)
    """The largest norm that a step's gradient may have."""
    patience: int = Field(3, ge=1)
    """Stop after this many validations in a row without a new best."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Seeds the weights, the order of examples, the negatives and dropout."""
    precision: Literal["auto", "fp32", "bf16"] = "auto"
    """Of the matrix products in training. `auto` is bf16 where the hardware has it."""
    fused: bool = True
    """Use torch's fused AdamW. The plain one is slower, and serves as a reference."""
    accumulate: int = Field(1, ge=1, le=4096)
    """A worker takes its part of a step in this many passes, which need less memory."""
    replay: bool = False
    """On a GPU, record the step as a CUDA graph and replay it, if the model and run allow that."""
    compile: bool = False
    """Fuse a replayed step's kernels with `torch.compile`, which first takes a minute or more."""
    checkpoint_every: int | None = Field(None, ge=1)
    """Also save a checkpoint every so many steps. Each validation saves one anyway."""
    checkpoint_seconds: float = Field(600.0, gt=0)
    """The longest time between checkpoints. Cheap ones come sooner, down to every 30 s."""
    keep_checkpoints: int = Field(3, ge=1)
    """How many of the latest checkpoints stay, beside the best."""
    catch_up: bool = True
    """Once scored, the run learns from what it held out, and that model recommends."""
    observers: Annotated[tuple[str, ...], BeforeValidator(_names)] = ()
    """The names of trackers to attach, such as `mlflow`."""


class EvalConfig(Config):
    metric: str = "ndcg@20"
    """The validation metric that selects the model: one of the task's, such as `hr@20`."""
    every_epochs: int = Field(1, ge=1)
    """Epochs between validations."""
    every_steps: int | None = Field(None, ge=1)
    """Steps between validations, in place of `eval.every_epochs`."""
    max_examples: int | None = Field(50_000, ge=1)
    """During training, validate on a fixed sample of about this many examples."""
    batch_size: int = Field(256, ge=1)
    """Examples scored at a time."""


@dataclass(frozen=True)
class Settings:
    task: str
    name: str
    model: Config
    train: TrainConfig
    eval: EvalConfig

    @classmethod
    def parse(cls, task: str, name: str, values: Mapping[str, Any]) -> "Settings":
        """`values` has dotted keys. What it leaves out takes its field's default.

        That is how runs behaved before the field existed, so stored settings keep their meaning.
        """
        model_type = registry.find(task, name)
        types: dict[str, Any] = {
            "model": model_type.config_type,
            "train": TrainConfig,
            "eval": EvalConfig,
        }
        known = {f"{group}.{key}" for group, type_ in types.items() for key in type_.model_fields}
        groups: dict[str, dict[str, Any]] = {group: {} for group in types}
        for dotted, value in values.items():
            if dotted not in known:
                raise unknown("setting", dotted, known)
            group, _, key = dotted.partition(".")
            groups[group][key] = None if value == "null" else value
        settings = cls(task, name, *(types[g].parse(groups[g], f"{g}.") for g in types))
        if settings.eval.metric not in SELECTING[task]:
            raise unknown(f"{task} eval.metric", settings.eval.metric, SELECTING[task])
        return settings

    @property
    def model_type(self) -> type[Model]:
        return registry.find(self.task, self.name)

    def values(self, *, defaults: bool = True) -> dict[str, Any]:
        groups = {"model": self.model, "train": self.train, "eval": self.eval}
        return flatten(
            {k: v.model_dump(mode="json", exclude_defaults=not defaults) for k, v in groups.items()}
        )

    def identity(self, *without: str, defaults: bool = True) -> dict[str, Any]:
        """The values that make a run another run. Without `defaults`, a new field adds none."""
        values = self.values(defaults=defaults)
        return {key: values[key] for key in values if key not in (*_OPERATIONAL, *without)}

    def updated(self, values: Mapping[str, Any]) -> "Settings":
        return self.parse(self.task, self.name, {**self.values(), **values})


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
