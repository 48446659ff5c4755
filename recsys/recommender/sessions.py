"""A request's clicks and times as an example."""

from collections.abc import Sequence

import numpy as np

from recsys.data.arrays import UNKNOWN, Ints
from recsys.data.examples import Examples
from recsys.data.times import SECOND, Time, parse_time
from recsys.errors import InputError
from recsys.training.run import DataFacts


def session_request(
    data: DataFacts, numbers: Ints, times: Sequence[Time] | None, at: Time | None
) -> Examples:
    """At least one of the items' `numbers` must be known."""
    known = numbers != UNKNOWN
    clicks, request = _times(data, len(numbers), times, at)
    wait = np.nan if request is None else (request - clicks[known][-1]) / SECOND
    return Examples.request(numbers[known], clicks[known], wait)


def even_times(data: DataFacts, clicks: int) -> Ints:
    """For clicks without times: the training data's median gap apart."""
    return np.arange(clicks) * round((data.median_gap or 1) * SECOND)


def _times(
    data: DataFacts, clicks: int, times: Sequence[Time] | None, at: Time | None
) -> tuple[Ints, int | None]:
    if times is None:
        if at is not None:
            raise InputError("A request's time (--at) needs the clicks' times (--times).")
        return even_times(data, clicks), None
    if not data.has_times:
        raise InputError("The model was trained on a log without times: leave them out.")
    if len(times) != clicks:
        raise InputError(f"There are {clicks} items but {len(times)} times.")
    parsed = np.array([parse_time(time) for time in (times if at is None else [*times, at])])
    if (np.diff(parsed[:clicks]) < 0).any():
        raise InputError("The times go backwards. Give the clicks oldest first.")
    if parsed[-1] < parsed[clicks - 1]:
        raise InputError(f"The request's time, {at}, is before the last click.")
    return parsed[:clicks], None if at is None else int(parsed[-1])
