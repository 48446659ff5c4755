"""Refuse a log that can't be what was meant, and point out what may have been misread."""

import logging

from recsys.data.database import Database
from recsys.data.logs.columns import Columns
from recsys.data.logs.source import Source
from recsys.data.options import PrepareOptions
from recsys.data.times import format_time, parse_duration, parse_time
from recsys.errors import InputError
from recsys.warning_list import warn

_LIKELY = parse_time("1990-01-01"), parse_time("2100-01-01")

_log = logging.getLogger(__name__)


def remark_on(source: Source, columns: Columns) -> None:
    if source.first_row:
        _log.info("%s has no known header, so its first row is read as data.", source.name)
    if "time" not in columns.fields:
        problem = f"{source.name} has no usual time column, so its rows are taken to be in order"
        _offer_times(source, columns, problem)


def check_alike(first: Source, its: Columns, source: Source, columns: Columns) -> None:
    if roles := sorted(its.fields.keys() ^ columns.fields.keys()):
        raise InputError(f"Only one of {first.name} and {source.name} has a {roles[0]} column.")


def check_values(db: Database, first: Source, columns: Columns, options: PrepareOptions) -> None:
    """Of the table `log`."""
    roles = {role: "owner" if role == columns.owner else role for role in columns.fields}
    counts = ", ".join(f"count({column})" for column in roles.values())
    [(rows, *filled)] = db.rows(f"SELECT count(*), {counts} FROM log")
    if not rows:
        raise InputError("The log has no rows.")
    for role, values in zip(roles, filled, strict=True):
        if not values:
            raise InputError(f"The log has no value in its {role} column, {columns.names[role]!r}.")
        if values < rows / 2 and not options.events:
            warn("most rows have no %s in %r.", role, columns.names[role])
    _check_ids(db, columns.owner)
    if "time" in roles:
        _check_times(db, first, columns, options)
    if options.events:
        _check_events(db, options.events)


def _check_ids(db: Database, owner: str) -> None:
    for id_, rows in db.rows(
        r"""SELECT owner, count(*) FROM log WHERE strlen(owner) < 5 AND owner >= 'N'
        AND lower(owner) IN ('null', 'none', 'nan', 'na', 'n/a', '\n') GROUP BY 1"""
    ):
        warn(
            "%d rows form one %s, %r. If that means none, leave the field empty.",
            *(rows, owner, id_),
        )
    floats = "(SELECT DISTINCT item[:-3] AS item FROM log WHERE suffix(item, '.0'))"
    if twin := db.value(f"SELECT min(item) FROM log SEMI JOIN {floats} USING (item)"):
        warn(
            "%r and %r are two items. If they are one, export ids as text or integers.",
            *(twin, f"{twin}.0"),
        )


def _check_times(db: Database, first: Source, columns: Columns, options: PrepareOptions) -> None:
    [(earliest, latest, only_days)] = db.rows(
        f"SELECT min(time), max(time), bool_and(time % {parse_duration('1d')} = 0) FROM log"
    )
    if not _LIKELY[0] < earliest <= latest < _LIKELY[1]:
        warn(
            "the times run from %s to %s. Give --time-format if they have another unit "
            "or form (a number is Unix time), or cut with --since and --until.",
            *map(format_time, (earliest, latest)),
        )
    if only_days and options.task == "session" and not options.time_col:
        problem = f"{columns.names['time']!r} has only dates, so a day's rows keep their order"
        _offer_times(first, columns, problem)


def _offer_times(source: Source, columns: Columns, problem: str) -> None:
    used = [field for found in columns.fields.values() for field in found]
    if others := ", ".join(repr(field.name) for field in source.fields[:100] if field not in used):
        warn("%s. If one of %s is the time, name it with --time-col.", problem, others)


def _check_events(db: Database, events: list[str]) -> None:
    present = [event for (event,) in db.rows("SELECT DISTINCT event FROM log ORDER BY 1")]
    lacking = [e for e in events if e.lower() not in map(str.lower, map(str, present))]
    message = f"no row has the event type {' or '.join(map(repr, lacking))}. The types are: "
    message += f"{', '.join(repr(event) for event in present[:30] if event)}."
    if lacking == events:
        raise InputError(message[0].upper() + message[1:])
    if lacking:
        warn("%s", message)
