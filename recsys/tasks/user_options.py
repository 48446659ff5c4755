"""The options of `prepare` for the tasks whose rows belong to users."""

from collections.abc import Mapping
from typing import Any, Self

from recsys.data.options import PrepareOptions

OWN_OPTIONS = ("rating_col", "min_rating", "k_core", "split")


class UserOptions(PrepareOptions):
    needs_users = True
    is_sequential = False

    @classmethod
    def of(cls, values: Mapping[str, Any] | None) -> Self:
        """Parse the given options. A size for a held-out split implies a split by time."""
        options, given = super().of(values), cls.given(values)
        sizes = given.keys() & {"valid_fraction", "test_fraction", "valid_last", "test_last"}
        if options.split == "auto" and any(getattr(options, key) for key in sizes):
            return options.model_copy(update={"split": "time"})
        return options

    def without_effect(self) -> dict[str, str]:
        needs = super().without_effect()
        if self.split == "leave-one-out":
            needs |= dict.fromkeys(("valid_last", "test_last"), "--split time")
            for key in ("valid_fraction", "test_fraction"):
                if getattr(self, key):
                    needs[key] = "--split time. Under leave-one-out it can only be 0: no such split"
        return needs

    @property
    def keeps_orders_whole(self) -> bool:
        return self.split != "leave-one-out"
