"""Read a user's log into DuckDB as rows of (session, item, time)."""

import glob
import logging
import os
import re
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import Any, TypeAlias

import duckdb
import pyarrow as pa

from recsys import files
from recsys.data import times
from recsys.data.options import PrepareOptions
from recsys.errors import InputError

Log: TypeAlias = Path | pa.Table

# Compared in lower case, without spaces or punctuation.
_USUAL_NAMES = {
    "session": ("session", "sessionid", "sid", "visitid"),
    "item": ("item", "itemid", "iid", "product", "productid", "sku"),
    "time": ("time", "timestamp", "ts", "datetime", "date", "eventtime", "clickedat"),
}

# Ids stay text. Only the separator is sniffed: a guessed quote or comment mark would alter ids.
_READ_CSV = """read_csv($path, header = true, all_varchar = true, quote = '"', escape = '"',
    comment = '', store_rejects = true, rejects_limit = 1, hive_partitioning = false)"""
_NOT_CSV = "it is not UTF-8 CSV, it mixes kinds of line ends, or it has an unclosed quote."

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Columns:
    session: str
    item: str
    time: str | None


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
    """Create `table` (row, session, item, time), with NULL for what a row lacks."""
    name = str(log) if isinstance(log, Path) else "the table"
    source, parameters = _source(db, log)
    try:
        described = db.execute(f"DESCRIBE FROM {source}", parameters).fetchall()
        types = {column: type_ for column, type_, *_ in described}
        columns = _find_columns(name, list(types), options)
        _check_columns(name, columns, types)
        session, item = (_id(c, types[c], source) for c in (columns.session, columns.item))
        db.execute(
            f"""CREATE TABLE {table} AS SELECT row_number() OVER () AS row,
                {session} AS session, {item} AS item,
                {_quoted(columns.time) if columns.time else "NULL"} AS time
            FROM {source}""",
            parameters,
        )
    except (duckdb.InvalidInputException, duckdb.IOException, duckdb.ConversionException) as error:
        cause = _NOT_CSV if "when sniffing" in str(error) else str(error).splitlines()[0]
        raise InputError(f"Can't read {name}: {cause}") from error
    if source == _READ_CSV and (
        reject := db.execute("SELECT line, error_message FROM reject_errors ORDER BY 1").fetchone()
    ):
        raise InputError(f"{name}, line {reject[0]}: {reject[1]}")
    microseconds = _microseconds(db, table, name, types[columns.time]) if columns.time else "row"
    db.execute(f"ALTER TABLE {table} ALTER time TYPE BIGINT USING {microseconds}")
    _check_values(db, table, name, columns)
    return columns


def _source(db: duckdb.DuckDBPyConnection, log: Log) -> tuple[str, dict[str, str]]:
    if not isinstance(log, Path):
        db.register("frame", log)
        return "frame", {}
    if not log.is_file():
        raise InputError(f"{log} is not a file." if log.exists() else f"{log} does not exist.")
    parquet = log.suffix.lower() in (".parquet", ".pq")
    return "read_parquet($path)" if parquet else _READ_CSV, {"path": glob.escape(str(log))}


def _find_columns(log: str, present: list[str], options: PrepareOptions) -> Columns:
    def refuse(problem: str, role: str) -> InputError:
        return InputError(
            f"{log} {problem}. Its header names: {', '.join(map(repr, present))}. "
            f"Name the {role} column with --{role}-col, or save the log as UTF-8 CSV whose first "
            "row is the header."
        )

    def find(role: str, given: str | None) -> str | None:
        if given in present:
            return given
        wanted = _USUAL_NAMES[role] if given is None else (_plain(given),)
        fitting = [column for column in present if _plain(column) in wanted]
        if len(fitting) > 1:
            raise refuse(f"has several possible {role} columns ({', '.join(fitting)})", role)
        if not fitting and given is not None:
            raise refuse(f"has no column {given!r}", role)
        return fitting[0] if fitting else None

    if (session := find("session", options.session_col)) is None:
        raise refuse("has no session column", "session")
    if (item := find("item", options.item_col)) is None:
        raise refuse("has no item column", "item")
    time = find("time", options.time_col)
    if time is None and (others := [name for name in present if name not in (session, item)]):
        _log.warning(
            "Warning: %s has no usual time column, so its rows are taken to be oldest first. If "
            "one of %s is the time, name it with `recsys prepare --time-col`.",
            *(log, ", ".join(map(repr, others))),
        )
    return Columns(session, item, time)


def _check_columns(log: str, columns: Columns, types: dict[str, str]) -> None:
    used = [name for name in astuple(columns) if name is not None]
    for name in used:
        if used.count(name) > 1:
            raise InputError(f"The column {name!r} of {log} can't have two roles.")
        if types[name].endswith("]"):
            raise InputError(f"The column {name!r} of {log} has lists. Give a click in each row.")


def _plain(column: str) -> str:
    return re.sub(r"[\W_]", "", column.lower())


def _quoted(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'


def _id(column: str, type_: str, source: str) -> str:
    text = f"{_quoted(column)}::VARCHAR"
    if type_ in ("FLOAT", "DOUBLE"):  # One missing id makes pandas turn 17 into 17.0.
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
    if unreadable := db.execute(
        f"""SELECT row, time::VARCHAR FROM {table}
        WHERE {value} IS NOT NULL AND {parsed} IS NULL ORDER BY row LIMIT 1"""
    ).fetchone():
        row, text = unreadable
        raise InputError(f"{log}, data row {row}: {text!r} is not a time. Use {times.ACCEPTED}.")
    return parsed


def _check_values(db: duckdb.DuckDBPyConnection, table: str, log: str, columns: Columns) -> None:
    [(rows, *filled, year)] = db.sql(
        f"""SELECT count(*), count(session), count(item), count(time),
            1970 + avg(time) / {times.YEAR} FROM {table}"""
    ).fetchall()
    for column, values in zip(astuple(columns), filled, strict=True):
        if rows and not values:
            raise InputError(f"{log} has no value in its column {column!r}.")
    for session, clicks in db.sql(
        rf"""SELECT session, count(*) FROM {table}
        WHERE lower(session) IN ('null', 'none', 'nan', 'na', '\n') GROUP BY session"""
    ).fetchall():
        _log.warning(
            "Warning: %d rows of %s form one session, %r. If that means no session, leave the "
            "field empty.",
            *(clicks, log, session),
        )
    if rows and columns.time and not 1990 < year < 2100:
        _log.warning(
            "Warning: the times of %s fall around the year %d. Numbers are read as Unix time. If "
            "they are a spreadsheet's day numbers or a date's digits, save them as ISO 8601.",
            *(log, year),
        )
