"""Measure the share of a log that comes from returning users, without preparing it."""

from typing import NamedTuple

from recsys.data.column_names import USUAL, spellings
from recsys.data.inherited_options import Earlier
from recsys.data.options import PrepareOptions
from recsys.data.times import parse_duration
from recsys.ingest.database import database
from recsys.ingest.files.locations import Log
from recsys.ingest.logs.clicks import Clicks
from recsys.ingest.logs.load import Loader
from recsys.ingest.logs.not_clicks import drop_other_events, drop_outside_window
from recsys.ingest.logs.row_order import order_column, take_times_as_positions
from recsys.ingest.logs.visitors import settle_owners


class Returning(NamedTuple):
    users: int  # with more than one visit. Without times, each row is a visit.
    share: float  # their share of the rows, not counting users with a single row
    has_times: bool
    has_sessions: bool  # whether the log has a column of sessions or orders too


def count_returning(log: Log, options: PrepareOptions) -> Returning:
    """Count the rows that the options select. A pause that would end a session ends a visit."""
    with database() as db:
        [first, *_] = Loader(db, {"file": log}, options, Earlier()).load()
        db.run("DELETE FROM log WHERE is_header OR item IS NULL")
        clicks = Clicks(first.columns, options, db.count("log"))
        if clicks.has_times:
            drop_outside_window(db, clicks, spares_test=False)
        if "event" in db.connection.table("log").columns:
            drop_other_events(db, clicks, [])
        selected = clicks.kept
        settle_owners(db, clicks, None)
        if clicks.has_times:
            take_times_as_positions(db, clicks)
        gap = parse_duration(clicks.columns.layout.gap)
        returns = f"max(pause) > {gap}" if clicks.has_times else "count(*) > 1"
        [(users, rows, single)] = db.rows(
            f"""SELECT count(*) FILTER (returns), coalesce(sum(rows) FILTER (returns), 0),
                count(*) FILTER (rows = 1)
            FROM (
                SELECT count(*) AS rows, {returns} AS returns FROM (
                    SELECT owner, time - lag(time) OVER (PARTITION BY owner ORDER BY time) AS pause
                    FROM log WHERE owner IS NOT NULL
                ) GROUP BY owner
            )"""
        )
        has_orders = not clicks.has_times and order_column(db) is not None
    names = (spellings(field.name) for field in first.source.fields)
    has_sessions = has_orders or any(each & USUAL["session"] for each in names)
    return Returning(users, rows / max(selected - single, 1), clicks.has_times, has_sessions)
