"""Copy a source's rows to the table `log`, or say where the first bad one is."""

import re
from collections.abc import Iterator
from dataclasses import replace

import duckdb
import pyarrow as pa

from recsys.core.errors import InputError
from recsys.data.column_names import plain
from recsys.ingest.columns import time_values, values
from recsys.ingest.columns.finder import Columns
from recsys.ingest.columns.time_values import TimeForm
from recsys.ingest.columns.values import Value
from recsys.ingest.database import Database
from recsys.ingest.files.source import Field, Source

_BAD = "a bad value"
_JOINS = {"time": " + ", "session": " || '/' || "}
_TYPES = {
    "rating": "DOUBLE",
    "quantity": "BOOLEAN",
    "position": "INTEGER",
    "time": "BIGINT",
    "basket": "UBIGINT",
}
_ROW_NUMBERS = re.compile(r"|Unnamed: 0|__index_level_0__")  # as pandas saves its index


def create_log(db: Database) -> None:
    """Create the empty table `log`.

    `file` numbers the sources, and `rest` is a hash of a row's other columns. A column for any
    other role is added with the first source that has it. `quantity` is a boolean: true if the
    quantity is negative.
    """
    db.run(
        """CREATE TABLE log (is_test BOOLEAN, file INTEGER, is_header BOOLEAN, owner VARCHAR,
            item VARCHAR, time BIGINT, rest UBIGINT)"""
    )


def append_rows(
    db: Database, source: Source, columns: Columns, form: TimeForm, *, file: int, is_test: bool
) -> None:
    """Parse a source's rows into `log`. A row that has lists gives a row for each element."""
    roles = columns.fields | {role: [field] for role, field in columns.extras.items()}
    fields = [field for found in roles.values() for field in found]
    parts = list(_values(db, roles, form, columns.layout.day_unit))
    lists = [field.sql for field in fields if field.is_list]
    uneven = " OR ".join(f"len({each}) <> len({lists[0]})" for each in lists[1:]) or "false"
    row_flaws = {**source.flaws, uneven: "its lists differ in length"}
    of_row = [f"{test} AS flaw{n}" for n, test in enumerate(row_flaws)]
    of_row.append(f"{_rest(source, columns)} AS rest")
    parsed = ", ".join(f"{value.parsed} AS value{n}" for n, (_, value) in enumerate(parts))
    rest, [item] = "rest", columns.fields["item"]
    if _lists_untimed_items(columns):
        rest = f"hash(rest, raw{len(fields)})"  # An item may recur in its list.
        fields.append(replace(item, sql=f"range(len({item.sql}))"))
    is_header = _is_header(db, columns) if source.is_csv else "false"
    checks: list[tuple[str, int | None, str]] = [
        (f"flaw{n}", None, problem) for n, problem in enumerate(row_flaws.values())
    ]
    for n, (_, value) in enumerate(parts):
        checks += [(test, n, problem) for test, problem in value.flaws.items()]
        if value.unparsed:
            checks.append((values.is_unparsed(f"raw{n}", f"value{n}"), n, value.unparsed))
    is_bad = f"NOT {is_header} AND ({' OR '.join(f'({test})' for test, _, _ in checks)})"

    selected = {
        role: _JOINS.get(role, "").join(
            f"value{n}" for n, part in enumerate(parts) if part[0] == role
        )
        for role in roles
    }
    if columns.layout.no_user and "user" in selected:
        selected["user"] = f"nullif({selected['user']}, {db.bind(columns.layout.no_user)})"
    if item.is_list and "time" not in roles:
        selected["basket"] = "rest"  # The items of one row may be an order.
    selected["owner"] = selected.pop(columns.owner)
    for role in selected.keys() - set(db.connection.table("log").columns):
        db.run(f'ALTER TABLE log ADD COLUMN "{role}" {_TYPES.get(role, "VARCHAR")}')
    try:
        db.run(
            f"""INSERT INTO log BY NAME SELECT {is_test} AS is_test, {file} AS file, {rest} AS rest,
                CASE WHEN {is_bad} THEN error('{_BAD}') ELSE {is_header} END AS is_header,
                {", ".join(f'{sql} AS "{role}"' for role, sql in selected.items())}
            FROM (SELECT *, {parsed} FROM ({_unnested(source, fields, of_row)}))"""
        )
    except duckdb.InvalidInputException as error:
        if not str(error).endswith(_BAD):
            raise
        # Numbering the rows takes one thread, so it waits until there is something to report.
        numbered = _unnested(source, fields, [*of_row, "row_number() OVER () AS number"])
        texts = ", ".join(f"left(raw{n}::VARCHAR, 60)" for n in range(len(fields)))
        [(number, failed, shown)] = db.rows(
            f"""SELECT number, [{", ".join(test for test, _, _ in checks)}], [{texts}]
            FROM (SELECT *, {parsed} FROM ({numbered})) WHERE {is_bad} LIMIT 1"""
        )
        _, column, problem = checks[failed.index(True)]
        problem = problem if column is None else f"{shown[column]!r} {problem}"
        raise InputError(f"{source.name}, {source.place(number)}: {problem}.") from None


def select_all(db: Database, source: Source, fields: list[Field]) -> pa.Table:
    """These columns of a source, in memory. A row that has lists is a row for each element."""
    for test, problem in source.flaws.items():
        numbered = f"SELECT row_number() OVER () AS number, {test} AS is_bad FROM {source.table}"
        for (number,) in db.rows(f"SELECT number FROM ({numbered}) WHERE is_bad LIMIT 1"):
            raise InputError(f"{source.name}, {source.place(number)}: {problem}.")
    return db.table(_unnested(source, fields, [])) if fields else pa.table({})


def _unnested(source: Source, fields: list[Field], of_row: list[str]) -> str:
    """SQL for the `fields` as `raw0` and so on, with a row for each element of their lists.

    An empty list gives one missing value, so that it is counted. The inner query computes what
    belongs to a whole row. Beside `unnest`, DuckDB would compute that again for each element.
    """
    inner = [f"{field.sql} AS raw{n}" for n, field in enumerate(fields)] + of_row
    rows = f"SELECT {', '.join(inner)} FROM {source.table}"
    lists = [f"raw{n}" for n, field in enumerate(fields) if field.is_list]
    elements = ", ".join(f"unnest(if(len({n}) > 0, {n}, [NULL])) AS {n}" for n in lists)
    return f"SELECT * REPLACE ({elements}) FROM ({rows})" if lists else rows


def _values(
    db: Database, roles: dict[str, list[Field]], form: TimeForm, day_unit: str | None
) -> Iterator[tuple[str, Value]]:
    fields = [(role, field) for role, found in roles.items() for field in found]
    for n, (role, field) in enumerate(fields):
        raw = f"raw{n}"
        if role == "rating":
            yield role, values.rating_of(raw)
        elif role == "quantity":
            yield role, Value(values.is_negative(raw), {})
        elif role == "position":
            yield role, Value(f"try_cast({values.number_of(raw)} AS INTEGER)", {})
        elif role == "time" and field is roles[role][0]:
            yield role, time_values.time_of(db, raw, field.type, form)
        elif role == "time":
            yield role, time_values.time_within_day(raw, day_unit)
        else:
            refuses_lists = role == "item" and not field.is_whole
            yield role, values.id_of(raw, field.type, refuses_lists=refuses_lists)


def _rest(source: Source, columns: Columns) -> str:
    """A hash that is equal for two copies of a row, whatever the order of their files' columns."""
    used = {
        f.name for role in (columns.owner, "item", "time") for f in columns.fields.get(role, ())
    }
    others = [
        field.sql
        for field in sorted(source.fields, key=lambda field: plain(field.name))
        if field.name not in used and not field.is_outer and not _ROW_NUMBERS.fullmatch(field.name)
    ]
    parts = [source.whole_row] if source.whole_row else others
    if _lists_untimed_items(columns) and not source.whole_row:
        parts.append(columns.fields["item"][0].sql)
    return f"hash({', '.join(parts)})" if parts else "0"


def _lists_untimed_items(columns: Columns) -> bool:
    """Whether a row has a list of items that have no times of their own."""
    times = columns.fields.get("time", ())
    return columns.fields["item"][0].is_list and not any(field.is_list for field in times)


def _is_header(db: Database, columns: Columns) -> str:
    """SQL that is true for a header among the rows, as files that were joined end to end have."""
    owner, item = (db.bind(columns.fields[role][0].name) for role in (columns.owner, "item"))
    return f"coalesce(raw0 = {owner} AND raw{len(columns.fields[columns.owner])} = {item}, false)"
