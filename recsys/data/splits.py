"""Filter sessions, split them by time, number the items and deal the sessions to shards."""

from dataclasses import dataclass
from functools import partial

import duckdb

from recsys.data.dataset import SPLITS
from recsys.data.options import PrepareOptions
from recsys.errors import InputError

LANES = 64
"""The most shards that a split has, and so the most workers that training can keep busy."""


@dataclass(frozen=True)
class Outcome:
    rows: int
    dropped: dict[str, int]
    items: int
    users: int | None = None


def count_rows(db: duckdb.DuckDBPyConnection, query: str) -> int:
    return int(db.sql(f"SELECT count(*) FROM {query}").fetchall()[0][0])


def check_splits(
    db: duckdb.DuckDBPyConnection,
    outcome: Outcome,
    options: PrepareOptions,
    given_test: bool,
    content: str,
) -> None:
    """Refuse a split that is asked for and has no row in `dealt`. `content` describes the log."""
    wanted = (True, options.valid_fraction > 0, given_test or options.test_fraction > 0)
    for number, name in enumerate(SPLITS):
        if wanted[number] and not count_rows(db, f"dealt WHERE split = {number}"):
            reasons = ", ".join(f"{n:,} for {why}" for why, n in outcome.dropped.items() if n)
            optional = name == "valid" or (name == "test" and not given_test)
            raise InputError(
                f"The {name} split is empty. The log has {outcome.rows:,} rows and {content}. "
                f"Rows dropped: {reasons or 'none'}."
                + optional
                * f" Change --{name}-fraction: 0 means no such split."
            )


def split_sessions(
    db: duckdb.DuckDBPyConnection, options: PrepareOptions, *, given_test: bool
) -> Outcome:
    """Turn the view `clicks` (is_test, row, session, item, time) into the tables for writing.

    They are `items` (number, id, count) and `dealt` (split, shard, slot, session, item, time,
    row), in which `split` is a position in `SPLITS`.
    """
    count = partial(count_rows, db)
    db.execute(
        """CREATE VIEW whole AS FROM clicks
        WHERE session IS NOT NULL AND item IS NOT NULL AND time IS NOT NULL;

        CREATE TABLE sessions AS SELECT is_test, session,
            row_number() OVER (ORDER BY is_test, max(time), max(row)) AS age
        FROM whole GROUP BY is_test, session HAVING count(*) > 1"""
    )
    sessions = count("sessions WHERE NOT is_test")
    before_test = sessions if given_test else sessions - round(sessions * options.test_fraction)
    train = before_test - round(before_test * options.valid_fraction)
    db.execute(
        f"""CREATE TABLE placed AS SELECT age, item, time, row,
            (age > {train})::TINYINT + (age > {before_test})::TINYINT AS split
        FROM whole JOIN sessions USING (is_test, session);

        CREATE TABLE items AS SELECT item AS id,
            count(*) FILTER (split < 2) >= {options.min_item_count} AS known,
            count(*) FILTER (split = 0) AS count,
            (row_number() OVER (ORDER BY known DESC, count DESC, id) - 1)::INTEGER AS number
        FROM placed GROUP BY item;

        CREATE VIEW kept AS SELECT age, split, number, time, row
        FROM placed JOIN items ON item = id
        WHERE known OR (split > 0 AND NOT {options.drop_unknown});

        -- Hash order makes every row group a random sample of its split.
        CREATE TABLE slots AS SELECT age, session,
            row_number() OVER (PARTITION BY split ORDER BY md5_number(session), age) - 1 AS slot
        FROM (SELECT age, split FROM kept GROUP BY ALL HAVING count(*) > 1)
        JOIN sessions USING (age);

        CREATE TABLE dealt AS
        SELECT split, (slot % {LANES})::TINYINT AS shard, slot, session, number AS item, time, row
        FROM kept JOIN slots USING (age) ORDER BY split, shard"""
    )
    rows, whole, placed, kept, dealt = map(count, ("clicks", "whole", "placed", "kept", "dealt"))
    dropped = {
        "missing_value": rows - whole,
        "rare_or_unknown_item": placed - kept,
        "single_click_session": whole - placed + kept - dealt,
    }
    outcome = Outcome(rows, dropped, count("items WHERE known"))
    check_splits(db, outcome, options, given_test, f"{sessions:,} sessions of two clicks or more")
    return outcome
