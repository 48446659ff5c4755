"""Leave out the rows of the table `log` that aren't clicks, and count them by reason."""

import re

import numpy as np
import pyarrow as pa

from recsys.core.warning_list import warn
from recsys.data.column_names import words
from recsys.data.times import SECOND, format_time, parse_duration, parse_time
from recsys.ingest.columns.values import is_no_value
from recsys.ingest.database import Database
from recsys.ingest.logs.clicks import Clicks
from recsys.ingest.logs.events import KINDS_LISTED, is_one_of

STRAY_YEARS = 20

_NO_INTEREST = re.compile(
    r"""remov|delet|dislike|unlike|unfav|unwish|unsave|^(?!.*click).*impression
    |\b(return|refund|cancel+)(s|ed|ation)?\b
    |\bview\ (item\ list|promotion)|(list|promotion)\ viewed|\b(list|promo)\ view""",
    re.VERBOSE,
)
_HASHES_AT_ONCE = 2**23
_YEAR = 31_556_952 * SECOND


def drop_other_events(db: Database, clicks: Clicks, kinds: list[str]) -> None:
    """Keep the `kinds` of --events, or else all that show interest. Targets and bars stay too."""
    named = [*clicks.bar_events, *(clicks.options.target_events or ())]
    if wanted := clicks.options.events:
        kept = db.bind([*map(str.lower, wanted), *named])
        clicks.drop(db, "other_event", f"NOT list_contains({kept}, lower(event))")
        return
    others = (kind for kind in kinds if kind.lower() not in named)
    unwanted = [kind for kind in others if _NO_INTEREST.search(" ".join(words(kind)))]
    if unwanted and clicks.drop(db, "no_interest", is_one_of(db, unwanted)):
        listed = ", ".join(repr(kind[:60]) for kind in unwanted[:KINDS_LISTED])
        clicks.guesses.append(f"These events are no sign of interest: {listed} (--events).")


def drop_incomplete(db: Database, clicks: Clicks) -> None:
    """Drop the rows that lack a value, and those whose item is a word like `NULL`."""
    needed = ["owner" if role == clicks.columns.owner else role for role in clicks.columns.fields]
    clicks.drop(db, "missing_value", " OR ".join(f"{column} IS NULL" for column in needed))
    clicks.drop(db, "placeholder", is_no_value("item"))


def drop_returns(db: Database, clicks: Clicks) -> None:
    if "quantity" in db.connection.table("log").columns:
        clicks.drop(db, "return", "quantity")


def drop_stray_times(db: Database, clicks: Clicks) -> None:
    """Drop the rows whose times lie decades from the main period.

    That period has the most distinct times, so a default such as 1970 is dropped however many rows
    have it.
    """
    [(first, last)] = db.rows("SELECT min(time), max(time) FROM log")
    if first is None or last - first < STRAY_YEARS * _YEAR:
        return
    [(first, last)] = db.rows(
        f"""WITH years AS (
            SELECT min(time) AS first, max(time) AS last, count(DISTINCT time) AS times,
                count(*) AS rows FROM log GROUP BY time // {_YEAR}
        ), starts AS (
            SELECT *, first - lag(last) OVER (ORDER BY first) >= {STRAY_YEARS * _YEAR} AS starts
            FROM years
        ) SELECT min(first), max(last)
        FROM (SELECT *, count(*) FILTER (starts) OVER (ORDER BY first) AS run FROM starts)
        GROUP BY run ORDER BY sum(times) DESC, sum(rows) DESC, run DESC LIMIT 1"""
    )
    is_stray, rows = f"time NOT BETWEEN {first} AND {last}", clicks.kept
    times = db.value(f"SELECT count(DISTINCT time) FROM log WHERE {is_stray}")
    if (strays := clicks.drop(db, "stray_time", is_stray)) and times > max(rows / 20, 3):
        warn(
            "%d rows have times decades from the others, which run from %s to %s. They are left "
            "out. Do they have another form or unit?",
            *(strays, format_time(first), format_time(last)),
        )


def drop_outside_window(db: Database, clicks: Clicks, *, spares_test: bool) -> None:
    bounds = (("<", clicks.options.since), (">=", clicks.options.until))
    if outside := [f"time {sign} {parse_time(moment)}" for sign, moment in bounds if moment]:
        rows = f"NOT (is_test AND {spares_test}) AND ({' OR '.join(outside)})"
        clicks.drop(db, "outside_time_window", rows)


def drop_duplicates(db: Database, clicks: Clicks) -> None:
    """Of rows that are equal in every column, keep the first.

    Where times are hours, days or positions, two equal rows may well be two events.
    """
    is_fine = f"time % {parse_duration('15m')} <> 0 AND abs(time) > {1000 * SECOND}"
    if not db.value(f"SELECT 2 * count(*) FILTER ({is_fine}) >= count(*) FROM log"):
        return
    key = "is_test, owner, item, time, rest"
    # Hashes find the few candidates in far less time and memory than the ids would.
    db.run(f"CREATE TABLE hashes AS SELECT hash({key}) AS hash FROM log")
    parts, repeated = 1 + clicks.kept // _HASHES_AT_ONCE, []
    for part in range(parts):
        own = f"FROM hashes WHERE hash % {parts} = {part}"
        hashes = np.sort(db.table(own)["hash"].to_numpy())
        repeated.append(hashes[1:][hashes[1:] == hashes[:-1]])
    db.run("DROP TABLE hashes")
    if any(map(len, repeated)):
        db.connection.register("repeated", pa.table({"hash": np.concatenate(repeated)}))
        later = f"""SELECT rowid FROM log WHERE hash({key}) IN (FROM repeated)
            QUALIFY row_number() OVER (PARTITION BY {key} ORDER BY rowid) > 1"""
        clicks.drop(db, "duplicate", f"rowid IN ({later})")
