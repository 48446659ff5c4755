"""Notice a column that is named like the items, but only numbers the lines of orders."""

from recsys.data.column_names import USUAL, spellings
from recsys.ingest.database import Database
from recsys.ingest.files.source import Field, Source

_ROWS, _FEWEST_ROWS = 5000, 50  # that are looked at
_MOST_RIVALS = 5


def rival_of(db: Database, source: Source, item: Field) -> Field | None:
    """Return another column with an item's name, if the values of `item` look like line numbers.

    Those are either new in every row, or are a few that recur in each order. In both cases, one
    product comes with many of them.
    """
    named = (field for field in source.fields if spellings(field.name) & USUAL["item"])
    rivals = [field for field in named if field != item and not field.is_list]
    for rival in () if item.is_list else rivals[:_MOST_RIVALS]:
        [(rows, own, theirs, pairs)] = db.rows(
            f"""SELECT count(*), count(DISTINCT own), count(DISTINCT theirs),
                count(DISTINCT (own, theirs))
            FROM (
                SELECT {item.sql}::VARCHAR AS own, {rival.sql}::VARCHAR AS theirs
                FROM {source.table} LIMIT {_ROWS}
            ) WHERE own <> '' AND theirs <> ''"""
        )
        is_line = (own == rows and theirs > 1) or theirs > own
        if rows >= _FEWEST_ROWS and is_line and pairs > 1.5 * theirs:
            return rival
    return None
