"""Times are stored as 64-bit microseconds since 1970."""

import math
from collections.abc import Sequence
from datetime import UTC, datetime

import numpy as np

from recsys.data.arrays import Ints
from recsys.errors import InputError

SECOND = 1_000_000
YEAR = 31_556_952 * SECOND
ACCEPTED = "ISO 8601 (2024-03-01T12:30:00Z) or Unix time, in seconds to nanoseconds"

Time = str | int | float | datetime


def microseconds_per_unit(largest: float) -> float:
    """The unit of Unix times, from their size. Dates from 1973 to 5138 are never ambiguous."""
    for limit, unit in ((1e11, 1e6), (1e14, 1e3), (1e17, 1.0)):
        if largest < limit:
            return unit
    return 1e-3


def parse_times(times: Sequence[Time]) -> Ints:
    """Read a request's times by the rules of a log. A time without a zone is UTC."""
    values = [_number_or_date(time) for time in times]
    unit = microseconds_per_unit(max((abs(v) for v in values if isinstance(v, float)), default=0))
    return np.array(
        [round(v * unit if isinstance(v, float) else v.timestamp() * SECOND) for v in values],
        dtype=np.int64,
    )


def _number_or_date(time: Time) -> float | datetime:
    text = str(time).strip()
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if abs(number) < 2**63:
        return number
    try:
        date = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{text!r} is not a time. Use {ACCEPTED}.") from None
    return date.replace(tzinfo=date.tzinfo or UTC)
