"""Group the `clicks` into sessions, so that each click's `owner` is a session id."""

import logging

from recsys.data.options import ALREADY_LEARNED
from recsys.data.times import parse_duration
from recsys.ingest.database import Database
from recsys.ingest.logs.clicks import Clicks

IN_ORDER = "(PARTITION BY is_test, owner ORDER BY time, row)"

_log = logging.getLogger(__name__)


def form_sessions(db: Database, clicks: Clicks) -> None:
    """Cut at long pauses, and drop immediate repeats. The third session of `ann` is `ann#3`.

    A warm start drops the sessions without a new click before numbering, except in a test log.
    """
    options, stays = clicks.options, f"is_test OR {clicks.is_new}"
    clicks.gap = options.gap
    if clicks.columns.owner == "user" and clicks.has_times:
        clicks.gap = options.gap or clicks.columns.layout.gap
    elif clicks.columns.owner == "user":
        _log.info("The log has neither sessions nor times, so each user is one session.")
    if clicks.gap:
        starts = f"coalesce(time - lag(time) OVER own > {parse_duration(clicks.gap)}, true)"
        numbered = f"""SELECT *, sum(starts::INTEGER) OVER (own ROWS UNBOUNDED PRECEDING) AS number
            FROM (SELECT *, {starts} AS starts FROM clicks WINDOW own AS {IN_ORDER})
            WINDOW own AS {IN_ORDER}"""
        if clicks.learned_until is not None:
            numbered = f"""SELECT * REPLACE (number - first + 1 AS number) FROM (
                SELECT *, min(number) FILTER ({stays}) OVER (PARTITION BY is_test, owner) AS first
                FROM ({numbered})
            ) WHERE number >= first"""
        named = "owner || '#' || number AS owner"
        replace_clicks(
            db, f"SELECT is_test, row, item, time, {named}{clicks.of_events} FROM ({numbered})"
        )
    elif clicks.learned_until is not None:
        new = f"SELECT is_test, owner FROM clicks WHERE {stays}"
        replace_clicks(db, f"FROM clicks SEMI JOIN ({new}) USING (is_test, owner)")
    if clicks.learned_until is not None:
        clicks.count_dropped(db.count("clicks"), ALREADY_LEARNED)
    if options.drop_repeats:
        replace_clicks(db, f"FROM clicks QUALIFY NOT {is_repeat(clicks, IN_ORDER)}")
        clicks.count_dropped(db.count("clicks"), "immediate_repeat")


def is_repeat(clicks: Clicks, window: str) -> str:
    """SQL that is true for a click with the item and the kind of event of the one before it."""
    same = (f"{name} = lag({name}) OVER {window}" for name in ("item", *clicks.event_columns))
    return f"coalesce({' AND '.join(same)}, false)"


def replace_clicks(db: Database, query: str) -> None:
    db.run(
        f"""CREATE TABLE next AS {query}; DROP VIEW clicks; DROP TABLE log;
        ALTER TABLE next RENAME TO log; CREATE VIEW clicks AS FROM log"""
    )
