"""Make the owner of each of the `clicks` a session."""

import logging

from recsys.data.database import Database
from recsys.data.logs.read import Clicks
from recsys.data.times import parse_duration

IN_ORDER = "(PARTITION BY is_test, owner ORDER BY time, row)"

_log = logging.getLogger(__name__)


def form_sessions(db: Database, clicks: Clicks) -> None:
    """Cut at long pauses, and drop immediate repeats. The third session of `ann` is `ann#3`."""
    options = clicks.options
    clicks.gap = options.gap
    if clicks.columns.owner == "user" and clicks.has_times:
        clicks.gap = options.gap or clicks.columns.layout.gap
    elif clicks.columns.owner == "user":
        _log.info("The log has neither sessions nor times, so each user is one session.")
    if clicks.gap:
        starts = f"coalesce(time - lag(time) OVER own > {parse_duration(clicks.gap)}, true)"
        replace_clicks(
            db,
            f"""SELECT is_test, row, item, time,
                owner || '#' || sum(starts::INTEGER) OVER (own ROWS UNBOUNDED PRECEDING) AS owner
            FROM (SELECT *, {starts} AS starts FROM clicks WINDOW own AS {IN_ORDER})
            WINDOW own AS {IN_ORDER}""",
        )
    if options.drop_repeats:
        replace_clicks(db, f"FROM clicks QUALIFY item IS DISTINCT FROM lag(item) OVER {IN_ORDER}")
        clicks.keep(db.count("clicks"), "immediate_repeat")


def replace_clicks(db: Database, query: str) -> None:
    db.run(
        f"""CREATE TABLE next AS {query}; DROP VIEW clicks; DROP TABLE log;
        ALTER TABLE next RENAME TO log; CREATE VIEW clicks AS FROM log"""
    )
