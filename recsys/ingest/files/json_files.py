"""JSON: an object on each line, an array, or one object that wraps the rows."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from recsys.core.errors import InputError
from recsys.data.column_names import plain
from recsys.ingest.database import Database
from recsys.ingest.files.source import MAX_COLUMNS, TEXT, Expected, Field, Source
from recsys.ingest.files.text import MAX_LINE
from recsys.storage import files

MAX_DEPTH = 100
MAX_WHOLE = 2**28
"""The size limit for a file that is neither an array nor JSON Lines, and is read whole."""

_SHAPES = 2000  # The columns are collected from this many of the commonest row structures.
_MAX_KEYS = 500  # A nested object with more keys is taken as a map, not as columns.
_ELEMENTS = None  # In a path of keys, the step into a list.
_SPACE = re.compile(r"\s*")

_Path = tuple[str | None, ...]


def json_source(db: Database, name: str, path: Path, expected: Expected) -> Source:
    with path.open("rb") as file:
        is_array = file.read(MAX_LINE).lstrip().startswith(b"[")
        file.seek(max(path.stat().st_size - 4096, 0))
        if is_array and not file.read().rstrip().endswith(b"]"):
            raise InputError(f"Can't read {name}: its JSON array is not closed. Was it cut short?")
    guesses, outer, has_lines = [], [], not is_array and _has_lines(path)
    if not is_array and not has_lines:
        key, wrapper = _rewrite_as_lines(name, path, expected)
        guesses = [f"the rows are those under {key[:60]!r}"] if key else []
        outer = [Field(k, db.bind(str(v)), TEXT, is_outer=True) for k, v in wrapper.items()]
    form = "'array'" if is_array else "'newline_delimited', ignore_errors = true"
    table = f"""read_json_objects({db.bind(str(path))}, format = {form},
        maximum_object_size = {MAX_LINE}, hive_partitioning = false)"""
    shapes = db.rows(
        f"""SELECT json_structure(json) FROM {table} WHERE json IS NOT NULL
        GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT {_SHAPES}"""
    )
    spellings: dict[_Path, list[_Path]] = {}
    parsed = [json.loads(shape) for (shape,) in shapes]
    for keys in dict.fromkeys(_leaves(parsed, (), expected.has_inner_lists)):
        spellings.setdefault(tuple(key and (plain(key) or key) for key in keys), []).append(keys)
    fields = [_field(db, paths) for paths in islice(spellings.values(), MAX_COLUMNS)]
    flaws = {"json_type(json) IS DISTINCT FROM 'OBJECT'": "this is not a JSON object"}

    def place(number: int) -> str:
        if not has_lines:
            return f"object {number}"
        with path.open("rb") as file:
            lines = (line for line, text in enumerate(file, 1) if text.strip())
            return f"line {next(islice(lines, number - 1, None))}"

    flaws = {} if () in spellings and len(spellings) == 1 else flaws  # an array of bare values
    return Source(name, table, fields + outer, place, flaws, guesses, whole_row="json(json)")


def _has_lines(path: Path) -> bool:
    """Whether the first line is a whole value, and another follows."""
    with path.open("rb") as file, suppress(ValueError):
        first, _ = islice(filter(bytes.strip, iter(lambda: file.readline(MAX_LINE), b"")), 2)
        return isinstance(json.loads(first), dict)
    return False


def _rewrite_as_lines(name: str, path: Path, expected: Expected) -> tuple[str, dict[str, Any]]:
    """Rewrite a JSON file with one row on each line.

    Returns the key that the rows were under, if any, and the plain values that stood beside it.
    """
    if path.stat().st_size > MAX_WHOLE:
        raise InputError(
            f"{name} is wrapped or indented JSON, which may have {MAX_WHOLE >> 20} MB. Save it "
            "as an array, or with an object on each line."
        )
    with files.reading(name):
        rows, key, wrapper = list(_values(path.read_text(encoding="utf-8"))), "", {}
        if len(rows) == 1:
            wrapper = rows[0]
            key, rows = _rows_within(wrapper, expected)
        with path.open("w", encoding="utf-8") as out:
            out.writelines(json.dumps(row) + "\n" for row in rows)
    plain_values = (pair for pair in wrapper.items() if key and isinstance(pair[1], str | int))
    return key, dict(islice(plain_values, _MAX_KEYS))


def _values(text: str) -> Iterator[Any]:
    """The values that follow one another, as `jq` prints them."""
    decoder, end = json.JSONDecoder(), 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        value, end = decoder.raw_decode(text, space.end())
        yield value


def _rows_within(document: dict[str, Any], expected: Expected) -> tuple[str, list[Any]]:
    """Find the rows in a JSON object: a pandas table, or the likeliest list. Also its key."""
    columns = list(document.values())
    if document.keys() >= {"columns", "data"}:
        return "data", [
            dict(zip(document["columns"], row, strict=True)) for row in document["data"]
        ]
    if columns and all(isinstance(c, dict) and c.keys() == columns[0].keys() for c in columns):
        cells = (cell for column in columns for cell in column.values())
        if not any(isinstance(cell, list | dict) for cell in cells):
            return "", [{key: each[row] for key, each in document.items()} for row in columns[0]]

    def fit(found: tuple[str, list[Any]]) -> tuple[int, int]:
        _, rows = found
        return expected.roles_named(list(rows[0])), len(rows)

    itself = "", [document]  # as in a file of JSON Lines that has one line
    rivals = [itself] if fit(itself)[0] > 2 else []
    return max([*_lists(document, ""), *rivals], key=fit, default=itself)


def _lists(document: dict[str, Any], prefix: str) -> Iterator[tuple[str, list[Any]]]:
    for key, value in document.items():
        if isinstance(value, dict):
            yield from _lists(value, f"{prefix}{key}.")
        elif isinstance(value, list) and value and isinstance(value[0], dict):
            yield prefix + key, value


def _leaves(shapes: list[Any], path: _Path, has_inner_lists: bool) -> Iterator[_Path]:
    """Yield the key paths to scalars. A nested list counts as one if `has_inner_lists`."""
    if len(path) > MAX_DEPTH:
        raise RecursionError
    children: dict[str | None, list[Any]] = {}
    for shape in shapes:
        if isinstance(shape, dict):
            for key, child in shape.items():
                children.setdefault(key, []).append(child)
        elif isinstance(shape, list) and _ELEMENTS not in path:
            children.setdefault(_ELEMENTS, []).extend(shape)
    nested = dict if has_inner_lists else dict | list
    if not children and not any(isinstance(shape, nested) for shape in shapes):
        yield path
    if not path or len(children) <= _MAX_KEYS:
        for step, own in children.items():
            yield from _leaves(own, (*path, step), has_inner_lists)


def _field(db: Database, paths: list[_Path]) -> Field:
    """One column for a key in all of its spellings, such as `itemId` and `Item_ID`."""

    def within(value: str, alternatives: list[_Path]) -> str:
        pointers = (
            "".join("/" + str(key).replace("~", "~0").replace("/", "~1") for key in keys)
            for keys in dict.fromkeys(alternatives)
        )
        found = (f"nullif(json_extract({value}, {db.bind(each)}), 'null')" for each in pointers)
        return f"coalesce({', '.join(found)})"

    name = ".".join(key for key in paths[0] if key is not _ELEMENTS)
    if _ELEMENTS not in paths[0]:
        return Field(name, f"json_extract_string({within('json', paths)}, '$')", TEXT)
    n = paths[0].index(_ELEMENTS)
    value = within("json", [keys[:n] for keys in paths])  # A lone value is a list of one.
    elements = f"if(json_type({value}) = 'ARRAY', try_cast({value} AS JSON[]), [{value}])"
    elements = f"if({value} IS NULL, NULL, {elements})"
    each = f"json_extract_string({within('element', [keys[n + 1 :] for keys in paths])}, '$')"
    return Field(name, f"list_transform({elements}, lambda element: {each})", TEXT, is_list=True)
