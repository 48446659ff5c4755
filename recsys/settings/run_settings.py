"""All of a run's settings, typed. Files, `--set` and `config.json` name them by dotted keys."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from recsys.core.config import Config
from recsys.core.errors import unknown
from recsys.evaluation.metrics import SELECTING
from recsys.models import registry
from recsys.models.base import Model
from recsys.settings.eval_config import EvalConfig
from recsys.settings.file import flatten
from recsys.settings.train_config import TrainConfig

_OPERATIONAL = (
    *("train.accumulate", "train.replay", "train.compile", "train.observers", "eval.batch_size"),
    *("train.checkpoint_every", "train.checkpoint_seconds", "train.keep_checkpoints"),
    "train.catch_up",
)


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
