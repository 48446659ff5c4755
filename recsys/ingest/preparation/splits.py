"""Split rows by time, and check the splits. All tasks share this."""

import math
from collections.abc import Callable

import numpy as np

from recsys.core.errors import InputError
from recsys.data.manifest import SPLITS
from recsys.data.options import BOT, PrepareOptions
from recsys.data.times import parse_duration
from recsys.ingest.database import Database
from recsys.ingest.logs.clicks import Clicks


def last_time(db: Database, table: str) -> int | None:
    """The latest `time` of a table, ignoring a few strays such as those of a wrong clock.

    Strays follow a pause of over an hour that is longer than any before it, or one of over a day.
    """
    rows = db.count(table)
    few = max(rows // 100, min(math.ceil(rows / 10), 20))
    latest = db.table(f"SELECT time FROM {table} ORDER BY time DESC LIMIT {few + 1}")
    if not len(times := latest["time"].to_numpy()[::-1]):
        return None
    hour, day = parse_duration("1h"), parse_duration("1d")
    usual = db.value(
        f"""SELECT coalesce(max(pause), 0) + 1 FROM (
            SELECT hour - lag(hour) OVER (ORDER BY hour) AS pause
            FROM (SELECT DISTINCT time // {hour} AS hour FROM {table} WHERE time <= {times[0]})
        )"""
    )
    is_last = np.append(np.diff(times) > min(usual * hour, day), True)
    return int(times[is_last.argmax()])


def time_split(
    db: Database,
    table: str,
    options: PrepareOptions,
    *,
    given_test: bool,
    cut: Callable[[int, int], int] = lambda wanted, rows: wanted,
) -> tuple[int, int]:
    """Return how many of the oldest rows of `table` train, and how many train or validate.

    `table` has (is_test, time). `cut(wanted, rows)` moves a fraction's cut to the nearest allowed.
    """
    own = f"{table} WHERE NOT is_test"
    rows, end = db.count(own), None
    if options.test_last:
        end = (last_time(db, table) or 0) - parse_duration(options.test_last)
        rows = db.count(f"{own} AND time <= {end}")
    elif not given_test:
        rows = cut(rows - round(rows * options.test_fraction), rows)
    if options.valid_last:
        if end is None:
            oldest = f"(SELECT time FROM {own} ORDER BY time LIMIT {rows})"
            end = last_time(db, oldest) or 0
        return db.count(f"{own} AND time <= {end - parse_duration(options.valid_last)}"), rows
    return cut(rows - round(rows * options.valid_fraction), rows), rows


def nearest_cut(db: Database, table: str) -> Callable[[int, int], int]:
    """Return a `cut` for `time_split` that keeps groups whole, from their `rows_so_far`."""

    def cut(wanted: int, rows: int) -> int:
        """The cut of the first `rows` that is nearest to `wanted`, with a group on each side."""
        if wanted in (0, rows):
            return wanted
        cuts = db.rows(
            f"""SELECT rows_so_far FROM {table} WHERE rows_so_far < {rows}
            ORDER BY abs(rows_so_far - {wanted}), rows_so_far LIMIT 1"""
        )
        return int(cuts[0][0]) if cuts else rows

    return cut


def check_splits(
    db: Database, clicks: Clicks, given: set[str], content: str, table: str = "split_rows"
) -> None:
    """Refuse a split that is asked for and has no row in `table`.

    `given` has "train" and "test" for the logs that were given, and `content` describes them.
    What is new to a warm start may be too little to hold any out: a quiet day is no error.
    """
    options, is_cold = clicks.options, clicks.learned_until is None
    validates, tests = (is_cold and f for f in (options.valid_fraction, options.test_fraction))
    wanted = ("train" in given, validates, "test" in given or tests)
    for number, name in enumerate(SPLITS):
        if wanted[number] and not db.count(f"(FROM {table} WHERE split = {number} LIMIT 1)"):
            reasons = ", ".join(f"{n:,} for {why}" for why, n in clicks.dropped.items() if n)
            advice = ""
            if durations := [s for s in SPLITS[1:] if getattr(options, f"{s}_last")]:
                advice = f" Change {' or '.join(f'--{split}-last' for split in durations)}."
            elif name != "train" and name not in given:
                advice = f" Change --{name}-fraction: 0 means no such split."
            if clicks.dropped.get(BOT):
                advice += " If the largest sessions or users are not bots, give --keep bot."
            raise InputError(
                f"The {name} split is empty. The log has {clicks.rows:,} rows and {content}. "
                f"Rows dropped: {reasons or 'none'}.{advice}"
            )
