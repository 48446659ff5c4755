"""Times and durations, as 64-bit microseconds. Times count from 1970, in UTC."""

import math
import re
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from recsys.core.errors import InputError

SECOND = 1_000_000
MOST_MISDATED = 0.1
"""If a larger share of a log's rows is dated in the future, those times are taken as meant."""
ACCEPTED = "ISO 8601 (2024-03-01T12:30:00Z) or Unix time, in seconds to nanoseconds"

UNIX_UNITS = {"s": (1e6, 1e11), "ms": (1e3, 1e14), "us": (1.0, 1e17), "ns": (1e-3, 2.0**63)}
"""Each unit's microseconds, and the size below which a number has it: dates of 1973 to 5138."""

Time = str | int | float | datetime

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}


def parse_time(time: Time) -> int:
    """Read an ISO 8601 time, a Unix time or a date like 20240310. Without a zone it is UTC."""
    text = str(time).strip()
    if compact := re.fullmatch(r"((?:19[89]|20[0-6])\d{5})(\d{4}|\d{6})?", text):
        with suppress(ValueError):  # A number like 20240310 or 202403102012 is a date if it can be.
            text = datetime.fromisoformat(f"{compact[1]}T{compact[2] or '00'}").isoformat()
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    for microseconds, limit in UNIX_UNITS.values():
        if abs(number) < limit:
            return round(number * microseconds)
    try:
        date = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{text!r} is not a time. Use {ACCEPTED}.") from None
    return (date.replace(tzinfo=date.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def format_time(microseconds: int) -> str:
    """ISO 8601, to the second. A year outside 1 to 9999 is shown as the nearest of those."""
    seconds = min(max(microseconds // SECOND, -62_135_596_800), 253_402_300_799)
    return (_EPOCH + timedelta(seconds=seconds)).isoformat().replace("+00:00", "Z")


def exact_time(microseconds: int) -> str:
    """Like `format_time`, with any fraction of a second, so that `parse_time` reads it back."""
    text, fraction = format_time(microseconds), microseconds % SECOND
    return f"{text[:-1]}.{fraction:06}Z" if fraction else text


def parse_duration(text: str) -> int:
    found = re.fullmatch(r"(\d{1,7}(?:\.\d+)?) ?(\w+)", text.strip())
    if not found or found[2] not in _SECONDS or not float(found[1]):
        raise InputError(f"{text!r} is not a duration. Write it like 90s, 30m, 6h, 1d or 2w.")
    return round(float(found[1]) * _SECONDS[found[2]] * SECOND)


def latest_plausible_time() -> int:
    """A day from now, since local times may have been read as UTC. Later rows are misdated."""
    return time.time_ns() // 1000 + parse_duration("1d")
