"""Append a source's rows to the table `log`, or say where the first bad one is."""

from collections.abc import Iterator

import duckdb

from recsys.data.database import Database
from recsys.data.logs import values
from recsys.data.logs.columns import Columns
from recsys.data.logs.source import Field, Source
from recsys.errors import InputError

_BAD = "a bad value"
_JOINS = {"time": " + ", "session": " || '/' || "}


def append_rows(
    db: Database, source: Source, columns: Columns, time_format: str | None, *, is_test: bool
) -> None:
    """A row that has lists is a row for each of their elements."""
    fields = [field for found in columns.fields.values() for field in found]
    parts = list(_values(db, columns, time_format))
    lists = [field.sql for field in fields if field.is_list]
    uneven = " OR ".join(f"len({each}) <> len({lists[0]})" for each in lists[1:]) or "false"
    raw = ", ".join(f"{_elements(field)} AS raw{n}" for n, field in enumerate(fields))
    flaws = f"{source.malformed} AS is_malformed, {uneven} AS is_uneven"
    is_header = _is_header(db, columns) if source.is_csv else "false"
    checks = ["is_malformed", "is_uneven", *(test for _, value in parts for test in value.flaws)]
    is_bad = f"NOT {is_header} AND ({' OR '.join(f'({check})' for check in checks)})"

    selected = {
        role: _JOINS.get(role, "").join(value.parsed for own, value in parts if own == role)
        for role in columns.fields
    }
    selected["owner"] = selected.pop(columns.owner)
    if columns.owner == "user" and columns.layout.no_user:
        selected["owner"] = f"nullif({selected['owner']}, {db.bind(columns.layout.no_user)})"
    try:
        db.run(
            f"""INSERT INTO log BY NAME SELECT {is_test} AS is_test,
                CASE WHEN {is_bad} THEN error('{_BAD}') ELSE {is_header} END AS is_header,
                {", ".join(f"{sql} AS {role}" for role, sql in selected.items())}
            FROM (SELECT {raw}, {flaws} FROM {source.table})"""
        )
    except duckdb.InvalidInputException as error:
        if not str(error).endswith(_BAD):
            raise
        # Numbering the rows takes one thread, so it waits until there is something to report.
        texts = ", ".join(f"left(raw{n}::VARCHAR, 60)" for n in range(len(fields)))
        [(number, failed, shown)] = db.rows(
            f"""SELECT number, [{", ".join(checks)}], [{texts}]
            FROM (SELECT row_number() OVER () AS number, {raw}, {flaws} FROM {source.table})
            WHERE {is_bad} LIMIT 1"""
        )
        problems = ["this is not a JSON object", "its lists differ in length"]
        for text, (_, value) in zip(shown, parts, strict=True):
            problems += [f"{text!r} {problem}" for problem in value.flaws.values()]
        where = f"{source.name}, {source.place(number)}"
        raise InputError(f"{where}: {problems[failed.index(True)]}.") from None


def _elements(field: Field) -> str:
    """An empty list is one row that lacks a value, and so is counted."""
    return f"unnest(if(len({field.sql}) > 0, {field.sql}, [NULL]))" if field.is_list else field.sql


def _values(
    db: Database, columns: Columns, time_format: str | None
) -> Iterator[tuple[str, values.Value]]:
    fields = [(role, field) for role, found in columns.fields.items() for field in found]
    for n, (role, field) in enumerate(fields):
        if role == "rating":
            yield role, values.rating_of(f"raw{n}")
        elif role != "time":
            yield role, values.id_of(f"raw{n}", field.type)
        elif field is columns.fields[role][0]:
            yield role, values.time_of(db, f"raw{n}", field.type, time_format)
        else:
            yield role, values.time_within_day(f"raw{n}", columns.layout.day_unit)


def _is_header(db: Database, columns: Columns) -> str:
    """Files that were joined end to end have their headers among the rows."""
    owner, item = (db.bind(columns.fields[role][0].name) for role in (columns.owner, "item"))
    return f"coalesce(raw0 = {owner} AND raw{len(columns.fields[columns.owner])} = {item}, false)"
