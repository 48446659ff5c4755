"""Reject a log that was clearly misread, and warn of one that may have been."""

import re

from recsys.core.errors import InputError
from recsys.core.warning_list import warn
from recsys.data.times import format_time, parse_duration, parse_time
from recsys.ingest.database import Database
from recsys.ingest.files.source import Source
from recsys.ingest.logs.clicks import Clicks

_PURCHASE = re.compile(r"purchase|buy|order.?(completed|placed)|placed.?order", re.IGNORECASE)
_LIKELY = parse_time("1990-01-01"), parse_time("2100-01-01")


def check_filled(db: Database, clicks: Clicks) -> None:
    """Refuse a log in which a column that every click needs is empty."""
    columns = clicks.columns
    roles = {role: "owner" if role == columns.owner else role for role in columns.fields}
    [counts] = db.rows(f"SELECT {', '.join(f'count({each})' for each in roles.values())} FROM log")
    for role, values in zip(roles, counts, strict=True):
        if clicks.kept and not values:
            raise InputError(
                f"The log has no value in its {role} column, {columns.names[role]!r}. Name "
                f"another with --{role}-col."
            )
        if values < clicks.kept / 2 and not clicks.events:
            warn("most rows have no %s in %r.", role, columns.names[role])


def point_out_lost_purchases(db: Database, clicks: Clicks) -> None:
    """Warn if no purchase has an item, as when purchases list theirs under another name."""
    for kind in filter(_PURCHASE.search, clicks.events):
        rows = f"FROM log WHERE event = {db.bind(kind)}"
        if db.value(f"SELECT count(*) > 0 AND count(item) = 0 {rows}"):
            column = clicks.columns.names["item"]
            warn("no %r event has an item in %r, so all of them are left out.", kind, column)


def point_out_times(db: Database, first: Source, clicks: Clicks) -> None:
    """Warn of unlikely years, and of a column that may be the time although it wasn't taken."""
    columns, options = clicks.columns, clicks.options
    if not clicks.has_times:
        if not options.time_col and not first.is_exact:
            problem = f"{first.name} has no usual time column, so its rows are taken to be in order"
            _offer_times(first, clicks, problem)
        return
    [(earliest, latest, only_days)] = db.rows(
        f"SELECT min(time), max(time), bool_and(time % {parse_duration('1d')} = 0) FROM log"
    )
    if clicks.kept and not _LIKELY[0] < earliest <= latest < _LIKELY[1]:
        warn(
            "the times run from %s to %s. Give --time-format if they have another unit or form.",
            *map(format_time, (earliest, latest)),
        )
    if only_days and options.is_sequential and not options.time_col:
        problem = f"{columns.names['time']!r} has only dates, so a day's rows keep their order"
        _offer_times(first, clicks, problem)


def _offer_times(source: Source, clicks: Clicks, problem: str) -> None:
    columns = clicks.columns
    used = {
        field.name
        for found in (*columns.fields.values(), columns.extras.values())
        for field in found
    }
    names = [repr(field.name[:60]) for field in source.fields[:100] if field.name not in used]
    if names:
        warn("%s. If one of %s is the time, name it with --time-col.", problem, ", ".join(names))
