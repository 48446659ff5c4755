"""Filter users' rows, split them by whole visits, and number the users and the items."""

from recsys.core.errors import InputError
from recsys.data.options import ALREADY_LEARNED, PrepareOptions
from recsys.ingest.database import Database
from recsys.ingest.logs.clicks import Clicks
from recsys.ingest.preparation.bots import drop_users_with_many_clicks, drop_users_with_many_items
from recsys.ingest.preparation.new_rows import new_visit_rows
from recsys.ingest.preparation.splits import check_splits, nearest_cut, time_split
from recsys.ingest.preparation.users import (
    choose_split,
    drop_low_ratings,
    keep_core,
    leave_one_out,
    with_listed,
)


def split_visits(db: Database, clicks: Clicks, given: set[str]) -> None:
    """Split the `clicks`, and make the tables that `write_visits` reads.

    They are `items` (number, id, count, known), `users` (number, id), `split_rows` (split, user,
    item, time, step, row, any `event_columns`) and `targets` (split, user, time, step, is_known,
    is_repeat), in which `split` is a position in `SPLITS`. A visit is the rows of one user, time
    and step.

    A warm start needs the tables `learned_items` (id) and `learned_visits` (user, item, time).
    """
    choose_split(clicks)
    if clicks.untimed_orders:
        raise InputError(
            "The log has orders but no times, so a row would be predicted from the rest of its own "
            "order. Name the time column with --time-col, or use --task session. To treat each row "
            "as a visit anyway, give --split leave-one-out."
        )
    options, given_test = clicks.options, "test" in given
    is_warm = clicks.learned_until is not None
    drop_users_with_many_clicks(db, clicks)
    drop_users_with_many_items(db, clicks)
    _find_rows(db, clicks)
    if options.split == "time":  # Split first, so that held-out rows don't affect the k-core.
        _hold_out_latest(db, options, given_test)
    _filter(db, clicks)
    if options.split == "leave-one-out":
        split = leave_one_out(options, given_test)
        db.run(f"CREATE OR REPLACE TABLE pairs AS SELECT * REPLACE ({split} AS split) FROM pairs")
    # Leave-one-out has no global cut-off time, so every item of the log is in the vocabulary.
    knows_all = options.split == "leave-one-out" and not given_test
    known = "true" if knows_all else "split <= 0"
    _find_targets(db, clicks, known)
    if is_warm and not db.count("targets WHERE split = 0"):  # Too little is new to hold any out.
        db.run("UPDATE pairs SET split = 0 WHERE NOT is_test")
        _filter(db, clicks)
        _find_targets(db, clicks, known)
    # The rows of users' first visits give nothing to learn, but a run stores them for later.
    nothing_new = is_warm and not db.count("targets WHERE split = 0")
    db.run(
        f"""CREATE TABLE items AS SELECT item AS id, bool_or({known}) AND NOT {nothing_new} known,
            count(*) FILTER (split = 0) AS count,
            (row_number() OVER (ORDER BY known DESC, count DESC, id) - 1)::INTEGER AS number
        FROM ({with_listed("pairs")}) GROUP BY item;

        CREATE TABLE users AS
        SELECT user AS id, (row_number() OVER (ORDER BY id) - 1)::INTEGER AS number
        FROM usable GROUP BY user;

        CREATE TABLE split_rows AS
        SELECT split, users.number AS user, items.number AS item, time, step, row{clicks.of_events}
        FROM usable JOIN users ON usable.user = users.id JOIN items ON usable.item = items.id"""
    )
    clicks.count_dropped(db.count("split_rows"), "unknown_item")
    if not nothing_new:
        several = db.count("(FROM visits SELECT user GROUP BY user HAVING count(*) > 1)")
        content = f"{several:,} users with more than one visit"
        if options.target_events:
            content += f", and {db.count('pairs WHERE is_target'):,} rows of --target-events"
        # A log that only tests may continue the histories that a run has stored.
        check_splits(db, clicks, given, content, "targets" if "train" in given else "split_rows")


def _find_rows(db: Database, clicks: Clicks) -> None:
    """Make the table `pairs`: the liked rows that are new, in split 0 or a test log's."""
    rows = drop_low_ratings(db, clicks)
    if clicks.learned_until is None:
        db.run(
            """CREATE TABLE learned_items (id VARCHAR);
            CREATE TABLE learned_visits (user VARCHAR, item VARCHAR, time BIGINT)"""
        )
    else:
        rows = new_visit_rows(clicks, rows)
        clicks.count_dropped(db.count(rows), ALREADY_LEARNED)
    step = "0" if clicks.options.split == "time" else "row"
    # Of an item's events in one visit, the rarest kind stays. It is a target if any of them is.
    events = "".join(f", max({name}) AS {name}" for name in clicks.event_columns)
    db.run(
        f"""CREATE TABLE pairs AS SELECT is_test, user, item, time, {step} AS step, min(row) AS row,
            2 * is_test::TINYINT AS split{events}
        FROM {rows} GROUP BY ALL;
        CREATE VIEW visits AS SELECT DISTINCT is_test, user, time, step FROM pairs"""
    )
    clicks.count_dropped(db.count("pairs"), "repeated_in_visit")


def _hold_out_latest(db: Database, options: PrepareOptions, given_test: bool) -> None:
    """Move the latest visits of `pairs` to the held-out splits. Those of one time stay together."""
    db.run(
        """CREATE TABLE moments AS SELECT time, sum(count(*)) OVER (ORDER BY time) AS rows_so_far
        FROM visits WHERE NOT is_test GROUP BY time"""
    )
    cut = nearest_cut(db, "moments")
    train, before_test = time_split(db, "visits", options, given_test=given_test, cut=cut)
    db.run(
        f"""UPDATE pairs SET split = 1 + (rows_so_far > {before_test})::TINYINT FROM moments
        WHERE NOT is_test AND pairs.time = moments.time AND rows_so_far > {train}"""
    )


def _filter(db: Database, clicks: Clicks) -> None:
    """Drop the training rows of rare users and items."""
    options, is_warm = clicks.options, clicks.learned_until is not None
    before = db.count("pairs WHERE split = 0")
    keep_core(db, options, "learned_visits" if is_warm else None)
    if before and not is_warm and not db.count("pairs WHERE split = 0"):
        raise InputError(
            f"--k-core {options.k_core} and --min-item-count {options.min_item_count} leave none "
            f"of {before:,} training rows. Lower them."
        )
    clicks.count_dropped(db.count("pairs"), "rare_user_or_item")


def _find_targets(db: Database, clicks: Clicks, known: str) -> None:
    """Make the table `targets`, and the view `usable`: the `pairs` that --drop-unknown leaves.

    A visit is an example if it is wholly of one split, and its user has an earlier one. Training
    sees only the rows that it may learn from. `known` is SQL for a row that makes its item known.
    """
    db.run(
        f"""CREATE OR REPLACE TABLE known_items AS
        SELECT item FROM ({with_listed("pairs")}) WHERE {known} UNION FROM learned_items;

        CREATE OR REPLACE VIEW usable AS FROM pairs
        WHERE item IN (FROM known_items) OR NOT {clicks.options.drop_unknown}"""
    )
    earlier = "0" if clicks.options.split == "time" else "-1"
    rows = f"""SELECT *, item IN (FROM known_items) AS is_known FROM (
        SELECT split, user, item, time, step, {clicks.target} AS is_target FROM usable
        UNION ALL SELECT -1, user, item, time, {earlier}, false FROM learned_visits
    )"""

    def targets(visible: str, wanted: str) -> str:
        return f"""SELECT split, user, time, step, is_known,
            rank() OVER (PARTITION BY user, item ORDER BY time, step) > 1 AS is_repeat
        FROM ({rows}) WHERE {visible}
        WINDOW visit AS (PARTITION BY user, time, step)
        QUALIFY {wanted} AND is_target AND min(split) OVER visit = max(split) OVER visit
            AND rank() OVER (PARTITION BY user ORDER BY time, step) > 1"""

    training, held_out = (
        targets("split <= 0 AND is_known", "split = 0"),
        targets("true", "split > 0"),
    )
    db.run(f"CREATE OR REPLACE TABLE targets AS ({training}) UNION ALL ({held_out})")
