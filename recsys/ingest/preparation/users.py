"""Filter users' interactions, split them, and number the users and the items."""

from recsys.core.errors import InputError
from recsys.data.options import ALREADY_LEARNED, PrepareOptions
from recsys.ingest.database import Database
from recsys.ingest.logs.clicks import Clicks
from recsys.ingest.preparation.bots import drop_users_with_many_items
from recsys.ingest.preparation.new_rows import new_interaction
from recsys.ingest.preparation.splits import check_splits, nearest_cut, time_split


def split_users(db: Database, clicks: Clicks, given: set[str]) -> None:
    """Split the `clicks`, and make the tables that `write_interactions` reads.

    They are `items` (number, id, count, known), `users` (number, id, known), `disliked` (user, item
    and time, by id) and `split_rows` (split, user, item, time, row), in which `split` is a position
    in `SPLITS`. A warm start needs the table `learned_pairs` (user, item).
    """
    choose_split(clicks)
    options, liked, given_test = clicks.options, clicks.liked, "test" in given
    is_warm = clicks.learned_until is not None
    drop_users_with_many_items(db, clicks)
    _find_pairs(db, clicks)
    pairs = clicks.kept
    if options.split == "time":  # Split first, so that held-out rows don't affect the k-core.
        _hold_out_latest(db, options, given_test)
    before_core = db.count("pairs WHERE split = 0")
    is_filtered = options.top_items or max(options.k_core, options.min_item_count) > 1
    db.run(
        f"CREATE TABLE unfiltered AS SELECT user, item, time FROM pairs WHERE {bool(is_filtered)}"
    )
    keep_core(db, options, "learned_pairs" if is_warm else None)
    trains = db.count("pairs WHERE split = 0") > 0
    # Nothing is new, or nothing that the filters let a model learn.
    nothing_new = (
        is_warm and not trains and (before_core or not db.count("pairs WHERE NOT is_test"))
    )
    if nothing_new:
        db.run("DELETE FROM pairs WHERE NOT is_test; DELETE FROM listed")
    elif before_core and not trains:
        raise InputError(
            f"--k-core {options.k_core} and --min-item-count {options.min_item_count} leave none "
            f"of {pairs:,} interactions. Lower them."
        )
    clicks.count_dropped(db.count("pairs"), "rare_user_or_item")

    # Leave-one-out has no global cut-off time, so every item of the log is in the vocabulary.
    knows_all = options.split == "leave-one-out" and not given_test
    split = "split" if options.split == "time" else leave_one_out(options, given_test)
    if clicks.untimed_orders:
        split = _leave_one_order_out(options, given_test)
    db.run(
        f"""CREATE TABLE assigned AS SELECT * REPLACE ({split} AS split) FROM pairs;

        CREATE TABLE items AS SELECT item AS id, bool_or(split <= 0 OR {knows_all}) AS known,
            count(*) FILTER (split = 0) AS count,
            (row_number() OVER (ORDER BY known DESC, count DESC, id) - 1)::INTEGER AS number
        FROM ({with_listed("assigned")}) GROUP BY item;

        CREATE TABLE users AS SELECT user AS id, bool_or(split = 0) AS known,
            (row_number() OVER (ORDER BY known DESC, id) - 1)::INTEGER AS number
        FROM assigned GROUP BY user;

        CREATE TABLE split_rows AS
        SELECT split, users.number AS user, items.number AS item, time, row
        FROM assigned JOIN users ON assigned.user = users.id JOIN items ON assigned.item = items.id
        WHERE (users.known AND items.known) OR NOT {options.drop_unknown};

        -- What the filters removed is hidden like a low rating, in case its item joins later.
        CREATE VIEW disliked AS SELECT user, item, max(time) AS time FROM (
            SELECT user, item, time FROM whole WHERE NOT ({liked}) AND {new_interaction(clicks)}
            UNION ALL FROM unfiltered ANTI JOIN pairs USING (user, item) WHERE {trains}
        ) GROUP BY user, item"""
    )
    clicks.count_dropped(db.count("split_rows"), "unknown_user_or_item")
    if nothing_new:
        return
    if options.split == "time":
        orders = db.count("(SELECT DISTINCT user, time FROM pairs)")
        content = f"{orders:,} orders (a user's rows with the same time)"
    elif clicks.untimed_orders:
        several = db.count(
            "(SELECT 1 FROM pairs GROUP BY user HAVING count(DISTINCT order_end) > 2)"
        )
        content = f"{several:,} users of three orders or more (see --split leave-one-out)"
    else:
        several = db.count("(SELECT user FROM pairs GROUP BY user HAVING count(*) > 2)")
        content = f"{several:,} users of three items or more"
    check_splits(db, clicks, given, content)


def with_listed(rows: str) -> str:
    """SQL for the `item` and `split` of these rows, and for the `listed` items in split -1."""
    return f"SELECT item, split FROM {rows} UNION ALL SELECT id, -1 FROM listed"


def choose_split(clicks: Clicks) -> None:
    """Unless one was asked for, split by time where the log has times."""
    if clicks.options.split == "time" and not clicks.has_times:
        raise InputError(
            "The log has no time column, and a split by time needs times. Without --split time "
            "and fractions above 0, each user's last items are held out."
        )
    if clicks.options.split == "auto":
        usual = "time" if clicks.has_times else "leave-one-out"
        clicks.options = clicks.options.model_copy(update={"split": usual})


def drop_low_ratings(db: Database, clicks: Clicks) -> str:
    """Make the view `whole`, of the `clicks` with their `user`. Returns SQL for its liked rows."""
    rated = clicks.kept
    db.run("CREATE VIEW whole AS SELECT * RENAME (owner AS user) FROM clicks")
    clicks.count_dropped(db.count(rows := f"whole WHERE {clicks.liked}"), "low_rating")
    if clicks.learned_until is None and rated and not clicks.kept:
        least = clicks.options.min_rating
        raise InputError(f"--min-rating {least:g} leaves none of {rated:,} rows.")
    return rows


def _find_pairs(db: Database, clicks: Clicks) -> None:
    """Make the table `pairs`: a row for each liked pair that is new, in split 0 or a test log's."""
    rows = drop_low_ratings(db, clicks)
    if clicks.learned_until is not None:
        rows = f"""whole ANTI JOIN learned_pairs USING (user, item)
            WHERE {clicks.liked} AND (is_test OR {new_interaction(clicks)})"""
        clicks.count_dropped(db.count(rows), ALREADY_LEARNED)
    db.run(
        f"""-- A pair counts from its first time: a held-out repeat would be masked as seen.
        CREATE TABLE pairs AS SELECT *, 2 * is_test::TINYINT AS split FROM {rows}
        QUALIFY row_number() OVER (PARTITION BY user, item ORDER BY is_test, time, row) = 1"""
    )
    clicks.count_dropped(db.count("pairs"), "repeated_pair")


def _hold_out_latest(db: Database, options: PrepareOptions, given_test: bool) -> None:
    """Move the latest orders of `pairs` to the held-out splits, each order whole."""
    db.run(
        """CREATE TABLE orders AS SELECT user, time,
            sum(count(*)) OVER (ORDER BY time, min(row)) AS rows_so_far
        FROM pairs WHERE NOT is_test GROUP BY user, time"""
    )
    cut = nearest_cut(db, "orders")
    train, before_test = time_split(db, "pairs", options, given_test=given_test, cut=cut)
    db.run(
        f"""UPDATE pairs SET split = 1 + (rows_so_far > {before_test})::TINYINT FROM orders
        WHERE NOT is_test AND pairs.user = orders.user AND pairs.time = orders.time
            AND rows_so_far > {train}"""
    )


def keep_core(db: Database, options: PrepareOptions, learned: str | None) -> None:
    """Apply the k-core filter: drop rare users and items repeatedly until none is left.

    In a warm start, the parent's rows count too. They are the table `learned`.
    An item that is dropped leaves the table `listed` as well.
    """
    own = counted = "FROM pairs WHERE split = 0"
    db.run(f"CREATE OR REPLACE TABLE clicked AS FROM listed WHERE id IN (SELECT item {own})")
    if learned:
        counted = f"FROM (SELECT user, item {own} UNION ALL SELECT user, item FROM {learned})"
    if options.top_items:
        ranked = f"SELECT item {counted} GROUP BY 1 ORDER BY count(*) DESC, 1"
        db.run(f"DELETE {own} AND item NOT IN ({ranked} LIMIT {options.top_items})")
    least = {"user": options.k_core, "item": max(options.k_core, options.min_item_count)}
    rare = " OR ".join(
        f"{key} IN (SELECT {key} {counted} GROUP BY 1 HAVING count(*) < {count})"
        for key, count in least.items()
    )
    while db.value(f"DELETE {own} AND ({rare})"):
        pass
    db.run(f"DELETE FROM listed WHERE id IN (FROM clicked EXCEPT SELECT item {own})")


def leave_one_out(options: PrepareOptions, given_test: bool) -> str:
    """An SQL expression for the split of each row of `pairs`.

    With --target-events, each held-out split begins at a target, and has no other.
    """
    tests = int(options.test_fraction > 0 and not given_test)
    validates = int(options.valid_fraction > 0)
    own, backwards = "PARTITION BY is_test, user", "ORDER BY time DESC, row DESC"
    size, from_end = f"count(*) OVER ({own})", f"row_number() OVER ({own} {backwards})"
    if options.target_events:
        size = f"count(*) FILTER (is_target) OVER ({own})"
        from_end = (
            f"count(*) FILTER (is_target) OVER ({own} {backwards}) + (NOT is_target)::INTEGER"
        )
    return f"""CASE WHEN is_test THEN 2 WHEN {size} < 3 THEN 0
        WHEN {from_end} <= {tests} THEN 2
        WHEN {from_end} <= {tests + validates} THEN 1 ELSE 0 END"""


def _leave_one_order_out(options: PrepareOptions, given_test: bool) -> str:
    """Like `leave_one_out`, but each user's last orders are held out whole."""
    tests = int(options.test_fraction > 0 and not given_test)
    held_out = tests + int(options.valid_fraction > 0)
    from_start, from_end = (
        f"dense_rank() OVER (PARTITION BY is_test, user ORDER BY order_end {direction})"
        for direction in ("ASC", "DESC")
    )
    return f"""CASE WHEN is_test THEN 2 WHEN {from_start} = 1 THEN 0
        WHEN {from_end} <= {tests} THEN 2 WHEN {from_end} <= {held_out} THEN 1 ELSE 0 END"""
