"""Infer a time column's format where one value is ambiguous: 03/04/2024, 45361 or 20240310."""

import re
from collections.abc import Callable, Iterator

from recsys.core.errors import InputError
from recsys.data import times
from recsys.ingest.columns.time_values import (
    DAY_AND_MONTH,
    EXCEL,
    NUMBER_FORMS,
    TimeForm,
    as_number_form,
)
from recsys.ingest.database import Database
from recsys.ingest.files.source import Field, Source

_NUMBER = re.compile(r"(\d+)([.,]\d*)?")
_MOST_ROWS = 0.9


def time_form(
    db: Database, source: Source, field: Field, usual_order: Callable[[], bool | None]
) -> tuple[TimeForm, list[str]]:
    """Return the column's time format, and the guesses that were made.

    `usual_order` says whether the day comes first, if this file's own dates don't show it.
    """
    sample, form, guesses = source.sample(db, field), TimeForm(), []
    if numbers := sorted(int(found[1][:20]) for found in map(_NUMBER.fullmatch, sample) if found):
        middle = numbers[len(numbers) // 2]
        kind = NUMBER_FORMS.get(len(str(middle)))
        if kind and _has_form(db, source, field, kind):
            form = form._replace(numbers=kind)
            meaning = "Excel's day numbers" if kind == EXCEL else f"dates of the form {kind}"
        else:
            units = (unit for unit, (_, limit) in times.UNIX_UNITS.items() if middle < limit)
            meaning = f"Unix times in {next(units, 'ns')}"
        if kind or middle >= 10**8:  # Smaller numbers may yet turn out to be positions.
            guesses.append(f"the numbers in {field.name!r} are {meaning} (--time-format)")
    if example := next((value for value in sample if re.match(DAY_AND_MONTH, value)), None):
        _refuse_half_converted(db, source, field, example)
        if (day_first := day_comes_first(db, source, field)) is None:
            day_first = usual_order()
        if day_first is None and db.count(f"{_dates(source, field)} WHERE first <> second"):
            raise _ambiguous(source, field, example, "may have the day or the month first")
        form = form._replace(day_first=bool(day_first))
        guesses.append(f"dates have the {'day' if day_first else 'month'} first (--time-format)")
    return form, guesses


def day_comes_first(db: Database, source: Source, field: Field) -> bool | None:
    """Whether a column's dates have the day first, or None if no number above 12 shows it."""
    [(day_first, month_first, firsts, years)] = db.rows(
        f"""SELECT min(text) FILTER (first > 12), min(text) FILTER (second > 12),
            count(DISTINCT first), count(DISTINCT short_year) FROM {_dates(source, field)}"""
    )
    if day_first and month_first:
        raise InputError(
            f"{source.name} has the day first in {day_first[:40]!r} and the month first in "
            f"{month_first[:40]!r}. Export its times in one form."
        )
    if day_first and years > firsts:
        raise _ambiguous(source, field, day_first, "may have the day or the year first")
    return True if day_first else False if month_first else None


def agreed(orders: Iterator[bool | None]) -> bool | None:
    """Whether the day comes first, or None unless the files that show it all agree."""
    settled = set(orders) - {None}
    return settled.pop() if len(settled) == 1 else None


def _refuse_half_converted(db: Database, source: Source, field: Field, example: str) -> None:
    """Refuse a column in which Excel swapped day and month where it could, leaving the rest."""
    day = r"try_cast(regexp_extract(text, '^\d{4}-\d\d-(\d\d)', 1) AS INTEGER)"
    converted = db.value(f"SELECT max({day}) <= 12 FROM {_texts(source, field)}")
    if converted and not db.count(f"{_dates(source, field)} WHERE greatest(first, second) <= 12"):
        raise InputError(
            f"The column {field.name!r} of {source.name} mixes dates with text like "
            f"{example[:40]!r}. A spreadsheet may have swapped the day and the month of the dates. "
            "Use the export as it was before it was opened."
        )


def _has_form(db: Database, source: Source, field: Field, form: str) -> bool:
    """Whether most of a column's numbers parse in that format. A sample is tried first."""
    is_number = r"regexp_full_match(text, '\d+([.,]\d*)?')"
    fits = f"avg(({as_number_form('text', form)} IS NOT NULL)::INTEGER) >= {_MOST_ROWS}"
    numbers = f"FROM {_texts(source, field)} WHERE {is_number} AND text <> '0'"
    return all(db.value(f"SELECT {fits} FROM ({numbers} {limit})") for limit in ("LIMIT 1000", ""))


def _texts(source: Source, field: Field) -> str:
    value = f"unnest({field.sql})" if field.is_list else field.sql
    return f"(SELECT trim({value}::VARCHAR) AS text FROM {source.table})"


def _dates(source: Source, field: Field) -> str:
    """A table of the dates that start with two small numbers: `first` and `second`."""
    return rf"""(SELECT text, regexp_extract(text, '{DAY_AND_MONTH}', 1)::INTEGER AS first,
            regexp_extract(text, '{DAY_AND_MONTH}', 2)::INTEGER AS second,
            nullif(regexp_extract(text, '\D(\d\d)$', 1), '') AS short_year
        FROM (SELECT DISTINCT regexp_extract(text, '{DAY_AND_MONTH}\d*') AS text
            FROM {_texts(source, field)}) WHERE text <> '')"""


def _ambiguous(source: Source, field: Field, example: str, problem: str) -> InputError:
    return InputError(
        f"The dates in the column {field.name!r} of {source.name}, such as {example[:40]!r}, "
        f"{problem}. Give their form, as in --time-format '%d/%m/%Y %H:%M', '%m/%d/%Y' or "
        "'%y-%m-%d'."
    )
