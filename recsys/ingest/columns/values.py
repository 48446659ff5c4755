"""SQL that parses a column's values as ids, ratings and the like, and flags the invalid ones."""

import re
from typing import NamedTuple

from recsys.ingest.files.source import TEXT

MAX_ID = 2048
NUMBER_TYPE = re.compile(r"u?\w*int(eger)?|float|double|decimal")
ROUNDED = "is a float that has lost digits. Export the column as text or integers"

_EXACT_BELOW = {"float": 2**24, "double": 2**53}
_NO_VALUE = (
    *("null", "Null", "(null)", "<null>", "NaN", "NaT", "None", "(none)", "nil", "<NA>", "N/A"),
    *("undefined", "Undefined", "(not set)", "not set", "[object Object]", r"\N"),
    *("#N/A", "#NV", "#VALUE!", "#REF!", "#NAME?", "#DIV/0!", "#NULL!", "#NUM!"),  # Excel's errors
)
NO_VALUE = tuple(
    sorted({form for word in _NO_VALUE for form in (word, word.lower(), word.upper())})
)
"""The words that exports write for no value."""


class Value(NamedTuple):
    parsed: str  # NULL where the row lacks the value, or it can't be parsed
    flaws: dict[str, str]  # SQL that is true of a bad value, and what to say after that value
    unparsed: str | None = None  # what to say after a value that can't be parsed


def is_rounded(text: str, digits: str) -> str:
    """SQL that is true for a number like 4.00649E+12, with that many `digits` after its point."""
    form = rf"\d([.,]\d{digits})?[eE]\+\d\d|\d[.,]\d{digits}[eE]\d\d"
    return f"if({text} LIKE '%e%' OR {text} LIKE '%E%', regexp_full_match({text}, '{form}'), false)"


def is_no_value(text: str) -> str:
    return f"""{text} IN ({", ".join(f"'{word}'" for word in NO_VALUE)})"""


def is_unparsed(raw: str, parsed: str) -> str:
    """SQL that is true where a time or a number is neither parsed nor marked as missing."""
    text = f"trim({raw}::VARCHAR)"
    is_missing = (
        f"{is_no_value(text)} OR regexp_full_match({text}, '|-+|NA|(0000-00-00|-?infinity).*')"
    )
    return f"if({parsed} IS NULL, NOT ({is_missing}), false)"


def id_of(raw: str, type_: str, *, refuses_lists: bool) -> Value:
    if type_ in _EXACT_BELOW:  # One missing id makes pandas turn 17 into 17.0.
        return Value(
            f"if({raw} = trunc({raw}), try_cast({raw} AS BIGINT)::VARCHAR, "
            f"nullif({raw}, 'NaN')::VARCHAR)",
            {f"abs(nullif({raw}, 'NaN')) > {_EXACT_BELOW[type_]}": ROUNDED},
        )
    if type_ == "decimal":
        return Value(rf"regexp_replace({raw}::VARCHAR, '\.0+$', '')", {})
    if NUMBER_TYPE.fullmatch(type_):
        return Value(f"{raw}::VARCHAR", {})
    flaws = {f"strlen({raw}::VARCHAR) > {MAX_ID}": f"is too long: an id may have {MAX_ID:,} bytes"}
    if refuses_lists:
        is_list = " OR ".join(f"prefix({raw}::VARCHAR, '[' || chr({ord(q)}))" for q in "\"'")
        flaws[is_list] = "is a list. Give --list-separator , to split it, or --list-separator none"
    if type_ == TEXT:
        flaws[f"if(strlen({raw}) < 26, {is_rounded(raw, '+')}, false)"] = ROUNDED
    return Value(f"nullif({raw}::VARCHAR, '')", flaws)


def rating_of(raw: str) -> Value:
    return Value(f"nullif({number_of(raw)}, 'NaN')", {}, "is not a number")


def is_negative(raw: str) -> str:
    """SQL that is true for a quantity like -2, or as accountants write that: (2) or 2-."""
    return rf"regexp_matches({raw}::VARCHAR, '^\s*[-\x{{2212}}(]\s*[\d.,]*[1-9]|[1-9][\d.,]*-$')"


def number_of(raw: str) -> str:
    return f"try_cast(replace({raw}::VARCHAR, ',', '.') AS DOUBLE)"
