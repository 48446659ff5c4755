"""The options of `prepare`."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field

from recsys.config import Config
from recsys.errors import InputError

_COLLABORATIVE = ("format", "user_col", "rating_col", "min_rating", "k_core", "split")


class PrepareOptions(Config):
    task: Literal["session", "collaborative"] = "session"
    format: Literal["sequences"] | None = None
    session_col: str | None = None
    user_col: str | None = None
    item_col: str | None = None
    time_col: str | None = None
    rating_col: str | None = None
    min_rating: float | None = None
    min_item_count: int = Field(1, ge=1, lt=2**63)
    k_core: int = Field(1, ge=1, lt=2**63)
    drop_unknown: bool = False
    split: Literal["leave-one-out", "time"] = "leave-one-out"
    valid_fraction: float = Field(0.2, ge=0, lt=1)
    test_fraction: float = Field(0.2, ge=0, lt=1)

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> Self:
        """None is an option's default. Refuses an option that would have no effect."""
        given = {key: value for key, value in values.items() if value is not None}
        implied = {"task": "collaborative"} if given.get("format") == "sequences" else {}
        options = cls.parse(implied | given)
        for key, need in options._without_effect().items():
            if key in given:
                raise InputError(f"--{key.replace('_', '-')} needs {need}.")
        return options

    @property
    def owner(self) -> str:
        """Whose clicks belong together."""
        return "session" if self.task == "session" else "user"

    def _without_effect(self) -> dict[str, str]:
        """Options, and what each would need."""
        if self.task == "session":
            return dict.fromkeys(_COLLABORATIVE, "--task collaborative")
        needs = {"session_col": "--task session"}
        if self.format == "sequences":
            of_columns = ("user_col", "item_col", "time_col", "min_rating")
            needs |= dict.fromkeys(of_columns, "a log with columns, not --format sequences")
        if self.min_rating is None:
            needs["rating_col"] = "--min-rating"
        for key in ("valid_fraction", "test_fraction"):
            if self.split != "time" and getattr(self, key):
                needs[key] = "--split time. Under leave-one-out it can only be 0: no such split"
        return needs
