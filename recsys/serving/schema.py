"""The JSON bodies of requests, with their limits, and those of the answers, for OpenAPI."""

import codecs
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from recsys.core import limits
from recsys.core.errors import InputError, quoted

Text = Annotated[str, Field(max_length=limits.ID_CHARACTERS)]
# pandas writes whole numbers like 17850.0. A larger float may have lost digits.
_WholeFloat = Annotated[float, Field(multiple_of=1, gt=-(2**53), lt=2**53)]
Id = Text | int | _WholeFloat
Time = Annotated[str, Field(max_length=100)] | int | float
Value = Text | bool | int | float
_Ids = Annotated[list[Id], Field(max_length=limits.HTTP_FILTER_IDS, fail_fast=True)]
_Values = Annotated[list[Value], Field(max_length=limits.HTTP_WHERE_VALUES, fail_fast=True)]
_Where = Annotated[dict[str, Value | _Values], Field(max_length=limits.HTTP_WHERE_COLUMNS)]
_FOR_EACH_ITEM = Field(max_length=limits.HTTP_ITEMS, fail_fast=True)

_FORMS: dict[str | int, str] = {
    **dict.fromkeys(("user", "item"), "an id, which is text or a whole number"),
    **dict.fromkeys(("items", "only", "exclude"), 'a list of ids, such as ["sku-17", 42]'),
    "at": "a time, as ISO 8601 text or Unix time",
    "times": "a list of times, as ISO 8601 text or Unix time",
    "where": 'an object with a value or a list for each column, such as {"category": "tea"}',
}


class Body(BaseModel):
    """The keywords that all lists take. `only` and `exclude` are lists, and never a path."""

    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)

    k: int = Field(20, ge=1, le=limits.HTTP_K, description="How many items to return.")
    only: _Ids | None = Field(None, description="Offer only these items.")
    exclude: _Ids | None = Field(None, description="Never offer these items.")
    where: _Where | None = Field(
        None, description="Offer only items that have these values in the catalogue's columns."
    )

    @classmethod
    def keywords(cls, body: bytes) -> dict[str, Any]:
        """Parse a body into the keywords of the Python method, or raise `InputError`."""
        try:
            return vars(cls.model_validate_json(body.removeprefix(codecs.BOM_UTF8)))
        except ValidationError as error:
            raise InputError(cls._explain(error)) from None

    @classmethod
    def _explain(cls, error: ValidationError) -> str:
        problems = error.errors(include_url=False, include_input=False, include_context=False)
        # Report an unknown key first: a misspelt key also shows up as a missing one.
        first = next((each for each in problems if each["type"] == "extra_forbidden"), problems[0])
        if not first["loc"]:
            return f"The body must be a JSON object. {first['msg']}."
        key = first["loc"][0]
        if first["type"] == "extra_forbidden":
            return f"Unknown key {quoted(key)}. Choose from: {', '.join(cls.model_fields)}."
        if first["type"] == "missing":
            return f"The body needs the key {quoted(key)}."
        # pydantic reports one error for each member of a union.
        own = [each for each in problems if each["loc"][0] == key]
        if key in _FORMS and not any(each["type"].endswith("too_long") for each in own):
            return f"The value of {quoted(key)} must be {_FORMS[key]}."
        reason = next((each for each in own if each["type"].endswith("too_long")), first)["msg"]
        return f"The value of {quoted(key)} is refused. {reason}."


class RecommendBody(Body):
    """A session, a user or both. With neither, the list is what is trending."""

    model_config = ConfigDict(json_schema_extra={"examples": [{"items": [], "k": 5}]})

    items: Annotated[list[Id], _FOR_EACH_ITEM] | None = Field(
        None, description="A session's clicks, or what the user has just done, oldest first."
    )
    user: Id | None = Field(None, description="A user whose history the model has stored.")
    actions: Annotated[list[Text | None], _FOR_EACH_ITEM] | None = Field(
        None, description="Each item's kind of event, such as view or cart."
    )
    times: Annotated[list[Time], _FOR_EACH_ITEM] | None = Field(
        None, description="Each item's time, as ISO 8601 or Unix time."
    )
    at: Time | None = Field(None, description="The request time.")
    exclude_seen: bool | None = Field(None, description="Leave out the request's own items.")
    explain: bool = Field(
        False, description=f"Give each item its main reason, for k up to {limits.HTTP_EXPLAINED_K}."
    )
    fallback: bool = Field(
        True, description="If nothing is known of the visitor, list what is trending."
    )

    @model_validator(mode="after")
    def _limit_reasons(self) -> Self:
        if self.explain and self.k > limits.HTTP_EXPLAINED_K:
            raise InputError(f"With 'explain', 'k' is at most {limits.HTTP_EXPLAINED_K}.")
        return self


class SimilarBody(Body):
    """An item to list others for."""

    item: Id = Field(description="The item's id. It may be out of stock.")
    by: Literal["together", "alike"] = Field(
        "together", description="What goes with the item, or what could replace it."
    )


class ItemList(BaseModel):
    """Items, best first."""

    items: list[str]
    scores: list[float]
    titles: list[str | None] = Field([], description="Only with a catalogue.")
    warnings: list[str]


class Recommendation(ItemList):
    """Recommended items, best first."""

    source: Literal["model", "trending"]
    unknown_items: list[str] = Field(description="The request's items that the model lacks.")
    reasons: list[str] = Field([], description="Only with explain.")
    reason_items: list[str | None] = Field([], description="The item that each reason rests on.")
    at: str | None = Field(None, description="From a history model, the time that was used.")
    knows_request_time: bool = Field(False, description="Only from a history model.")


class Error(BaseModel):
    """Why a request was refused."""

    error: str
