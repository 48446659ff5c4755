"""Separate a warm start's new rows from those that its parent has trained on.

A row is new if it is later than the parent's last click. It is also new if it *arrived late*: it is
slightly older, would have passed the parent's filters, and yet wasn't trained on.
"""

import pyarrow as pa

from recsys.data.options import ALREADY_LEARNED
from recsys.data.pairs import PAIRS
from recsys.data.stored.ids import COUNTS
from recsys.data.times import parse_duration
from recsys.data.warm_start.latest_clicks import CLICKS
from recsys.data.warm_start.learned_rows import LearnedRows
from recsys.data.warm_start.stored_visits import VISITS
from recsys.ingest.database import Database
from recsys.ingest.logs.clicks import Clicks
from recsys.ingest.logs.sessions import replace_clicks

_LATENESS = parse_duration("7d")


def leave_out(
    db: Database, clicks: Clicks, learned: LearnedRows | None, *, was_cut: bool = False
) -> None:
    """Set up the tables with which splitting drops `learned` rows. An untimed log is all new.

    Rows up to `clicks.learned_until` are certainly old. The functions below decide on the others.
    `was_cut` says that sessions already have the numbered names that `--gap` gives.
    """
    if learned is None or learned.until is None or not clicks.has_times:
        return
    if ALREADY_LEARNED in clicks.options.keep:
        return
    tables = {
        "learned_items": pa.table({"id": learned.items.ids}),
        "learned_pairs": PAIRS.empty_table() if learned.pairs is None else learned.pairs,
        "learned_clicks": CLICKS.empty_table() if learned.clicks is None else learned.clicks,
        "learned_rare": COUNTS.empty_table() if learned.rare is None else learned.rare,
        "learned_visits": learned.visits.learned_table()
        if learned.visits
        else VISITS.empty_table(),
    }
    for name, table in tables.items():
        db.connection.register(name, table)
    db.run(f"SET VARIABLE last_click = {learned.until}; SET VARIABLE was_cut = {was_cut}")
    clicks.learned_until = learned.until
    # A log that ends before the parent's is a stale one or another shop's, and has no late rows.
    goes_on = db.count(f"clicks WHERE NOT is_test AND {clicks.is_new}")
    if goes_on and learned.first is not None:
        bounds = learned.until - _LATENESS, learned.first - 1, learned.unrecorded_until
        clicks.learned_until = min(learned.until, max(b for b in bounds if b is not None))


def new_interaction(clicks: Clicks) -> str:
    """SQL that is true for a row (user, item, time) which a collaborative warm start may take."""
    if clicks.learned_until is None:
        return "true"
    options, late = clicks.options, [clicks.is_new, "(user, item) NOT IN (FROM learned_pairs)"]
    if options.k_core > 1 or options.min_item_count > 1 or options.top_items:
        late += [f"{key} IN (SELECT {key} FROM learned_pairs)" for key in PAIRS.names]
    return f"(time >= getvariable('last_click') OR {' AND '.join(late)})"


def new_visit_rows(clicks: Clicks, rows: str) -> str:
    """SQL for those of the `rows` (is_test, user, item, time) that a history warm start takes.

    An old row that the parent's filters would have dropped doesn't count as a late arrival.
    """
    options, late = clicks.options, [clicks.is_new]
    if options.min_item_count > 1 or options.k_core > 1 or options.top_items:
        late.append("item IN (FROM learned_items)")
    if options.k_core > 1:
        late.append("user IN (SELECT user FROM learned_visits)")
    return f"""(FROM {rows}) ANTI JOIN learned_visits USING (user, item, time)
        WHERE is_test OR time >= getvariable('last_click') OR {" AND ".join(late)}"""


def mark_new_clicks(db: Database, clicks: Clicks) -> str:
    """Drop a warm start's sessions that have no new click. Returns SQL that is true for a new one.

    A session is learned up to its last click that the parent remembers. It takes two such clicks,
    since another visitor may have clicked the same item at the same time. An old row that the
    parent's filters would have dropped doesn't count as a late arrival.
    """
    if clicks.learned_until is None:
        return "true"
    options, passes = clicks.options, "true"
    if options.min_item_count > 1 or options.top_items:
        passes = "item IN (FROM learned_items)"
    db.run(
        f"""CREATE TABLE marks AS SELECT is_test, owner, min(time) AS began, min(row) AS first_row,
            count(*) < {options.min_session_length} AS is_short, max(time) AS ended,
            greatest(
                {clicks.learned_until},
                if(count(*) FILTER (remembered) > 1, max(time) FILTER (remembered), NULL),
                max(time) FILTER (is_older AND NOT passes),
                if(count(*) FILTER (passes) < {options.min_session_length},
                    max(time) FILTER (is_older), NULL)
            ) AS until
        FROM (
            SELECT *, {passes} AS passes, time <= getvariable('last_click') AS is_older
            FROM clicks LEFT JOIN (SELECT DISTINCT *, true AS remembered FROM learned_clicks)
                USING (item, time)
        ) GROUP BY is_test, owner;
        DELETE FROM marks WHERE ended <= until AND NOT is_test"""
    )
    name = "owner"
    if clicks.gap or db.value("SELECT getvariable('was_cut')"):
        # Names decide the order of examples, so the sessions that are left out take no number.
        visitor = "regexp_replace(owner, '[0-9]+$', '')"
        order = f"PARTITION BY is_test, {visitor} ORDER BY is_short, began, first_row"
        name = f"{visitor} || row_number() OVER ({order})"
    replace_clicks(
        db,
        f"""SELECT clicks.* REPLACE (name AS owner), is_test OR time > until AS is_new
        FROM clicks JOIN (SELECT *, {name} AS name FROM marks) USING (is_test, owner)""",
    )
    clicks.count_dropped(db.count("clicks"), ALREADY_LEARNED)
    return "is_new"
