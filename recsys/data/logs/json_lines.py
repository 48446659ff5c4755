"""JSON lines, or one JSON array of objects."""

import json
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from recsys.data.database import Database
from recsys.data.logs.source import Source, fields_of
from recsys.data.logs.text import MAX_LINE
from recsys.errors import InputError

_SAMPLE = 20_000  # objects in which keys are sought


def json_source(db: Database, name: str, path: Path, *, is_array: bool) -> Source:
    form = "'array'" if is_array else "'newline_delimited', ignore_errors = true"
    objects = f"""(SELECT json, json_type(json) IS DISTINCT FROM 'OBJECT' AS malformed
        FROM read_json_objects({db.bind(str(path))}, format = {form},
            maximum_object_size = {MAX_LINE}, hive_partitioning = false))"""
    sample = f"(FROM {objects} WHERE NOT malformed LIMIT {_SAMPLE})"
    structure = json.loads(db.value(f"SELECT json_group_structure(json) FROM {sample}") or "null")
    if not isinstance(structure, dict):
        raise InputError(f"{name} starts like JSON, but no line of it is a whole object.")
    typed = f"json_transform(json, {db.bind(json.dumps(_untyped(structure)))})"
    table = f"(SELECT {typed} AS o, malformed FROM {objects})"
    fields = [replace(field, name=field.name[2:]) for field in fields_of(db, table)[:-1]]

    def place(number: int) -> str:
        if is_array:
            return f"object {number}"
        with path.open("rb") as file:
            lines = (line for line, text in enumerate(file, 1) if text.strip())
            return f"line {next(islice(lines, number - 1, None))}"

    return Source(name, table, fields, place, malformed="malformed")


def _untyped(structure: Any) -> Any:
    """Later values may have other types than the sample's. DuckDB needs keys that differ in more
    than their case."""
    if isinstance(structure, dict):
        keys = {key.lower(): key for key in reversed(structure) if key}.values()
        return {key: _untyped(value) for key, value in structure.items() if key in keys} or "JSON"
    return [_untyped(structure[0])] if isinstance(structure, list) else "JSON"
