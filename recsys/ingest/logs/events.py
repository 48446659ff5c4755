"""Classify a log's event types: those that block an item, show interest, or are targets."""

from collections import Counter
from collections.abc import Iterable, Sequence

from recsys.core.errors import InputError
from recsys.core.warning_list import warn
from recsys.data.actions import MOST_ACTIONS, action_numbers, is_barring
from recsys.data.inherited_options import Earlier
from recsys.ingest.database import Database
from recsys.ingest.logs.clicks import Clicks

KINDS_LISTED = 30
_KINDS_JUDGED = 10_000
_SHOWN_SHARE, _SHOWN_CLICKS = 0.2, 20  # least share and count of clicks that impressions precede


def count_kinds(db: Database) -> dict[str, int]:
    """The rows of each kind of event in the table `log`, as it is spelled, commonest first."""
    if "event" not in db.connection.table("log").columns:
        return {}
    counts = f"""SELECT event, count(*) FROM log WHERE event IS NOT NULL
        GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT {_KINDS_JUDGED}"""
    return dict(db.rows(counts))


def is_one_of(db: Database, kinds: Iterable[str]) -> str:
    """SQL that is true for a row of the table `log` whose event is one of these spellings."""
    listed = list(kinds)
    return f"coalesce(list_contains({db.bind(listed)}, event), false)" if listed else "false"


def check_names(clicks: Clicks, kinds: Iterable[str], earlier: Earlier) -> None:
    """Refuse a misspelt name. A later log may well lack a kind that its run has seen."""
    present = sorted(kinds)
    known = {*map(str.lower, present), *earlier.actions, *earlier.bar_events}
    listed = ", ".join(repr(kind[:60]) for kind in present[:KINDS_LISTED])
    for key in ("target_events", "bar_events"):
        for name in () if key in earlier.options else getattr(clicks.options, key) or ():
            if name not in known:
                raise InputError(
                    f"No row has the event type {name!r} of --{key.replace('_', '-')}. "
                    f"The types are: {listed or 'none'}."
                )
    wanted = clicks.options.events or []
    if lacking := [name for name in wanted if name.lower() not in map(str.lower, present)]:
        message = f"no row has the event type {' or '.join(map(repr, lacking))}. "
        message += f"The types are: {listed}."
        if lacking == wanted:
            raise InputError(message[0].upper() + message[1:])
        warn("%s", message)


def barring_kinds(clicks: Clicks, kinds: Iterable[str]) -> list[str]:
    """Return the event types that block an item.

    The default names don't apply under `--events` or `--keep no_interest`.
    """
    options = clicks.options
    if options.bar_events is None and (options.events or "no_interest" in options.keep):
        return []
    others = (kind for kind in kinds if kind.lower() not in (options.target_events or ()))
    return [kind for kind in others if is_barring(kind, options.bar_events)]


def number_events(db: Database, clicks: Clicks, actions: Sequence[str] | None) -> dict[str, str]:
    """Set `clicks.actions`, and return SQL for the columns `action` and `is_target`."""
    if not clicks.options.has_actions:
        return {}
    kinds = {k: n for k, n in count_kinds(db).items() if k.lower() not in clicks.bar_events}
    targets, columns = clicks.options.target_events, {}
    clicks.actions = _commonest(kinds, targets or ()) if actions is None else list(actions)
    if len(clicks.actions) > 1:
        numbers = dict(
            zip(kinds, action_numbers(list(kinds), clicks.actions).tolist(), strict=True)
        )
        other = MOST_ACTIONS - 1 if len(clicks.actions) == MOST_ACTIONS else 0
        cases = (f"WHEN event = {db.bind(k)} THEN {n}" for k, n in numbers.items() if n != other)
        number = f"CASE WHEN event IS NULL THEN 0 {' '.join(cases)} ELSE {other} END"
        columns["action"] = f"({number if kinds else 0})::TINYINT"
    if targets:
        columns["is_target"] = is_one_of(db, (kind for kind in kinds if kind.lower() in targets))
    return columns


def set_bars_aside(db: Database, clicks: Clicks, every_row: str) -> None:
    """Make the view `clicks`, and the table `bars` (owner, item, time, row), from `every_row`.

    A bar is left out if its user shows interest in the item at that very time, in a later row.
    """
    db.run(
        f"""CREATE VIEW clicks AS SELECT * EXCLUDE (is_barring) FROM ({every_row})
        WHERE NOT is_barring"""
    )
    clicks.count_dropped(db.count("clicks"), "no_interest")
    if clicks.options.needs_users:
        db.run(
            f"""INSERT INTO bars SELECT owner, item, time, row
            FROM (FROM ({every_row}) WHERE is_barring) bar ANTI JOIN clicks
                ON bar.owner = clicks.owner AND bar.item = clicks.item
                AND bar.time = clicks.time AND bar.row < clicks.row"""
        )
        if clicks.options.bar_events is None:
            _drop_impressions(db, clicks)


def _drop_impressions(db: Database, clicks: Clicks) -> None:
    """Stop an event type from blocking items if it precedes many clicks, as impressions do."""
    kinds = db.rows(
        f"""WITH earliest AS (
            SELECT event, bars.owner, bars.item, min(bars.time) AS time
            FROM bars JOIN log ON bars.row = log.rowid GROUP BY ALL
        ) SELECT event FROM earliest JOIN clicks USING (owner, item)
        WHERE earliest.time < clicks.time GROUP BY 1
        HAVING count(*) >= {max(_SHOWN_SHARE * clicks.kept, _SHOWN_CLICKS)} ORDER BY 1"""
    )
    for (kind,) in kinds:
        db.run(
            f"DELETE FROM bars WHERE row IN (SELECT rowid FROM log WHERE {is_one_of(db, [kind])})"
        )
        clicks.bar_events = [name for name in clicks.bar_events if name != kind.lower()]
        clicks.impressions.append(kind.lower())
        clicks.guesses.append(
            f"The event {kind[:60]!r} often comes before a click on its item, so it bars no item "
            "(--bar-events)."
        )


def _commonest(kinds: dict[str, int], targets: Sequence[str]) -> list[str]:
    """Return the event types in lower case, commonest first. Targets keep their own index."""
    counts = Counter[str]()
    for kind, rows in kinds.items():
        counts[kind.lower()] += rows
    names = [name for name, _ in counts.most_common()]
    if len(names) > MOST_ACTIONS:
        own = sorted(names, key=lambda name: name not in targets)[: MOST_ACTIONS - 1]
        names.sort(key=lambda name: name not in own)
    return names[:MOST_ACTIONS]
