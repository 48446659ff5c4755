"""Sort the table `log` into click order, which breaks ties between equal times."""

from dataclasses import replace

from recsys.data.column_names import USUAL, spellings
from recsys.data.times import SECOND
from recsys.ingest.database import Database
from recsys.ingest.logs.clicks import Clicks

_MOST = 0.95
_MANY_SESSIONS = 20
_MAX_POSITION = 10**6
_ORDERS_OF_A_USER = 1.2


def take_times_as_positions(db: Database, clicks: Clicks) -> None:
    """If most sessions' times restart at 0 or 1, treat them as positions: sort, and drop them."""
    [(first, last)] = db.rows("SELECT min(time), max(time) FROM log")
    if first not in (0, SECOND) or not first < last <= _MAX_POSITION * SECOND:
        return
    starts = f"SELECT min(time) <= {SECOND} AS restarts FROM log GROUP BY is_test, owner"
    is_called_time = spellings(clicks.columns.fields["time"][0].name) & USUAL["time"]
    least = _MANY_SESSIONS if is_called_time else 2
    if not db.value(f"SELECT count(*) >= {least} AND avg(restarts::INTEGER) > 0.8 FROM ({starts})"):
        return
    _sort(db, "is_test, max(rowid) OVER (PARTITION BY is_test, owner), time, rowid")
    db.run("UPDATE log SET time = NULL")
    fields = dict(clicks.columns.fields)
    fields["position"] = fields.pop("time")
    extras = {role: field for role, field in clicks.columns.extras.items() if role != "position"}
    clicks.columns = replace(clicks.columns, fields=fields, extras=extras)
    name = clicks.columns.names["position"]
    clicks.guesses.append(f"{name!r} is a position, so it orders rows but is not used as a time.")


def follow_positions(db: Database, clicks: Clicks) -> None:
    """Break ties in time by the position column, if its values are mostly consecutive."""
    group = "is_test, owner, time"
    counted = f"""SELECT max(position) - min(position) + 1 = count(*) AS counts
        FROM log GROUP BY {group} HAVING count(*) > 1"""
    if db.value(f"SELECT avg(coalesce(counts, false)::INTEGER) > 0.5 FROM ({counted})"):
        _sort(db, f"is_test, max(rowid) OVER (PARTITION BY {group}), position, rowid")
        clicks.guesses.append(
            f"{clicks.columns.extras['position'].name!r} orders the rows that have the same time."
        )


def join_orders(db: Database, clicks: Clicks) -> None:
    """Give the rows of each of a user's orders its last time, which makes them one visit."""
    moved = db.value(
        """UPDATE log SET time = last FROM (
            SELECT is_test, owner, "order", max(time) AS last FROM log
            WHERE "order" IS NOT NULL GROUP BY ALL HAVING min(time) < last
        ) orders WHERE log.is_test = orders.is_test AND log.owner = orders.owner
            AND log."order" = orders."order" AND time < last"""
    )
    if moved:
        name = clicks.columns.extras["order"].name
        clicks.guesses.append(
            f"{name!r} names orders, so {moved:,} rows get their order's last time."
        )


def order_column(db: Database) -> str | None:
    """The column of `log` that groups users' rows into orders, if some order has several rows.

    A list of items counts as an order, unless users have about one each: that is a whole history.
    """
    present = db.connection.table("log").columns
    for name, least in (("order", 0), ("basket", _ORDERS_OF_A_USER)):
        orders = f"""SELECT is_test, owner, count(*) AS size FROM log WHERE "{name}" IS NOT NULL
            GROUP BY is_test, owner, "{name}\""""
        are_orders = f"max(size) > 1 AND count(*) > {least} * count(DISTINCT (is_test, owner))"
        if name in present and db.value(f"SELECT {are_orders} FROM ({orders})"):
            return f'"{name}"'
    return None


def reverse_newest_first(db: Database, clicks: Clicks, files: list[int]) -> bool:
    """Reverse those `files` that are sorted newest first. Returns whether any was.

    The direction is judged from consecutive rows of one session or user, or from all rows if few
    are consecutive.
    """
    steps = """SELECT file, time - lag(time) OVER () AS step, file = lag(file) OVER () AS is_next,
        hash(owner) = lag(hash(owner)) OVER () AS is_own FROM log"""
    falls = "avg((step < 0)::INTEGER)"
    falling = db.rows(
        f"""SELECT file, if(avg(is_own::INTEGER) > 0.1, {falls} FILTER (is_own), {falls})
        FROM ({steps}) WHERE is_next AND step <> 0 GROUP BY file"""
    )
    if not (turned := sorted({file for file, share in falling if share >= _MOST} & set(files))):
        return False
    order = f"is_test, file, if(list_contains({db.bind(turned)}, file), -rowid, rowid)"
    if len(turned) == len(falling):  # The files may be pages of one export.
        order = "is_test, min(time) OVER (PARTITION BY file), -rowid"
    _sort(db, order)
    which = "The log is" if len(turned) == len(falling) else f"{len(turned):,} of the files are"
    clicks.guesses.append(
        f"{which} newest first, so rows with the same time are read from the bottom up."
    )
    return True


def _sort(db: Database, order: str) -> None:
    db.run(
        f"""CREATE TABLE sorted AS FROM log ORDER BY {order};
        DROP TABLE log; ALTER TABLE sorted RENAME TO log"""
    )
