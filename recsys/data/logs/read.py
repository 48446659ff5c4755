"""Read logs into the view `clicks`, leaving out and counting the rows that aren't clicks."""

import logging
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass

import pyarrow as pa

from recsys.data.database import Database
from recsys.data.inherited_options import Earlier
from recsys.data.logs.checks import check_alike, check_values, remark_on
from recsys.data.logs.columns import FILTERS, ColumnFinder, Columns
from recsys.data.logs.formats import file_source, frame_source
from recsys.data.logs.locations import Log
from recsys.data.logs.rows import append_rows
from recsys.data.logs.source import Source
from recsys.data.options import PrepareOptions
from recsys.data.times import parse_time
from recsys.errors import InputError

_OF_TIMES = ("since", "until", "gap", "valid_last", "test_last", "time_format")

_log = logging.getLogger(__name__)


@dataclass
class Clicks:
    """What is known of `clicks` (is_test, row, owner, item, time, maybe rating).

    `row` is a click's place in the logs, and is also its `time` in a log without times.
    """

    columns: Columns
    options: PrepareOptions  # without the inherited ones that lapsed
    rows: int
    dropped: dict[str, int]
    gap: str | None = None  # that sessions were cut at
    learned_until: int | None = None  # in a warm start, the time up to which rows aren't new

    @property
    def has_times(self) -> bool:
        return "time" in self.columns.fields

    @property
    def liked(self) -> str:
        """SQL that is true for a row whose rating is high enough."""
        least = self.options.min_rating
        return "true" if least is None else f"rating >= {least!r}::DOUBLE"

    @property
    def is_new(self) -> str:
        """SQL that is true for a row later than the last click of a warm start's parent.

        An interaction of that very time may be new too, as where times are whole days.
        """
        later = ">" if self.options.task == "session" else ">="
        return "true" if self.learned_until is None else f"time {later} {self.learned_until}"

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
    earlier: Earlier | None = None,
) -> Clicks:
    earlier = earlier or Earlier()
    extra = ", rating DOUBLE" * (options.min_rating is not None)
    db.run(
        f"""CREATE TABLE log (is_test BOOLEAN, is_header BOOLEAN, owner VARCHAR, item VARCHAR,
            time BIGINT{extra}{", event VARCHAR" * bool(options.events)})"""
    )
    finder, first = ColumnFinder(options, earlier), None
    for is_test, each in enumerate((log, test)):
        for opening in [] if each is None else _sources(db, each, finder, bool(is_test)):
            with opening as source:
                columns = finder.find(source)
                if first is None:
                    first = source, columns
                    remark_on(source, columns)
                check_alike(*first, source, columns)
                append_rows(db, source, columns, options.time_format, is_test=bool(is_test))
    assert first is not None
    options = _applicable(options, earlier, *first)
    check_values(db, *first, options)
    clicks = Clicks(first[1], options, db.count("log"), {})
    _select_clicks(db, clicks, whole_test=log is not None)
    return clicks


def _sources(
    db: Database, log: Log, finder: ColumnFinder, is_test: bool
) -> Iterator[AbstractContextManager[Source]]:
    if isinstance(log, pa.Table):
        yield frame_source(db, log)
        return
    for number, file in enumerate(log, 1):
        label = f"{'test' if is_test else 'file'}{number}"
        yield file_source(db, file, label, finder)


def _applicable(
    options: PrepareOptions, earlier: Earlier, source: Source, columns: Columns
) -> PrepareOptions:
    needs = dict.fromkeys(_OF_TIMES, "time") | {key: role for role, key in FILTERS.items()}
    lapsed: dict[str, None] = {}
    for key, role in needs.items():
        if getattr(options, key) is None or role in columns.fields:
            continue
        option = f"--{key.replace('_', '-')}"
        if key not in earlier.options:
            raise InputError(f"{option} needs times, and {source.name} has none.")
        _log.info("%s has no %s column, so the run's %s doesn't apply.", source.name, role, option)
        lapsed[key] = None
    return options.model_copy(update=lapsed)


def _select_clicks(db: Database, clicks: Clicks, *, whole_test: bool) -> None:
    """With `whole_test`, the window of time leaves a given test split alone."""
    options, reasons = clicks.options, {"repeated_header": "is_header"}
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
