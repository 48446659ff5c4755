"""Read logs into the view `clicks`: load them, resolve owners and times, and drop non-clicks."""

import logging
from itertools import islice

from recsys.core.errors import InputError
from recsys.data.inherited_options import Earlier
from recsys.data.options import NOT_CLICKS, PrepareOptions
from recsys.data.vocabulary import Vocabularies, Vocabulary
from recsys.ingest.columns.finder import FILTERS
from recsys.ingest.database import Database
from recsys.ingest.files.locations import Log
from recsys.ingest.logs import checks, events, not_clicks, row_order
from recsys.ingest.logs.clicks import Clicks
from recsys.ingest.logs.float_ids import respell_floats
from recsys.ingest.logs.load import Loaded, Loader, guesses_about
from recsys.ingest.logs.visitors import settle_owners

_OF_TIMES = ("since", "until", "gap", "valid_last", "test_last", "time_format")

_log = logging.getLogger(__name__)


def read_clicks(
    db: Database,
    log: Log | None,
    test: Log | None,
    options: PrepareOptions,
    earlier: Earlier | None = None,
    *,
    known: Vocabularies | None = None,
    is_exact: bool = False,
    for_lists: bool = False,
) -> Clicks:
    """Read a log and a test log, either of which may be missing, into the view `clicks`.

    `earlier` and `known` are the rules and the ids of the run that they are read for.

    `is_exact` skips the cleaning, for a log that recsys wrote. `for_lists` says that the log is the
    input of `recommend`.
    """
    earlier = earlier or Earlier()
    logs = {label: each for label, each in (("file", log), ("test", test)) if each is not None}
    loaded = Loader(db, logs, options, earlier).load()
    first = loaded[0].source
    clicks = Clicks(loaded[0].columns, options, db.count("log"))
    if not clicks.rows:
        raise InputError("The log has no rows.")
    _unset_inapplicable_options(clicks, earlier, first.name)
    clicks.guesses = guesses_about(loaded, logs)
    orders = (each.form.day_first for each in reversed(loaded) if each.form.day_first is not None)
    clicks.day_first = next(orders, earlier.day_first)
    clicks.drop(db, "repeated_header", "is_header")
    clicks.dropped |= dict.fromkeys(("missing_value", *NOT_CLICKS), 0)
    barring: list[str] = []
    if not is_exact and not all(each.source.is_exact for each in loaded):
        respell_floats(db, clicks, known, for_lists=for_lists)
        barring = _choose_events(db, clicks, earlier)
        _clean(db, clicks, loaded, known.users if known else None)
        _unset_inapplicable_options(
            clicks, earlier, first.name
        )  # The times may have been positions.
    not_clicks.drop_outside_window(db, clicks, spares_test=log is not None)
    checks.point_out_times(db, first, clicks)
    numbered = events.number_events(
        db, clicks, earlier.actions if for_lists or log is None else None
    )
    if barring:
        numbered["is_barring"] = events.is_one_of(db, barring)
    _create_view(db, clicks, numbered, keeps_bars=for_lists)
    return clicks


def _choose_events(db: Database, clicks: Clicks, earlier: Earlier) -> list[str]:
    """Count the event types, and drop the irrelevant ones. Returns those that block an item."""
    kinds = events.count_kinds(db)
    clicks.events = {kind[:60]: rows for kind, rows in islice(kinds.items(), events.KINDS_LISTED)}
    events.check_names(clicks, kinds, earlier)
    barring = events.barring_kinds(clicks, kinds)
    if clicks.options.bar_events is None:
        clicks.impressions = list(earlier.impressions)
    if shown := [kind for kind in barring if kind.lower() in clicks.impressions]:
        clicks.drop(db, "no_interest", events.is_one_of(db, shown))
        barring = [kind for kind in barring if kind not in shown]
    clicks.bar_events = sorted({kind.lower() for kind in barring})
    not_clicks.drop_other_events(db, clicks, list(kinds))
    return barring


def _create_view(
    db: Database, clicks: Clicks, of_events: dict[str, str], *, keeps_bars: bool
) -> None:
    rating = "" if clicks.options.min_rating is None else ", rating"
    present = db.connection.table("log").columns
    users = [role for role in ("user", "anonymous") if role in present]
    clicks.has_visitors = clicks.columns.owner == "session" and bool(users)
    visitor = f', "{users[0]}" AS visitor' if clicks.has_visitors else ""
    more = "".join(f", {sql} AS {name}" for name, sql in of_events.items())
    if order := clicks.untimed_orders:
        last_row = f"max(rowid) OVER (PARTITION BY is_test, owner, {order})"
        more += f", if({order} IS NULL, rowid, {last_row}) AS order_end"
    rows = f"""SELECT is_test, rowid AS row, owner, item,
        {"time" if clicks.has_times else "rowid"} AS time{rating}{visitor}{more} FROM log"""
    clicks.event_columns = [name for name in of_events if keeps_bars or name != "is_barring"]
    db.run("CREATE TABLE bars (owner VARCHAR, item VARCHAR, time BIGINT, row BIGINT)")
    if keeps_bars or "is_barring" not in of_events:
        db.run(f"CREATE VIEW clicks AS {rows}")
    else:
        events.set_bars_aside(db, clicks, rows)


def _clean(db: Database, clicks: Clicks, loaded: list[Loaded], users: Vocabulary | None) -> None:
    """Resolve the owner and order of each row of the table `log`, and drop non-clicks."""
    columns = clicks.columns
    settle_owners(db, clicks, users)
    checks.check_filled(db, clicks)
    checks.point_out_lost_purchases(db, clicks)
    not_clicks.drop_incomplete(db, clicks)
    not_clicks.drop_returns(db, clicks)
    if clicks.has_times and columns.layout.lines == "rows":
        not_clicks.drop_stray_times(db, clicks)
        row_order.take_times_as_positions(db, clicks)
    if clicks.has_times and columns.layout.lines == "rows":
        flat = [n for n, each in enumerate(loaded) if not each.columns.fields["item"][0].is_list]
        turnable = [] if columns.layout.ties_in_order else flat
        is_turned = row_order.reverse_newest_first(db, clicks, turnable)
        not_clicks.drop_duplicates(db, clicks)
        if clicks.dropped["duplicate"] and not is_turned:  # Copies may have hidden the order.
            row_order.reverse_newest_first(db, clicks, turnable)
    if "position" in clicks.columns.extras:
        row_order.follow_positions(db, clicks)
    if clicks.options.keeps_orders_whole:
        if not clicks.has_times:
            clicks.untimed_orders = row_order.order_column(db)
        elif "order" in clicks.columns.extras:
            row_order.join_orders(db, clicks)


def _unset_inapplicable_options(clicks: Clicks, earlier: Earlier, name: str) -> None:
    """Unset the inherited options whose column the log lacks. A given one is an error."""
    needs = dict.fromkeys(_OF_TIMES, "time") | {key: role for role, key in FILTERS.items()}
    needs |= {
        key: "event" for key in ("target_events", "bar_events") if getattr(clicks.options, key)
    }
    lapsed, present = dict[str, None](), {*clicks.columns.fields, *clicks.columns.extras}
    for key, role in needs.items():
        if getattr(clicks.options, key) is None or role in present:
            continue
        option = f"--{key.replace('_', '-')}"
        if key not in earlier.options:
            need = "times" if role == "time" else "an event column (--event-col)"
            raise InputError(f"{option} needs {need}, and {name} has none.")
        _log.info("%s has no %s column, so the run's %s doesn't apply.", name, role, option)
        lapsed[key] = None
    clicks.options = clicks.options.model_copy(update=lapsed)
