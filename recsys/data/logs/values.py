"""SQL that turns a column's values into ids, times and ratings, and finds those that aren't."""

import re
from typing import NamedTuple

from recsys.data import times
from recsys.data.database import Database
from recsys.data.logs.source import TEXT

MAX_ID = 2048
_EXACT_BELOW = {"float": 2**24, "double": 2**53}
_NUMBER = r"u?\w*int(eger)?|float|double|decimal"
_ROUNDED = "is a float that has lost digits. Export the column as text or integers"


class Value(NamedTuple):
    parsed: str  # NULL where the row lacks the value
    flaws: dict[str, str]  # SQL that is true of a bad value, and what to say after that value


def id_of(raw: str, type_: str) -> Value:
    if type_ in _EXACT_BELOW:  # One missing id makes pandas turn 17 into 17.0.
        return Value(
            f"if({raw} = trunc({raw}), try_cast({raw} AS BIGINT)::VARCHAR, "
            f"nullif({raw}, 'NaN')::VARCHAR)",
            {f"abs(nullif({raw}, 'NaN')) > {_EXACT_BELOW[type_]}": _ROUNDED},
        )
    if type_ == "decimal":
        return Value(rf"regexp_replace({raw}::VARCHAR, '\.0+$', '')", {})
    if re.fullmatch(_NUMBER, type_):
        return Value(f"{raw}::VARCHAR", {})
    flaws = {f"strlen({raw}::VARCHAR) > {MAX_ID}": f"is too long: an id may have {MAX_ID:,} bytes"}
    if type_ == TEXT:
        flaws[rf"regexp_full_match({raw}, '\d[.,]\d+[eE]\+?\d\d')"] = _ROUNDED
    return Value(f"nullif({raw}::VARCHAR, '')", flaws)


def rating_of(raw: str) -> Value:
    number = _number(raw)
    return Value(f"nullif({number}, 'NaN')", {_unparsed(raw, number): "is not a number"})


def time_of(db: Database, raw: str, type_: str, pattern: str | None) -> Value:
    """Microseconds."""
    problem = f"is not a time. Use {times.ACCEPTED}, or give its form, as in --time-format "
    problem += "'%d/%m/%Y %H:%M'"
    if type_.startswith(("timestamp", "date")):
        raw += "::TIMESTAMPTZ" * type_.startswith("timestamptz_ns")  # `isfinite` lacks that type.
        return Value(f"if(isfinite({raw}), epoch_us({raw}), NULL)", {})
    if pattern and pattern not in times.UNIX_UNITS:
        parsed = f"epoch_us(try_strptime(trim({raw}::VARCHAR), {db.bind(pattern)}))"
        problem = f"does not fit --time-format {pattern!r}"
    elif re.fullmatch(_NUMBER, type_):
        raw = f"nullif({raw}::DOUBLE, 'NaN')"
        parsed = _unix(raw, pattern)
        return Value(parsed, {f"{raw} IS NOT NULL AND {parsed} IS NULL": problem})
    else:
        # The year must come first and in full: day and month are never guessed.
        text = f"trim({raw}::VARCHAR)"
        tidied = rf"regexp_replace(replace({text}, ',', '.'), ' (Z|[+-]\d\d:?\d\d)$', '\1')"
        parsed = rf"""CASE WHEN regexp_matches({text}, '^\d{{4}}[-/]') THEN epoch_us(coalesce(
                try_cast({text} AS TIMESTAMPTZ), try_cast({tidied} AS TIMESTAMPTZ)))
            ELSE coalesce({_unix(_number(raw), pattern)},
                epoch_us(try_strptime({text}, ['%Y%m%dT%H%M%SZ', '%Y%m%dT%H%M%S']))) END"""
    as_spreadsheets_round = rf"regexp_full_match({raw}::VARCHAR, '\d[.,]\d{{1,5}}E\+\d\d')"
    return Value(parsed, {_unparsed(raw, parsed): problem, as_spreadsheets_round: _ROUNDED})


def time_within_day(raw: str, unit: str | None) -> Value:
    """Microseconds to add to a date: of a number in `unit`, or else of a time of day."""
    if unit:
        parsed = _unix(_number(raw), unit)
        return Value(parsed, {_unparsed(raw, parsed): "is not a number"})
    parsed = f"epoch_us(DATE '1970-01-01' + try_cast({raw}::VARCHAR AS TIME))"
    return Value(parsed, {_unparsed(raw, parsed): "is not a time of day, like 14:30:05"})


def _number(raw: str) -> str:
    return f"try_cast(replace({raw}::VARCHAR, ',', '.') AS DOUBLE)"


def _unix(number: str, unit: str | None) -> str:
    cases = (
        f"WHEN abs({number}) < {limit}::DOUBLE THEN {microseconds}::DOUBLE"
        for microseconds, limit in times.UNIX_UNITS.values()
    )
    factor = f"{times.UNIX_UNITS[unit][0]}::DOUBLE" if unit else f"CASE {' '.join(cases)} END"
    microseconds = f"{number} * {factor}"  # The difference of any two must fit in 64 bits too.
    return f"if(abs({microseconds}) < 1e18, ({microseconds})::BIGINT, NULL)"


def _unparsed(raw: str, parsed: str) -> str:
    return f"({parsed}) IS NULL AND trim({raw}::VARCHAR) <> ''"
