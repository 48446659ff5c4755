"""Read a user's log into DuckDB as rows of (session or user, item, time)."""

import glob
import logging
import os
import re
from pathlib import Path
from typing import Any, TypeAlias

import duckdb
import pyarrow as pa
import pyarrow.compute as pc

from recsys import files
from recsys.data import times
from recsys.data.columns import Columns, find_columns
from recsys.data.options import PrepareOptions
from recsys.errors import InputError

Log: TypeAlias = Path | pa.Table

# Ids stay text. Only the separator is sniffed: a guessed quote or comment mark would alter ids.
_READ_CSV = """read_csv($path, header = true, all_varchar = true, quote = '"', escape = '"',
    comment = '', store_rejects = true, rejects_limit = 1, hive_partitioning = false)"""
_NOT_CSV = "it is not UTF-8 CSV, it mixes kinds of line ends, or it has an unclosed quote."

_log = logging.getLogger(__name__)


def as_log(log: Any) -> Log:
    """Take a path, or anything that Arrow can make a table of."""
    if isinstance(log, str | os.PathLike):
        return files.local_path(log)
    if hasattr(log, "select_dtypes"):  # A pandas column of objects may mix numbers and text.
        log = log.astype({name: "string" for name, type_ in log.dtypes.items() if type_ == "O"})
    try:
        return pa.table(log)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Can't read this {type(log).__name__} as a log ({error}). Give a path, an Arrow "
            "table, or a pandas or Polars DataFrame."
        ) from error


def read_log(
    db: duckdb.DuckDBPyConnection, log: Log, table: str, options: PrepareOptions
) -> Columns:
    """Create `table`, with `row` and a column for each role, and NULL for what a row lacks."""
    name = str(log) if isinstance(log, Path) else "the table"
    source, parameters = _source(db, log, options)
    try:
        described = db.execute(f"DESCRIBE FROM {source}", parameters).fetchall()
        types = {column: type_ for column, type_, *_ in described}
        columns = find_columns(name, types, options)
        values = (f"{_value(role, c, types, source)} AS {role}" for role, c in columns.items())
        db.execute(
            f"""CREATE TABLE {table} AS
            SELECT row_number() OVER () AS row, {", ".join(values)} FROM {source}""",
            parameters,
        )
    except (duckdb.InvalidInputException, duckdb.IOException, duckdb.ConversionException) as error:
        cause = _NOT_CSV if "when sniffing" in str(error) else str(error).splitlines()[0]
        raise InputError(f"Can't read {name}: {cause}") from error
    if source == _READ_CSV and (
        reject := db.execute("SELECT line, error_message FROM reject_errors ORDER BY 1").fetchone()
    ):
        raise InputError(f"{name}, line {reject[0]}: {reject[1]}")
    time = columns["time"]
    microseconds = _microseconds(db, table, name, types[time]) if time else "row"
    db.execute(f"ALTER TABLE {table} ALTER time TYPE BIGINT USING {microseconds}")
    if "rating" in columns:
        rating = "try_cast(replace(rating, ',', '.') AS DOUBLE)"
        _check_parsed(db, table, name, "rating", "rating", rating, "a number")
        db.execute(f"ALTER TABLE {table} ALTER rating TYPE DOUBLE USING nullif({rating}, 'NaN')")
    _check_values(db, table, name, columns, options.owner)
    return columns


def _source(
    db: duckdb.DuckDBPyConnection, log: Log, options: PrepareOptions
) -> tuple[str, dict[str, str]]:
    if isinstance(log, Path):
        if not log.is_file():
            raise InputError(f"{log} is not a file." if log.exists() else f"{log} does not exist.")
        if options.format is None:
            parquet = log.suffix.lower() in (".parquet", ".pq")
            return "read_parquet($path)" if parquet else _READ_CSV, {"path": glob.escape(str(log))}
        log = _read_sequences(log)
    db.register("frame", log)
    return "frame", {}


def _read_sequences(path: Path) -> pa.Table:
    """Each line is a user, then that user's items, oldest first."""
    with files.reading(path):
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    for number, line in enumerate(lines, 1):
        if "," in line or ";" in line:
            raise InputError(f"{path}, line {number}: ids must have only spaces between them.")
    words = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(pa.array(lines, pa.large_string())))
    items = pc.list_slice(words, 1)
    users = pc.list_element(words, 0).take(pc.list_parent_indices(items))
    if not len(users):
        raise InputError(f"{path} has no line of a user and items with spaces between them.")
    return pa.table({"user": users, "item": items.flatten()})


def _value(role: str, column: str | None, types: dict[str, str], source: str) -> str:
    if column is None:
        return "NULL"
    quoted = '"' + column.replace('"', '""') + '"'
    if role == "time":
        return quoted
    text = f"{quoted}::VARCHAR"
    if types[column] in ("FLOAT", "DOUBLE"):  # One missing id makes pandas turn 17 into 17.0.
        return rf"nullif(regexp_replace({text}, '\.0$', ''), 'nan')"
    return f"nullif({f'trim({text})' if source == _READ_CSV else text}, '')"


def _microseconds(db: duckdb.DuckDBPyConnection, table: str, log: str, type_: str) -> str:
    """An SQL expression for the `time` column of `table`, whose every value it checks."""
    if type_.startswith(("TIMESTAMP", "DATE")):
        return "epoch_us(time)"
    is_number = re.fullmatch(r"U?\w*INT(EGER)?|FLOAT|DOUBLE|DECIMAL.*", type_)
    value = "nullif(time::DOUBLE, 'NaN')" if is_number else "nullif(trim(time::VARCHAR), '')"
    number = f"try_cast({value} AS DOUBLE)"
    [(largest,)] = db.sql(f"SELECT coalesce(max(abs({number})), 0) FROM {table}").fetchall()
    parsed = f"try_cast({number} * {times.microseconds_per_unit(largest)}::DOUBLE AS BIGINT)"
    if not is_number:
        # The year must come first and in full: day and month are never guessed.
        parsed = f"""coalesce({parsed}, CASE WHEN regexp_matches({value}, '^\\d{{4}}\\D')
            THEN epoch_us(try_cast({value} AS TIMESTAMPTZ)) END)"""
    _check_parsed(db, table, log, "time", value, parsed, f"a time. Use {times.ACCEPTED}")
    return parsed


def _check_parsed(
    db: duckdb.DuckDBPyConnection,
    table: str,
    log: str,
    role: str,
    value: str,
    parsed: str,
    kind: str,
) -> None:
    if unreadable := db.execute(
        f"""SELECT row, {role}::VARCHAR FROM {table}
        WHERE {value} IS NOT NULL AND {parsed} IS NULL ORDER BY row LIMIT 1"""
    ).fetchone():
        raise InputError(f"{log}, data row {unreadable[0]}: {unreadable[1]!r} is not {kind}.")


def _check_values(
    db: duckdb.DuckDBPyConnection, table: str, log: str, columns: Columns, owner: str
) -> None:
    counts = ", ".join(f"count({role})" for role in columns)
    [(rows, year, *filled)] = db.sql(
        f"SELECT count(*), 1970 + avg(time) / {times.YEAR}, {counts} FROM {table}"
    ).fetchall()
    for column, values in zip(columns.values(), filled, strict=True):
        if rows and not values:
            raise InputError(f"{log} has no value in its column {column!r}.")
    for id_, clicks in db.sql(
        rf"""SELECT {owner}, count(*) FROM {table}
        WHERE lower({owner}) IN ('null', 'none', 'nan', 'na', '\n') GROUP BY 1"""
    ).fetchall():
        _log.warning(
            "Warning: %d rows of %s form one %s, %r. If that means none, leave the field empty.",
            *(clicks, log, owner, id_),
        )
    if rows and columns["time"] and not 1990 < year < 2100:
        _log.warning(
            "Warning: the times of %s fall around the year %d. Numbers are read as Unix time. If "
            "they are a spreadsheet's day numbers or a date's digits, save them as ISO 8601.",
            *(log, year),
        )
