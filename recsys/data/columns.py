"""Find which of a log's columns has each role."""

import logging
import re
from collections.abc import Mapping

from recsys.data.options import PrepareOptions
from recsys.errors import InputError

Columns = dict[str, str | None]
"""Each role's column. Only the time may have none."""

# Compared in lower case, without spaces or punctuation.
_USUAL_NAMES = {
    "session": ("session", "sessionid", "sid", "visitid"),
    "user": ("user", "userid", "uid", "customer", "customerid", "visitorid", "reviewerid"),
    "item": ("item", "itemid", "iid", "product", "productid", "sku", "movieid", "asin"),
    "time": (
        "time",
        "timestamp",
        "ts",
        "datetime",
        "date",
        "eventtime",
        "clickedat",
        "createdat",
        "orderdate",
    ),
    "rating": ("rating", "stars", "overall"),
}

_log = logging.getLogger(__name__)


def find_columns(log: str, types: Mapping[str, str], options: PrepareOptions) -> Columns:
    """`types` has each column's DuckDB type."""
    roles = [options.owner, "item", "time", *["rating"] * (options.min_rating is not None)]
    columns = {r: _find(log, list(types), r, getattr(options, f"{r}_col")) for r in roles}
    used = [name for name in columns.values() if name is not None]
    for name in used:
        if used.count(name) > 1:
            raise InputError(f"The column {name!r} of {log} can't have two roles.")
        if types[name].endswith("]"):
            raise InputError(f"The column {name!r} of {log} has lists. Give a click in each row.")
    if columns["time"] is None and (others := [name for name in types if name not in used]):
        _log.warning(
            "Warning: %s has no usual time column, so its rows are taken to be oldest first. If "
            "one of %s is the time, name it with `recsys prepare --time-col`.",
            *(log, ", ".join(map(repr, others))),
        )
    return columns


def _find(log: str, present: list[str], role: str, given: str | None) -> str | None:
    if given in present:
        return given
    wanted = _USUAL_NAMES[role] if given is None else (_plain(given),)
    fitting = [column for column in present if _plain(column) in wanted]
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        problem = f"has several possible {role} columns ({', '.join(fitting)})"
    elif given is not None:
        problem = f"has no column {given!r}"
    elif role == "time":
        return None
    else:
        problem = f"has no {role} column"
    advice = f"Name the {role} column with --{role}-col"
    if not fitting:
        advice += ", or save the log as UTF-8 CSV whose first row is the header"
    if len(present) == 1:
        advice += ". For lines of `user item item ...`, use `recsys prepare --format sequences`"
    elif role == "session" and any(_plain(name) in _USUAL_NAMES["user"] for name in present):
        advice += ". To recommend to users, use `recsys prepare --task collaborative`"
    raise InputError(
        f"{log} {problem}. Its header names: {', '.join(map(repr, present))}. {advice}."
    )


def _plain(column: str) -> str:
    return re.sub(r"[\W_]", "", column.lower())
