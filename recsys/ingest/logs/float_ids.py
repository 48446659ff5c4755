"""Read the id `17850.0` as `17850`. pandas writes integers so if a column has missing values."""

import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.vocabulary import WHOLE_FLOAT, Vocabularies, Vocabulary
from recsys.ingest.database import Database
from recsys.ingest.logs.clicks import Clicks


def respell_floats(
    db: Database, clicks: Clicks, known: Vocabularies | None, *, for_lists: bool
) -> None:
    """Remove the `.0` from the ids in the table `log`, or spell them as the `known` ids are.

    With `for_lists`, no `.0` is added to a user id, so that the output still joins to the log.
    """
    users = known.users if known and clicks.columns.owner == "user" else None
    roles = {"owner": users, "item": known.items if known else None}
    present = db.connection.table("log").columns
    roles |= {role: None for role in ("user", "anonymous", "order") if role in present}
    for column, ids in roles.items():
        adds_floats = column == "item" or not for_lists
        if example := _respell(db, f'"{column}"', ids, adds_floats=adds_floats):
            role = clicks.columns.owner if column == "owner" else column
            clicks.guesses.append(f"The {role} {example!r} is {example[:-2]!r}, saved as a float.")


def _respell(
    db: Database, column: str, known: Vocabulary | None, *, adds_floats: bool
) -> str | None:
    """Respell one column. Returns one of the ids that lost their `.0`, if any did."""
    if known is None and not db.count(f"(FROM log WHERE suffix({column}, '.0') LIMIT 1)"):
        return None
    ids = pa.array([], pa.string()) if known is None else known.ids
    floats = ids.filter(pc.match_substring_regex(ids, WHOLE_FLOAT))
    db.connection.register("known_ids", pa.table({"id": ids}))
    db.connection.register("known_floats", pa.table({"id": floats}))
    is_float = (
        f"""regexp_matches({column}, '{WHOLE_FLOAT}') AND {column} NOT IN (FROM known_floats)"""
    )
    [(example, has_decimals)] = db.rows(
        rf"""SELECT min({column}) FILTER ({is_float}),
            bool_or(regexp_full_match({column}, '-?\d+\.(\d*[1-9]\d*)'))
        FROM log WHERE contains({column}, '.')"""
    )
    if example:  # Among ids like 1.5, 1.0 is no integer.
        is_integer = f"(NOT {has_decimals} OR {column}[:-3] IN (FROM known_ids))"
        db.run(f"UPDATE log SET {column} = {column}[:-3] WHERE {is_float} AND {is_integer}")
    if len(floats) and adds_floats:
        db.run(
            f"""UPDATE log SET {column} = {column} || '.0'
            WHERE {column} || '.0' IN (FROM known_floats) AND {column} NOT IN (FROM known_ids)"""
        )
    return None if has_decimals else example
