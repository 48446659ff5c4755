"""Filter users' interactions, split them, and number the users and the items."""

from recsys.data.database import Database
from recsys.data.logs.read import Clicks
from recsys.data.options import PrepareOptions
from recsys.data.preparation.splits import check_splits, time_split
from recsys.errors import InputError


def split_users(db: Database, clicks: Clicks, given: set[str]) -> None:
    """Turn the `clicks` into the tables for writing.

    They are `items` (number, id, count, known), `users` (number, id, known), `disliked` (user,
    item) and `dealt` (split, user, item, time, row), in which `split` is a position in `SPLITS`.
    """
    options, liked, given_test = clicks.options, clicks.liked, "test" in given
    if options.split == "time" and not clicks.has_times:
        raise InputError("--split time needs times, and the log has no time column.")
    db.run(
        f"""CREATE VIEW whole AS SELECT * RENAME (owner AS user) FROM clicks;
        -- A pair counts from its first time: a held-out repeat would be masked as seen.
        CREATE TABLE pairs AS FROM whole WHERE {liked}
        QUALIFY row_number() OVER (PARTITION BY user, item ORDER BY is_test, time, row) = 1"""
    )
    rated = clicks.kept
    clicks.keep(db.count(f"whole WHERE {liked}"), "low_rating")
    if rated and not clicks.kept:
        raise InputError(f"--min-rating {options.min_rating:g} leaves none of {rated:,} rows.")
    clicks.keep(pairs := db.count("pairs"), "repeated_pair")

    if options.split == "time" and not given_test:  # The test's rows must have no say in the core.
        _, before_test = time_split(db, "pairs", options, given_test=False)
        db.run(
            f"""UPDATE pairs SET is_test = true
            WHERE row IN (SELECT row FROM pairs ORDER BY time, row OFFSET {before_test})"""
        )
    before_core = db.count("pairs WHERE NOT is_test")
    _keep_core(db, options)
    clicks.keep(db.count("pairs"), "rare_user_or_item")
    if before_core and not db.count("pairs WHERE NOT is_test"):
        raise InputError(
            f"--k-core {options.k_core} and --min-item-count {options.min_item_count} leave none "
            f"of {pairs:,} interactions. Lower them."
        )

    # Leave-one-out has no moment before the test split, so its catalogue is the whole log's.
    db.run(
        f"""CREATE TABLE placed AS SELECT *, {_split(db, options, given_test)} AS split FROM pairs;

        CREATE TABLE items AS SELECT item AS id, bool_or(NOT is_test) AS known,
            count(*) FILTER (split = 0) AS count,
            (row_number() OVER (ORDER BY known DESC, count DESC, id) - 1)::INTEGER AS number
        FROM placed GROUP BY item;

        CREATE TABLE users AS SELECT user AS id, bool_or(split = 0) AS known,
            (row_number() OVER (ORDER BY known DESC, id) - 1)::INTEGER AS number
        FROM placed GROUP BY user;

        CREATE TABLE dealt AS SELECT split, users.number AS user, items.number AS item, time, row
        FROM placed JOIN users ON placed.user = users.id JOIN items ON placed.item = items.id
        WHERE (users.known AND items.known) OR NOT {options.drop_unknown};

        CREATE VIEW disliked AS SELECT DISTINCT users.number AS user, items.number AS item
        FROM whole JOIN users ON whole.user = users.id JOIN items ON whole.item = items.id
        WHERE NOT ({liked}) AND users.known AND items.known"""
    )
    clicks.keep(db.count("dealt"), "unknown_user_or_item")
    several = db.count("(SELECT user FROM pairs GROUP BY user HAVING count(*) > 2)")
    check_splits(db, clicks, given, f"{several:,} users of three items or more")


def _keep_core(db: Database, options: PrepareOptions) -> None:
    """Removing a user can make an item rare, and the reverse, so this repeats."""
    own = "FROM pairs WHERE NOT is_test"
    if options.top_items:
        top = f"SELECT item {own} GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT {options.top_items}"
        db.run(f"DELETE {own} AND item NOT IN ({top})")
    least = {"user": options.k_core, "item": max(options.k_core, options.min_item_count)}
    rare = " OR ".join(
        f"{key} IN (SELECT {key} {own} GROUP BY 1 HAVING count(*) < {count})"
        for key, count in least.items()
    )
    while db.value(f"DELETE {own} AND ({rare})"):
        pass


def _split(db: Database, options: PrepareOptions, given_test: bool) -> str:
    """An SQL expression for the split of each row of `pairs`."""
    if options.split == "time":
        train, _ = time_split(db, "pairs", options, given_test=True)
        age = "row_number() OVER (ORDER BY is_test, time, row)"
        return f"({age} > {train})::TINYINT + is_test::TINYINT"
    tests = int(options.test_fraction > 0 and not given_test)
    validates = int(options.valid_fraction > 0)
    from_end = "row_number() OVER (PARTITION BY is_test, user ORDER BY time DESC, row DESC)"
    return f"""CASE WHEN is_test THEN 2 WHEN count(*) OVER (PARTITION BY is_test, user) < 3 THEN 0
        WHEN {from_end} <= {tests} THEN 2
        WHEN {from_end} <= {tests + validates} THEN 1 ELSE 0 END"""
