"""SQL that turns the values of a time column into microseconds."""

from typing import NamedTuple

from recsys.data import times
from recsys.ingest.columns.values import NUMBER_TYPE, ROUNDED, Value, is_rounded, number_of
from recsys.ingest.database import Database
from recsys.ingest.files.source import trimmed

EXCEL = "excel"
DAY_AND_MONTH = r"^(?:[A-Za-z]+,? )?(\d\d?)[-/.] ?(\d\d?)[-/.] ?\d\d"
"""Matches a date that starts with its day and month, in either order."""

NUMBER_FORMS = {5: EXCEL, 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M"}
NUMBER_FORMS |= {14: "%Y%m%d%H%M%S", 17: "%Y%m%d%H%M%S%g"}
"""What a number with so many digits may be, other than a Unix time."""

_EXCEL_DAY_OF_1970 = 25569
_CLOCKS = [
    f"%Y-%m-%d {hour}:%M{seconds}{noon}{zone}"
    for zone in ("", " %z", " %Z")
    for hour, noon in (("%H", ""), ("%I", " %p"))
    for seconds in (":%S", "", ":%S.%f")
]
_UTC_ENDS = ("", ".___", "%Z", ".__")  # endings of ISO times in UTC, which have a fast path
_CLOCK = r"(?:^|\D)(\d\d?:\d\d.*)$"


class TimeForm(NamedTuple):
    """A time column's format, for values that would be ambiguous alone."""

    given: str | None = None  # by --time-format
    numbers: str | None = None  # EXCEL, or a pattern like %Y%m%d, where numbers aren't Unix times
    day_first: bool | None = None


def time_of(db: Database, raw: str, type_: str, form: TimeForm) -> Value:
    """SQL for the times of a column of that type."""
    if type_.startswith(("timestamp", "date")):
        if type_.startswith("timestamptz_ns"):  # `isfinite` lacks that type.
            raw += "::TIMESTAMPTZ"
        return Value(f"if(isfinite({raw}), epoch_us({raw}), NULL)", {})
    text, is_number = trimmed(f"{raw}::VARCHAR"), NUMBER_TYPE.fullmatch(type_)
    number = f"nullif({raw}::DOUBLE, 'NaN')" if is_number else number_of(raw)
    flaws = {} if is_number else {is_rounded(f"{raw}::VARCHAR", "{1,6}"): ROUNDED}
    if form.given not in (None, EXCEL, *times.UNIX_UNITS):
        parsed = f"epoch_us(try_strptime({text}, {db.bind(form.given)}))"
        return Value(parsed, flaws, f"does not fit --time-format {form.given!r}")
    parsed = _unix(number, None if form.given == EXCEL else form.given)
    if form.given == EXCEL:
        parsed = _excel(number)
    elif form.numbers:
        parsed = f"coalesce({as_number_form(raw, form.numbers)}, {parsed})"
    if not is_number:
        tidied = rf"regexp_replace(replace({text}, ',', '.'), ' (Z|[+-]\d\d:?\d\d)$', '\1')"
        iso = f"coalesce(try_cast({text} AS TIMESTAMPTZ), try_cast({tidied} AS TIMESTAMPTZ))"
        basic = f"try_strptime({text}, ['%Y%m%dT%H%M%SZ', '%Y%m%dT%H%M%S', '%Y%m%d %H%M%S'])"
        forms = " OR ".join(f"{raw}::VARCHAR LIKE '____-__-_____:__:__{end}'" for end in _UTC_ENDS)
        parsed = rf"""coalesce(if({forms}, epoch_us(try_cast({raw}::VARCHAR AS TIMESTAMP)), NULL),
            if(regexp_matches({text}, '^\d{{4}}[-/]'), epoch_us({iso}), {parsed}),
            {_written(text, form.day_first)}, if(strlen({text}) > 12, epoch_us({basic}), NULL))"""
    advice = f"Use {times.ACCEPTED}, or give its form, as in --time-format '%d/%m/%Y %H:%M'"
    return Value(parsed, flaws, f"is not a time. {advice}")


def time_within_day(raw: str, unit: str | None) -> Value:
    """Microseconds to add to a date: of a number in `unit`, or else of a time of day."""
    if unit:
        return Value(_unix(number_of(raw), unit), {}, "is not a number")
    text = f"trim({raw}::VARCHAR)"
    share_of_day = rf"""if(regexp_full_match({text}, '0|0[.,]\d+'),
        round({number_of(raw)} * 86400)::BIGINT * {times.SECOND}, NULL)"""
    clock = _at("'1970-01-01'", f"regexp_extract({text}, '{_CLOCK}', 1)")
    problem = "is not a time of day, like 14:30:05. Name the time's column with --time-col"
    return Value(f"coalesce({clock}, {share_of_day})", {}, problem)


def as_number_form(raw: str, form: str) -> str:
    """The time of a number in that form, or NULL if it is no time of 1980 to 2069 in it."""
    if form == EXCEL:
        time = _excel(number_of(raw))
    else:
        [digits] = (count for count, each in NUMBER_FORMS.items() if each == form)
        text = rf"regexp_extract({raw}::VARCHAR, '^(\d{{{digits}}})(\.0+)?$', 1)"
        time = f"epoch_us(try_strptime({text}, '{form}'))"
    first, last = map(times.parse_time, ("1980-01-01", "2070-01-01"))
    return f"if({time} BETWEEN {first} AND {last}, {time}, NULL)"


def _written(text: str, day_first: bool | None) -> str:
    """SQL for a date in words or numbers, such as `Mar 10, 2024 8:12 PM`."""
    orders = ["%d %b Y", "%b %d Y", "%d %B Y", "%B %d Y"]
    if day_first is not None:
        orders.insert(0, "%d %m Y" if day_first else "%m %d Y")
    long = [order.replace("Y", "%Y") for order in (*orders, "Y %m %d", "Y %b %d")]
    short = [order.replace("Y", "%y") for order in orders]
    date = f"lower(regexp_replace({text}, '{_CLOCK}', ''))"
    for unwanted, kept in (
        (r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*|\bat\b|(\d)(st|nd|rd|th)\b|(sep)t\b", r"\2\4"),
        (r"(\d)([a-z])", r"\1 \2"),
        (r"([a-z])(\d)|[^a-z\d]+", r"\1 \2"),
    ):
        date = f"regexp_replace({date}, '{unwanted}', '{kept}', 'g')"
    clock = f"coalesce(nullif(regexp_extract({text}, '{_CLOCK}', 1), ''), '0:00')"
    day = rf"""list_transform([trim({date})], lambda date: CASE
        WHEN regexp_matches(date, '\d{{4}}') THEN try_strptime(date, {long})
        WHEN regexp_matches(date, '\d\d$') THEN try_strptime(date, {short}) END)[1]"""
    return _at(f"{day}::DATE::VARCHAR", clock)


def _at(day: str, clock: str) -> str:
    """SQL for the time of an ISO date and a time of day, which may have AM, PM and a zone."""
    clock = f"upper({clock})"
    for unwanted, kept in (
        (r"[\s\pZ]*([AP])\.?M\.?", r" \1M"),
        (r"[\s\pZ]*(Z|UHR|\(.*\))$", ""),
        (r"[\s\pZ]*(?:GMT|UTC)?([+-]\d\d)", r" \1"),
    ):
        clock = f"regexp_replace({clock}, '{unwanted}', '{kept}')"
    return f"epoch_us(try_strptime({day} || ' ' || {clock}, {_CLOCKS}))"


def _excel(number: str) -> str:
    """SQL for the time of a number of days since 1900, to the nearest second."""
    return _unix(f"round(({number} - {_EXCEL_DAY_OF_1970}) * 86400)", "s")


def _unix(number: str, unit: str | None) -> str:
    cases = (
        f"WHEN abs({number}) < {limit}::DOUBLE THEN {microseconds}::DOUBLE"
        for microseconds, limit in times.UNIX_UNITS.values()
    )
    factor = f"{times.UNIX_UNITS[unit][0]}::DOUBLE" if unit else f"CASE {' '.join(cases)} END"
    microseconds = f"{number} * {factor}"  # The difference of any two must fit in 64 bits too.
    return f"if(abs({microseconds}) < 1e18, ({microseconds})::BIGINT, NULL)"
