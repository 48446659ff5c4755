"""What the methods of a `Recommender` return."""

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, TypedDict

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


class ItemList(TypedDict):
    items: list[str]
    scores: list[float]
    titles: NotRequired[list[str | None]]  # with a catalogue
    warnings: list[str]


class Recommendation(ItemList):
    source: Literal["model", "trending"]  # "trending" if nothing is known of the visitor
    reasons: NotRequired[list[str]]  # only with `explain`, like `reason_items`
    reason_items: NotRequired[list[str | None]]  # the request's item that each reason rests on
    unknown_items: list[str]
    at: NotRequired[str | None]  # only from a history model, like `knows_request_time`
    knows_request_time: NotRequired[bool]


class Matches(TypedDict):
    items: list[str]
    titles: NotRequired[list[str | None]]  # with a catalogue


class Encoding(TypedDict):
    queries: NDArray[np.float32]  # [sessions, dim]
    p_new: NDArray[np.float32]  # [sessions]
    repeats: list[dict[str, float]]
    votes: list[dict[str, float]]
    unknown_items: list[list[str]]


def as_lists(columns: Mapping[str, pa.Array]) -> dict[str, Any]:
    """Turn a file's columns, such as `item`, into a result's lists, such as `items`."""
    return {f"{name}s": column.to_pylist() for name, column in columns.items()}
