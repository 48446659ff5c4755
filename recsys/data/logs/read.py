"""Read logs into the view `clicks`, leaving out and counting the rows that aren't clicks."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass

import pyarrow as pa

from recsys.data.database import Database
from recsys.data.logs.columns import ColumnFinder, Columns
from recsys.data.logs.formats import file_source, frame_source
from recsys.data.logs.locations import Log
from recsys.data.logs.rows import append_rows
from recsys.data.logs.source import Source
from recsys.data.options import PrepareOptions
from recsys.data.times import format_time, parse_time
from recsys.errors import InputError

_LIKELY = parse_time("1990-01-01"), parse_time("2100-01-01")

_log = logging.getLogger(__name__)


@dataclass
class Clicks:
    """What is known of `clicks` (is_test, row, owner, item, time, maybe rating).

    `row` is a click's place in the logs, and is also its `time` in a log without times.
    """

    columns: Columns
    rows: int
    dropped: dict[str, int]
    gap: str | None = None  # that sessions were cut at

    @property
    def has_times(self) -> bool:
        return "time" in self.columns.fields

    @property
    def kept(self) -> int:
        return self.rows - sum(self.dropped.values())

    def keep(self, kept: int, reason: str) -> None:
        """Note that all but `kept` of the remaining rows were dropped."""
        self.dropped[reason] = self.dropped.get(reason, 0) + self.kept - kept


def read_clicks(
    db: Database,
    log: Log | None,
    test: Log | None,
    options: PrepareOptions,
    earlier: Mapping[str, str | None] | None = None,
) -> Clicks:
    """`earlier` has the columns of the log that a model trained on."""
    extra = ", rating DOUBLE" * (options.min_rating is not None)
    db.run(
        f"""CREATE TABLE log (is_test BOOLEAN, is_header BOOLEAN, owner VARCHAR, item VARCHAR,
            time BIGINT{extra}{", event VARCHAR" * bool(options.events)})"""
    )
    finder, first = ColumnFinder(options, earlier or {}), None
    for is_test, each in enumerate((log, test)):
        for opening in [] if each is None else _sources(db, each, finder, bool(is_test)):
            with opening as source:
                columns = finder.find(source)
                first = first or _remark_on(source, columns)
                _check_alike(first, source.name, columns)
                append_rows(db, source, columns, options.time_format, is_test=bool(is_test))
    assert first is not None
    clicks = Clicks(first[1], db.count("log"), {})
    for key in ("since", "until", "gap", "valid_last", "test_last", "time_format"):
        if getattr(options, key) and not clicks.has_times:
            raise InputError(f"--{key.replace('_', '-')} needs times, and {first[0]} has none.")
    _check_values(db, clicks, options)
    _select_clicks(db, clicks, options, whole_test=log is not None)
    return clicks


def _sources(
    db: Database, log: Log, finder: ColumnFinder, is_test: bool
) -> Iterator[AbstractContextManager[Source]]:
    if isinstance(log, pa.Table):
        yield nullcontext(frame_source(db, log))
        return
    for number, file in enumerate(log, 1):
        label = f"{'test' if is_test else 'file'}{number}"
        yield file_source(db, file, label, finder)


def _remark_on(source: Source, columns: Columns) -> tuple[str, Columns]:
    used = [field for found in columns.fields.values() for field in found]
    others = [repr(field.name) for field in source.fields if field not in used]
    if source.first_row:
        _log.info("%s has no known header, so its first row is read as data.", source.name)
    if "time" not in columns.fields and others:
        _log.warning(
            "Warning: %s has no usual time column, so its rows are taken to be oldest first. If "
            "one of %s is the time, name it with --time-col.",
            *(source.name, ", ".join(others)),
        )
    return source.name, columns


def _check_alike(first: tuple[str, Columns], name: str, columns: Columns) -> None:
    if differing := sorted(first[1].fields.keys() ^ columns.fields.keys()):
        raise InputError(f"Only one of {first[0]} and {name} has a {differing[0]} column.")


def _check_values(db: Database, clicks: Clicks, options: PrepareOptions) -> None:
    owner, names = clicks.columns.owner, clicks.columns.names
    roles = {role: "owner" if role == owner else role for role in clicks.columns.fields}
    counts = ", ".join(f"count({column})" for column in roles.values())
    [(earliest, latest, *filled)] = db.rows(f"SELECT min(time), max(time), {counts} FROM log")
    if not clicks.rows:
        raise InputError("The log has no rows.")
    for role, values in zip(roles, filled, strict=True):
        if not values:
            raise InputError(f"The log has no value in its {role} column, {names[role]!r}.")
    if clicks.has_times and not _LIKELY[0] < earliest <= latest < _LIKELY[1]:
        _log.warning(
            "Warning: the times run from %s to %s. Numbers are read as Unix time. Give "
            "--time-format if they have another unit or form, or cut with --since and --until.",
            *map(format_time, (earliest, latest)),
        )
    for id_, rows in db.rows(
        r"""SELECT owner, count(*) FROM log WHERE strlen(owner) < 5 AND owner >= 'N'
        AND lower(owner) IN ('null', 'none', 'nan', 'na', 'n/a', '\n') GROUP BY 1"""
    ):
        _log.warning(
            "Warning: %d rows form one %s, %r. If that means none, leave the field empty.",
            *(rows, owner, id_),
        )
    if options.events:
        present = [event for (event,) in db.rows("SELECT DISTINCT event FROM log ORDER BY 1")]
        lacking = [e for e in options.events if e.lower() not in map(str.lower, map(str, present))]
        message = f"no row has the event type {' or '.join(map(repr, lacking))}. The types are: "
        message += f"{', '.join(repr(event) for event in present[:30] if event)}."
        if lacking == options.events:
            raise InputError(message[0].upper() + message[1:])
        if lacking:
            _log.warning("Warning: %s", message)


def _select_clicks(
    db: Database, clicks: Clicks, options: PrepareOptions, *, whole_test: bool
) -> None:
    """With `whole_test`, the window of time leaves a given test split alone."""
    reasons = {"repeated_header": "is_header"}
    if options.events:
        kept = db.bind([event.lower() for event in options.events])
        reasons["other_event"] = f"NOT list_contains({kept}, lower(event))"
    needed = ["owner" if role == clicks.columns.owner else role for role in clicks.columns.fields]
    reasons["missing_value"] = " OR ".join(f"{column} IS NULL" for column in needed)
    outside = [
        f"time {sign} {parse_time(moment)}"
        for sign, moment in (("<", options.since), (">=", options.until))
        if moment
    ]
    if outside:
        reasons["outside_time_window"] = (
            f"NOT (is_test AND {whole_test}) AND ({' OR '.join(outside)})"
        )
    cases = " ".join(f"WHEN {test} THEN {n}" for n, test in enumerate(reasons.values(), 1))
    reason = f"CASE {cases} ELSE 0 END"
    counts = dict(db.rows(f"SELECT {reason}, count(*) FROM log GROUP BY 1"))
    clicks.dropped |= {name: counts.get(n, 0) for n, name in enumerate(reasons, 1)}
    db.run(
        f"""CREATE VIEW clicks AS SELECT is_test, rowid AS row, owner, item,
            {"time" if clicks.has_times else "rowid"} AS time
            {", rating" * (options.min_rating is not None)}
        FROM log {f"WHERE {reason} = 0" * (clicks.kept < clicks.rows)}"""
    )
