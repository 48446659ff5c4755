"""Find the column, or the two, that say when a row happened: by name, and then by the values."""

import re

from recsys.data.column_names import words
from recsys.ingest.database import Database
from recsys.ingest.files.source import Field, Source

_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"""(\w+day,?\ |\w{{3}},?\ )?
    ( (19|20)\d\d[-/.]\d\d?[-/.]\d\d? | \d\d?[-/.]\d\d?[-/.](19|20)\d\d | \d\d?/\d\d?/\d\d
    | [0-3]\d\.[01]\d\.\d\d(?![.\d])
    | \d\d?\w*\W+{_MONTH}\W+\d\d(\d\d)? | {_MONTH}\W+\d\d?\w*\W+\d{{4}} ) (\D.*)?""",
    re.IGNORECASE | re.VERBOSE,
)
_CLOCK = re.compile(r"\d\d?:\d\d.*")
_DAY = re.compile(
    r"\d{5}|\d{8}|(?![\d.,]*$)[^:]*|\d+\.\d+\.\d+|.* 00:00:00"
)  # without a time of day
_LARGE_NUMBER = re.compile(r"([12]\d{7,18}|[345]\d{4})([.,]\d*)?")  # Unix, YYYYMMDD or Excel
_SMALL_NUMBER = re.compile(r"\d{1,6}([.,]\d*)?")
_TIME_WORDS = re.compile(
    r"at|on|ts|dt|utc|when|epoch|hour|hora|heure|fecha|.*(time|date|stamp|zeit|datum)"
)
_OTHER_TIMES = re.compile(
    r"""birth.*|dob|sign.*|regist.*|join.*|since|first|last|releas.*|launch.*|publish.*|expir.*
    |ship.*|deliver.*|due|cancel.*|refund.*|return.*|updated?|modified|load.*|ingest.*|export.*|etl
    |user|customer|account|item|product|before|until|page|spent|dwell|duration|elapsed|watch.*""",
    re.VERBOSE,
)
_FOLDER_TIMES = frozenset(("dt", "ds", "day"))
_RECURRENCES = 5
_ROWS, _COLUMNS = 200, 300  # whose values are looked at


def time_fields(
    db: Database, source: Source, named: list[Field], item: Field
) -> tuple[list[Field], list[Field]]:
    """Return (a date and a time-of-day column, []), or else ([], candidate time columns).

    `named` are the columns that have a usual name for a time.
    """
    own = [field for field in source.fields if not field.is_outer and not field.is_list]
    cells = _first_cells(db, source, [item, *named, *own[:_COLUMNS]])
    items = cells.pop(item, None)
    values = {field: list(filter(None, column)) for field, column in cells.items()}

    def fits(field: Field, form: re.Pattern[str]) -> bool:
        return 2 * sum(bool(form.fullmatch(value)) for value in values[field]) > len(values[field])

    def is_called_time(field: Field) -> bool:
        return any(map(_TIME_WORDS.fullmatch, words(field.name)))

    def refines(finer: Field, date: Field) -> bool:
        pairs = list(zip(values[finer], values[date], strict=False))
        return 2 * sum(time.startswith(day) and time != day for time, day in pairs) > len(pairs)

    def describes_items(field: Field) -> bool:
        """Whether each item has one value, like a date of expiry, although items recur."""
        if items is None or is_called_time(field) or len(set(items)) > len(items) - _RECURRENCES:
            return False
        return len(set(zip(items, cells[field], strict=True))) == len(set(items))

    likely = [f for f in values if not any(map(_OTHER_TIMES.fullmatch, words(f.name)))]
    likely = [field for field in likely if not describes_items(field)]
    dates = [f for f in likely if fits(f, _DATE) or (is_called_time(f) and fits(f, _LARGE_NUMBER))]
    found = [field for field in named if not field.is_outer] or dates or named or _folders(source)
    if len(found) == 1 and found[0] in values:
        [field] = found
        days = [other for other in dates if other != field and not fits(other, _CLOCK)]
        if fits(field, _CLOCK) or (fits(field, _SMALL_NUMBER) and not fits(field, _LARGE_NUMBER)):
            days = days or [other for other in _folders(source) if fits(field, _CLOCK)]
            return ([*days, field], []) if len(days) < 2 else ([], [*days, field])
        found += [other for other in dates if refines(other, field)]
    found = [f for f in found if f not in values or not any(refines(o, f) for o in found)]
    clocks = [field for field in likely if fits(field, _CLOCK) and is_called_time(field)]
    if len(found) == len(clocks) == 1 and found[0] in values and fits(found[0], _DAY):
        return found + clocks, []
    return [], found


def _folders(source: Source) -> list[Field]:
    """Return the partition columns that are dates. `day` isn't one if there is a `month`."""
    folders = {field.name: field for field in source.fields if field.is_outer}
    names = _FOLDER_TIMES | {"date"} if "month" not in folders else {"dt", "ds", "date"}
    return [field for name, field in folders.items() if name in names]


def _first_cells(db: Database, source: Source, fields: list[Field]) -> dict[Field, list[str]]:
    """Each column's values in the first rows, as text. A missing one is empty."""
    fields = list(dict.fromkeys(field for field in fields if not field.is_list))
    texts = ", ".join(f"left(trim({field.sql}::VARCHAR), 80)" for field in fields)
    rows = db.rows(f"SELECT {texts} FROM {source.table} LIMIT {_ROWS}") if fields else []
    return {field: [row[n] or "" for row in rows] for n, field in enumerate(fields)}
