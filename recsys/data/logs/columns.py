"""Find which of a log's columns has each role."""

from dataclasses import dataclass
from functools import cached_property

from recsys.data.inherited_options import Earlier
from recsys.data.layouts import LAYOUTS, Layout
from recsys.data.logs.names import USUAL, plain, spellings
from recsys.data.logs.source import Field, Source
from recsys.data.options import PrepareOptions
from recsys.errors import InputError

_PARTITION_TIMES = frozenset(("dt", "ds", "day"))

FILTERS = {"rating": "min_rating", "event": "events"}
"""Roles that are read only for an option."""


@dataclass(frozen=True)
class Columns:
    layout: Layout
    fields: dict[str, list[Field]]
    """Of each role that the log has. A time or a session may take two."""

    @property
    def owner(self) -> str:
        """Whose clicks belong together."""
        return "session" if "session" in self.fields else "user"

    @property
    def names(self) -> dict[str, str | None]:
        named = {role: "+".join(f.name for f in fields) for role, fields in self.fields.items()}
        return {**named, "time": named.get("time")}


@dataclass(frozen=True)
class ColumnFinder:
    options: PrepareOptions
    earlier: Earlier

    @property
    def layout(self) -> Layout:
        return self.options.layout

    def roles_named(self, cells: list[str]) -> int:
        """For how many roles these cells have a name."""
        names = {spelling for cell in cells for spelling in spellings(cell)}
        return sum(bool(names & known) for known in self._known_names)

    def find(self, source: Source) -> Columns:
        options, layout, inherited = self.options, self.layout, self.earlier.options
        if options.format == "auto":
            leaves = {field.name.lower().rpartition(".")[2] for field in source.fields}
            marked = (each for each in LAYOUTS.values() if each.marks and leaves >= set(each.marks))
            layout = next(marked, layout)
        filters = {role: key for role, key in FILTERS.items() if getattr(options, key) is not None}
        roles = [self._owner(source, layout), "item", "time", *filters]
        fields = {role: found for role in roles if (found := self._find(source, layout, role))}
        for role in roles:
            if role not in fields and role != "time" and filters.get(role) not in inherited:
                raise _problem(source, role, f"has no {role} column")
        used = [field for found in fields.values() for field in found]
        for field in used:
            if used.count(field) > 1:
                raise InputError(f"The column {field.name!r} of {source.name} has two roles.")
        return Columns(layout, fields)

    def _owner(self, source: Source, layout: Layout) -> str:
        options = self.options
        if options.task == "collaborative" or options.user_col:
            return "user"
        if options.session_col or "session" in layout.columns:
            return "session"
        is_cut = options.gap and "gap" not in self.earlier.options
        by_user = is_cut or "user" in self.earlier.columns
        roles = ("user", "session") if by_user else ("session", "user")
        return next((role for role in roles if self._find(source, layout, role)), "session")

    def _find(self, source: Source, layout: Layout, role: str) -> list[Field]:
        if (given := self._given(role)) is not None:
            if found := _named(source, role, given):
                return found
            raise _problem(source, role, f"has no column {given!r}")
        for name in (self.earlier.columns.get(role), layout.columns.get(role)):
            if name and (found := _named(source, role, name)):
                return found
        fitting = [
            field
            for field in source.fields
            if spellings(field.name) & USUAL[role]
            or (role == "time" and field.is_partition and field.name in _PARTITION_TIMES)
        ]
        if role == "time":  # Of year=2024/month=3/day=1, the day is no date.
            fitting = [f for f in fitting if f.name != "day" or not _named(source, role, "month")]
        return _only(source, role, fitting)

    def _given(self, role: str) -> str | None:
        return getattr(self.options, f"{role}_col")

    @cached_property
    def _known_names(self) -> list[frozenset[str]]:
        def others(role: str) -> set[str]:
            names = (
                self._given(role),
                self.earlier.columns.get(role),
                self.layout.columns.get(role),
            )
            return {plain(name) for name in names if name and not name.isdecimal()}

        return [usual | others(role) for role, usual in USUAL.items()]


def _named(source: Source, role: str, name: str) -> list[Field]:
    for fitting in (
        [field for field in source.fields if field.name == name],
        [field for field in source.fields if plain(name) in spellings(field.name)],
    ):
        if fitting:
            return _only(source, role, fitting)
    if len(name) < 10 and name.isdecimal() and 1 <= int(name) <= len(source.fields):
        return [source.fields[int(name) - 1]]
    if role in ("time", "session") and name.count("+") == 1:
        parts = [_named(source, role, part) for part in name.split("+")]
        return parts[0] + parts[1] if all(parts) else []
    return []


def _only(source: Source, role: str, fitting: list[Field]) -> list[Field]:
    """A folder's name counts only where the file has no such column."""
    fitting = [field for field in fitting if not field.is_partition] or fitting
    if len(fitting) > 1:
        listed = ", ".join(field.name for field in fitting)
        raise _problem(source, role, f"has several possible {role} columns ({listed})")
    return fitting


def _problem(source: Source, role: str, problem: str) -> InputError:
    names = source.first_row or [field.name for field in source.fields]
    listed = ", ".join(repr(name[:60]) for name in names[:100])
    has = "It has no known header, and its first row is" if source.first_row else "Its columns are"
    advice = f"Give the {role} column's name, or its position from 1, with --{role}-col"
    if role == "time":
        advice += ", or a date and a time of day as in --time-col date+time"
    elif role == "session":
        advice += ", or the user column's with --user-col"
    if source.first_row:
        advice += ". Or name its layout, as in --format yoochoose or --format sequences"
    return InputError(f"{source.name} {problem}. {has}: {listed}. {advice}.")
