"""Resolve each row's session or user, where ids are missing, placeholders or shared."""

from recsys.data.times import parse_duration
from recsys.data.vocabulary import Vocabulary
from recsys.ingest.columns.values import is_no_value
from recsys.ingest.database import Database
from recsys.ingest.logs.clicks import Clicks

_MAY_MEAN_NONE = r"(?i)-1|[-0]+|\{[-0]+\}|guest|anonymous|anon|unknown|na"
_FIRST_LETTERS = tuple(map(ord, "agnu{"))
_TIMES_THE_ROWS, _QUANTILE = 10, 0.999
_LOGIN_PAUSE = parse_duration("30m")


def settle_owners(db: Database, clicks: Clicks, users: Vocabulary | None) -> None:
    """Drop placeholder ids, fill in missing users, and split sessions that visitors share.

    `users` are the ids that the run knows, which are never taken for placeholders.
    """
    present = set(db.connection.table("log").columns)
    by_user = clicks.columns.owner == "user"
    user = "owner" if by_user else "user"
    for role in sorted(present & {"user", "anonymous", "order"}):
        column = f'"{role}"'
        db.run(f"UPDATE log SET {column} = NULL WHERE {_is_placeholder(db, clicks, column)}")
    if by_user:
        has_none = _is_placeholder(db, clicks, "owner", users)
        for role in ("anonymous",) if clicks.options.needs_users else ("anonymous", "order"):
            if role in present:
                _stand_in(db, clicks, user, role, has_none)
        clicks.drop(db, "placeholder", has_none)
    elif present >= {"user", "anonymous"}:
        _stand_in(db, clicks, user, "anonymous", "false")
    if not by_user:
        _settle_sessions(db, clicks, next((r for r in ("user", "anonymous") if r in present), None))


def _is_placeholder(
    db: Database, clicks: Clicks, column: str, real: Vocabulary | None = None
) -> str:
    """SQL that is true for ids like `NULL`, and for ids like `0` with implausibly many rows."""
    if "placeholder" in clicks.options.keep:
        return "false"
    is_word = is_no_value(column)
    # Cheap comparisons first, so that few ids reach the regular expression.
    may_be = f"""if({column} < '1' OR (ascii({column}) | 32) IN {_FIRST_LETTERS},
        regexp_full_match({column}, '{_MAY_MEAN_NONE}'), false)"""
    counts = db.rows(f"SELECT {column}, count(*) FROM log WHERE {may_be} GROUP BY 1 ORDER BY 1")
    if not any(rows > _TIMES_THE_ROWS for _, rows in counts):
        return is_word
    others = f"SELECT count(*) AS rows FROM log WHERE NOT ({may_be} OR {is_word}) GROUP BY {column}"
    usual = db.value(f"SELECT quantile_disc(rows, {_QUANTILE}) FROM ({others})")
    ids = [id_ for id_, rows in counts if usual and rows > _TIMES_THE_ROWS * usual]
    if not (ids := [id_ for id_ in ids if real is None or id_ not in real]):
        return is_word
    role = clicks.columns.owner if column == "owner" else column.strip('"')
    clicks.guesses += [
        f"The {role} {id_[:60]!r} has so many rows that it is taken for a missing value "
        "(--keep placeholder)."
        for id_ in ids
    ]
    return f"({is_word} OR list_contains({db.bind(ids)}, {column}))"


def _stand_in(db: Database, clicks: Clicks, user: str, role: str, has_none: str) -> None:
    """Fill in missing users from the column `role`, which is an anonymous id or an order.

    If other rows with that id have exactly one user, it is that user.

    Otherwise the id itself is the user, and is named like `order:17` if a user has it too.
    """
    lacks = f'({user} IS NULL OR {has_none}) AND "{role}" IS NOT NULL'
    if not db.count(f"(FROM log WHERE {lacks} LIMIT 1)"):
        return
    db.run(
        f"""CREATE TABLE stand_ins AS SELECT id, CASE WHEN least = most THEN least
            WHEN id IN (SELECT {user} FROM log WHERE {user} IS NOT NULL) THEN '{role}:' || id
            ELSE id END AS visitor
        FROM (
            SELECT "{role}" AS id, min({user}) FILTER (NOT ({has_none})) AS least,
                max({user}) FILTER (NOT ({has_none})) AS most
            FROM log GROUP BY 1 HAVING bool_or({lacks})
        )"""
    )
    rows = db.value(
        f'UPDATE log SET {user} = visitor FROM stand_ins WHERE "{role}" = id AND {lacks}'
    )
    db.run("DROP TABLE stand_ins")
    if user == "owner":
        column = clicks.columns.extras.get(role)
        named = repr(column.name) if column else f"the {role} id"
        clicks.guesses.append(f"In {rows:,} rows without a user, {named} identifies the visitor.")


def _settle_sessions(db: Database, clicks: Clicks, visitor: str | None) -> None:
    """Split a session id that several visitors share into one session each, like `ann/1`.

    If most rows have a shared id, sessions are numbered per visitor, and `0` is no placeholder.
    """
    if visitor is None:
        clicks.drop(db, "placeholder", _is_placeholder(db, clicks, "owner"))
        return
    # Two visitors in quick succession under a non-numeric session id are one person logging in.
    is_login = f"""count(*) = 2 AND NOT regexp_full_match(owner, '\\d+')
        AND coalesce(max(first) - min(last) BETWEEN 0 AND {_LOGIN_PAUSE}, false)"""
    db.run(
        f"""CREATE TABLE shared AS SELECT owner FROM (
            SELECT owner, min(time) AS first, max(time) AS last FROM log
            WHERE "{visitor}" IS NOT NULL AND NOT {is_no_value("owner")} GROUP BY owner, "{visitor}"
        ) GROUP BY owner HAVING count(*) > 1 AND NOT ({is_login})"""
    )
    is_shared, restarts = "owner IN (FROM shared)", False
    if db.count("shared"):
        others = f"NOT regexp_full_match(owner, '{_MAY_MEAN_NONE}') AND NOT {is_no_value('owner')}"
        restarts = db.value(
            f"SELECT 2 * count(*) FILTER ({is_shared}) >= count(*) FROM log WHERE {others}"
        )
    has_none = is_no_value("owner") if restarts else _is_placeholder(db, clicks, "owner")
    clicks.drop(db, "placeholder", has_none)
    parted = "true" if restarts else f'{is_shared} AND "{visitor}" IS NOT NULL'
    if db.value(f"""UPDATE log SET owner = "{visitor}" || '/' || owner WHERE {parted}"""):
        which = (
            "Sessions are numbered for each user" if restarts else "Some users share a session id"
        )
        clicks.guesses.append(f"{which}, so those sessions are named USER/SESSION.")
    db.run("DROP TABLE shared")
