"""Filter users' interactions, split them, and number the users and the items."""

from functools import partial

import duckdb

from recsys.data.options import PrepareOptions
from recsys.data.splits import Outcome, check_splits, count_rows
from recsys.errors import InputError


def split_users(
    db: duckdb.DuckDBPyConnection, options: PrepareOptions, *, given_test: bool
) -> Outcome:
    """Turn the view `clicks` (is_test, row, user, item, time, maybe rating) into tables.

    They are `items` (number, id, count), `users` (number, id), `disliked` (user, item) and `dealt`
    (split, user, item, time, row), in which `split` is a position in `SPLITS`.
    """
    count = partial(count_rows, db)
    liked = "true" if options.min_rating is None else f"rating >= {options.min_rating!r}::DOUBLE"
    db.execute(
        f"""CREATE VIEW whole AS FROM clicks WHERE COLUMNS(*) IS NOT NULL;
        CREATE VIEW liked AS FROM whole WHERE {liked};
        -- A pair counts from its first time: a held-out repeat would be masked as seen.
        CREATE TABLE pairs AS FROM liked
        QUALIFY row_number() OVER (PARTITION BY user, item ORDER BY is_test, time, row) = 1"""
    )
    rows, whole, liked_rows, pairs = map(count, ("clicks", "whole", "liked", "pairs"))
    if options.split == "time" and not given_test:  # The test's rows must have no say in the core.
        db.execute(
            f"""UPDATE pairs SET is_test = true WHERE row IN (
                SELECT row FROM pairs ORDER BY time DESC, row DESC
                LIMIT {round(pairs * options.test_fraction)}
            )"""
        )
    _keep_core(db, options.k_core, max(options.k_core, options.min_item_count))
    core = count("pairs")
    if liked_rows < whole and not liked_rows:
        raise InputError(f"--min-rating {options.min_rating:g} leaves none of {whole:,} rows.")
    if pairs and not count("pairs WHERE NOT is_test"):
        raise InputError(
            f"--k-core {options.k_core} and --min-item-count {options.min_item_count} leave none "
            f"of {pairs:,} interactions. Lower them."
        )

    # Leave-one-out has no moment before the test split, so its catalogue is the whole log's.
    db.execute(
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
    dropped = {
        "missing_value": rows - whole,
        "low_rating": whole - liked_rows,
        "repeated_pair": liked_rows - pairs,
        "rare_user_or_item": pairs - core,
        "unknown_user_or_item": core - count("dealt"),
    }
    outcome = Outcome(rows, dropped, count("items WHERE known"), count("users WHERE known"))
    several = count("(SELECT user FROM pairs GROUP BY user HAVING count(*) > 2)")
    check_splits(db, outcome, options, given_test, f"{several:,} users of three items or more")
    return outcome


def _keep_core(db: duckdb.DuckDBPyConnection, of_user: int, of_item: int) -> None:
    """Removing a user can make an item rare, and the reverse, so this repeats."""
    rare = " OR ".join(
        f"{key} IN (SELECT {key} FROM pairs WHERE NOT is_test GROUP BY 1 HAVING count(*) < {least})"
        for key, least in (("user", of_user), ("item", of_item))
    )
    while db.execute(f"DELETE FROM pairs WHERE NOT is_test AND ({rare})").fetchall()[0][0]:
        pass


def _split(db: duckdb.DuckDBPyConnection, options: PrepareOptions, given_test: bool) -> str:
    """An SQL expression for the split of each row of `pairs`."""
    if options.split == "time":
        rows = count_rows(db, "pairs WHERE NOT is_test")
        train = rows - round(rows * options.valid_fraction)
        age = "row_number() OVER (ORDER BY is_test, time, row)"
        return f"({age} > {train})::TINYINT + is_test::TINYINT"
    tests = int(options.test_fraction > 0 and not given_test)
    validates = int(options.valid_fraction > 0)
    from_end = "row_number() OVER (PARTITION BY is_test, user ORDER BY time DESC, row DESC)"
    return f"""CASE WHEN is_test THEN 2 WHEN count(*) OVER (PARTITION BY is_test, user) < 3 THEN 0
        WHEN {from_end} <= {tests} THEN 2
        WHEN {from_end} <= {tests + validates} THEN 1 ELSE 0 END"""
