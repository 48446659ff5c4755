"""The base of every group of settings."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from recsys.core.errors import InputError, quoted


class Config(BaseModel):
    """Frozen, typed settings. A field's docstring is its description."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True
    )

    def without_effect(self) -> dict[str, str]:
        """Return the fields that have no effect with these values, and what each one needs."""
        return {}

    @classmethod
    def parse(cls, values: Mapping[str, Any], prefix: str = "") -> Self:
        """Validate a user's values. Errors name each key with `prefix` before it."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problems = (
                f"Invalid {prefix}{problem['loc'][0]}={quoted(problem['input'])}: {problem['msg']}."
                for problem in error.errors()
            )
            raise InputError("\n".join(problems)) from None


def unmet(**conditions: tuple[object, str]) -> dict[str, str]:
    """Build the result of `without_effect` from `field=(has an effect, what it needs)`."""
    return {field: need for field, (is_met, need) in conditions.items() if not is_met}
