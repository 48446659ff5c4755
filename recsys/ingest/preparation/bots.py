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
    """A test log may reuse the training log's session ids, so each log is counted apart."""
    sizes = "SELECT is_test, owner, count(*) AS size FROM clicks GROUP BY ALL"
    bots = f"{sizes} HAVING size > {limits.SESSION_CLICKS}"
    _drop(db, clicks, bots, "is_test, owner", "session", "clicks")


def drop_users_with_many_clicks(db: Database, clicks: Clicks) -> None:
    """Call this before pauses cut a user's clicks into sessions, each of which may be short.

    The limit grows with the median user, since in years of listening most users are past it.
    """
    bots = f"""WITH sizes AS MATERIALIZED (SELECT owner, count(*) AS size FROM clicks GROUP BY ALL)
        FROM sizes WHERE size > {limits.USER_CLICKS}
            AND size > {limits.TIMES_THE_MEDIAN} * (SELECT quantile_disc(size, 0.5) FROM sizes)"""
    _drop(db, clicks, bots, "owner", clicks.columns.owner, "clicks")


def drop_users_with_many_items(db: Database, clicks: Clicks) -> None:
    """Repeats don't count: a user's rows of one item are a single interaction."""
    busy = f"SELECT owner FROM clicks GROUP BY ALL HAVING count(*) > {limits.USER_ITEMS}"
    bots = f"""SELECT owner, count(DISTINCT item) AS size
        FROM clicks SEMI JOIN ({busy}) USING (owner)
        WHERE row >= 0 GROUP BY ALL HAVING size > {limits.USER_ITEMS}"""
    _drop(db, clicks, bots, "owner", "user", "items")


def _drop(db: Database, clicks: Clicks, bots: str, keys: str, kind: str, unit: str) -> None:
    """`bots` is a query for the `keys` and the `size` of each bot.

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
