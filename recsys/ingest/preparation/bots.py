"""Leave out the sessions and users that are too large to be a person's.

A bot is left out whole. Cut to the limit, it would still outweigh a small log's test split.
"""

from recsys.core import limits
from recsys.core.errors import quoted
from recsys.core.warning_list import warn
from recsys.data.options import BOT
from recsys.ingest.database import Database
from recsys.ingest.logs.clicks import Clicks
from recsys.ingest.logs.sessions import replace_clicks


def drop_long_sessions(db: Database, clicks: Clicks) -> None:
    """Drop overlong sessions. Each log is counted apart, since a test log may reuse ids."""
    sizes = "SELECT is_test, owner, count(*) AS size FROM clicks GROUP BY ALL"
    bots = f"{sizes} HAVING size > {limits.SESSION_CLICKS}"
    _drop(db, clicks, bots, "is_test, owner", "session", "clicks")


def drop_users_with_many_clicks(db: Database, clicks: Clicks) -> None:
    """Drop users with too many clicks. Call it before their clicks are cut into sessions.

    The limit grows with the median user, since in years of listening most users are past it.
    """
    bots = f"""WITH sizes AS MATERIALIZED (SELECT owner, count(*) AS size FROM clicks GROUP BY ALL)
        FROM sizes WHERE size > {limits.USER_CLICKS}
            AND size > {limits.TIMES_THE_MEDIAN} * (SELECT quantile_disc(size, 0.5) FROM sizes)"""
    _drop(db, clicks, bots, "owner", clicks.columns.owner, "clicks")


def drop_users_with_many_items(db: Database, clicks: Clicks) -> None:
    """Drop users with too many distinct items."""
    busy = f"SELECT owner FROM clicks GROUP BY ALL HAVING count(*) > {limits.USER_ITEMS}"
    bots = f"""SELECT owner, count(DISTINCT item) AS size
        FROM clicks SEMI JOIN ({busy}) USING (owner)
        WHERE row >= 0 GROUP BY ALL HAVING size > {limits.USER_ITEMS}"""
    _drop(db, clicks, bots, "owner", "user", "items")


def _drop(db: Database, clicks: Clicks, bots: str, keys: str, kind: str, unit: str) -> None:
    """Drop the rows of the `bots`, a query for each one's `keys` and `size`, and warn of them.

    Rows that are numbered below 0 are a run's own histories and no part of the log, so they stay.
    """
    clicks.dropped.setdefault(BOT, 0)
    if BOT in clicks.options.keep:
        return
    db.run(f"CREATE OR REPLACE TABLE bots AS {bots}")
    if not (count := db.count("bots")):
        return
    replace_clicks(db, f"FROM clicks WHERE row < 0 OR ({keys}) NOT IN (SELECT {keys} FROM bots)")
    clicks.keep(db.count("clicks"), BOT)
    [(largest, size)] = db.rows("SELECT owner, size FROM bots ORDER BY size DESC, owner LIMIT 1")
    others = f", and so are {count - 1:,} more" if count > 1 else ""
    warn(
        "the %s %s has %s %s, so it is left out as a bot%s. --keep bot keeps bots.",
        *(kind, quoted(largest), f"{size:,}", unit, others),
    )
