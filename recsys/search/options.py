"""The options of a search, checked. `recsys.tune` describes them."""

import math
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field

from recsys.core.config import Config
from recsys.core.devices import check_device
from recsys.data.times import SECOND, parse_duration

_DEFAULT_TRIALS = 20


class SearchOptions(Config):
    search: Literal["optuna", "grid", "random"]
    scheduler: Literal["asha", "none"]
    trials: int | None = Field(ge=1)
    time: str | None
    seeds: int = Field(ge=1, le=1000)
    workers: int | None = Field(ge=1)
    device: str
    per_gpu: int = Field(ge=1, le=100)
    concurrency: int | None = Field(ge=1, le=10_000)

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        options = cls.parse(values)
        check_device(options.device)
        options.budget()
        return options

    def budget(self) -> tuple[float, float]:
        """Return the most trials and seconds that a search may take, over all of its starts."""
        seconds = math.inf if self.time is None else parse_duration(self.time) / SECOND
        ends_anyway = self.time is not None or self.search == "grid"
        return self.trials or (math.inf if ends_anyway else _DEFAULT_TRIALS), seconds
