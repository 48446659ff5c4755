"""Files that hold a list of items for each user or session: lines of text, or a pickle."""

import pickle
from pathlib import Path
from typing import Any, NoReturn

import pyarrow as pa

from recsys.core.errors import InputError
from recsys.ingest.database import Database
from recsys.ingest.files.source import Source, fields_of
from recsys.storage import files


def user_lines(db: Database, name: str, path: Path) -> Source:
    """Read lines that each have a user and then that user's items, with spaces between."""
    lines = _lines(name, path)
    for number, line in enumerate(lines, 1):
        if "," in line or ";" in line:
            raise InputError(f"{name}, line {number}: ids must have only spaces between them.")
    words = [line.split() for line in lines if line.strip()]
    if all(len(each) < 2 for each in words):
        raise InputError(f"{name} has no line of a user and items with spaces between them.")
    columns = {"user": [each[0] for each in words], "item": [each[1:] for each in words]}
    numbers = [number for number, line in enumerate(lines, 1) if line.strip()]
    return _source(db, name, columns, [f"line {number}" for number in numbers])


def session_lines(db: Database, name: str, label: str, items: Path, times: Path | None) -> Source:
    """Read lines that each have a session's items, with commas between, and any of `times`."""
    columns: dict[str, Any] = {
        role: [[value.strip() for value in line.split(",")] for line in _lines(name, path)]
        for role, path in (("item", items), ("time", times))
        if path
    }
    places = [f"line {number + 1}" for number in range(len(columns["item"]))]
    return _sessions(db, name, label, columns, places)


def session_pickle(db: Database, name: str, label: str, path: Path) -> Source:
    """Read a pickled pair of lists: each session's items, and each session's times."""
    with files.reading(name):
        data = path.read_bytes()
        pair = _Plain(pa.BufferReader(data)).load()
    if not (
        isinstance(pair, list | tuple)
        and len(pair) == 2
        and all(type(part) is list and all(type(row) is list for row in part) for part in pair)
        # A pickle can reference one list many times, and so expand far beyond its size.
        and sum(len(row) for part in pair for row in part) <= len(data)
        and all(type(value) in (int, float) for part in pair for row in part for value in row)
    ):
        raise InputError(f"{name} is a pickle, but not of two lists of lists of numbers.")
    with files.reading(name):
        columns = {"item": pa.array(pair[0]), "time": pa.array(pair[1], pa.list_(pa.float64()))}
    places = [f"session {number + 1}" for number in range(len(pair[0]))]
    return _sessions(db, name, label, columns, places)


class _Plain(pickle.Unpickler):
    """An unpickler that looks up no class or function, so that nothing in a file can run."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(
            f"a pickle may hold only plain lists and numbers, and this one names {module}.{name}."
        )


def _lines(name: str, path: Path) -> list[str]:
    with files.reading(name):
        return path.read_text(encoding="utf-8").rstrip("\n").split("\n")


def _sessions(
    db: Database, name: str, label: str, columns: dict[str, Any], places: list[str]
) -> Source:
    if (timed := len(columns.get("time", places))) != len(places):
        raise InputError(f"{name} has {len(places):,} sessions, and times for {timed:,}.")
    ids = [f"{label}:{number + 1}" for number in range(len(places))]
    return _source(db, name, {"session": ids} | columns, places)


def _source(db: Database, name: str, columns: dict[str, Any], places: list[str]) -> Source:
    db.connection.register("frame", pa.table(columns))
    return Source(name, "frame", fields_of(db, "frame"), lambda number: places[number - 1])
