"""Find which of a log's columns has each role."""

from dataclasses import dataclass, replace
from functools import cached_property

from recsys.core.errors import InputError
from recsys.data.column_names import RANKED, USUAL, plain, spellings
from recsys.data.inherited_options import Earlier
from recsys.data.layouts import LAYOUTS, Layout
from recsys.data.options import PrepareOptions
from recsys.ingest.columns.line_numbers import rival_of
from recsys.ingest.columns.time_columns import time_fields
from recsys.ingest.columns.values import is_no_value
from recsys.ingest.database import Database
from recsys.ingest.files.source import Expected, Field, Source

FILTERS = {"rating": "min_rating", "event": "events"}
"""Roles that a log must have if it is read with that option."""

_MOST_ROWS = 0.9


@dataclass(frozen=True)
class Columns:
    layout: Layout
    fields: dict[str, list[Field]]
    """The columns of each required role. A time or a session may span two."""
    extras: dict[str, Field]
    """The columns of the optional roles, such as `event`, `quantity`, `position` and `order`."""

    @property
    def owner(self) -> str:
        """The role whose clicks belong together."""
        return "session" if "session" in self.fields else "user"

    @property
    def names(self) -> dict[str, str | None]:
        named = {role: "+".join(f.name for f in fields) for role, fields in self.fields.items()}
        return {**named, "time": named.get("time")}


class ColumnFinder:
    """Finds the columns in each file of one log."""

    def __init__(self, db: Database, options: PrepareOptions, earlier: Earlier) -> None:
        self._db, self._options, self._earlier = db, options, earlier
        self._orders_are_sessions: bool | None = None  # The first file decides for all.

    @property
    def expected(self) -> Expected:
        return Expected(self._roles_named, self._options.layout, self._options.encoding)

    def find(self, source: Source) -> Columns:
        options, layout = self._options, self._layout(source)
        if not (item := self._find(source, layout, "item")):
            raise _problem(source, "item", "has no item column")
        if not self._known(source, layout, "item") and (
            real := rival_of(self._db, source, item[0])
        ):
            _only(source, "item", [*item, real])
        owner, found = self._owner(source, layout, item[0])
        fields = {owner: found, "item": item}
        if time := self._time(source, layout, found, item[0]):
            fields["time"] = time
        for role, key in FILTERS.items():
            if getattr(options, key) is None:
                continue
            if found := self._find(source, layout, role):
                fields[role] = found
            elif key not in self._earlier.options:
                raise _problem(source, role, f"has no {role} column")
        used = [field for found in fields.values() for field in found]
        for field in used:
            if used.count(field) > 1:
                raise InputError(f"The column {field.name!r} of {source.name} has two roles.")
        return Columns(layout, fields, self._extras(source, layout, fields))

    def _layout(self, source: Source) -> Layout:
        if self._options.format != "auto":
            return self._options.layout
        names = {spelling for field in source.fields for spelling in spellings(field.name)}
        marked = (each for each in LAYOUTS.values() if each.marks and names >= set(each.marks))
        return next(marked, self._options.layout)

    def _owner(self, source: Source, layout: Layout, item: Field) -> tuple[str, list[Field]]:
        options, earlier = self._options, self._earlier
        if options.session_col:
            return "session", self._find(source, layout, "session")
        needs_users = options.needs_users or options.user_col
        is_cut = options.gap and "gap" not in earlier.options
        if not needs_users and "session" in layout.columns:
            needs_sessions = True
        else:
            needs_sessions = not (needs_users or is_cut or "user" in earlier.columns)
        if needs_sessions and (sessions := self._find(source, layout, "session")):
            return "session", sessions
        users = self._find(source, layout, "user") or _usual(source, "anonymous")[:1]
        if needs_users and not users:
            raise _problem(source, "user", "has no user column")
        orders = _usual(source, "order")[:1]
        if users and not (needs_sessions and orders and self._has_orders(source, orders[0], item)):
            return "user", users
        if not (sessions := self._find(source, layout, "session") or orders):
            raise _problem(source, "session", "has no session column")
        return "session", sessions

    def _has_orders(self, source: Source, order: Field, item: Field) -> bool:
        """Whether orders can serve as sessions: most rows have one, and some have several rows.

        In a log of events only a purchase has an order, or each row has a number of its own.
        """
        if self._orders_are_sessions is None:
            text = f"coalesce({order.sql}::VARCHAR, '')"
            has_order = f"NOT ({text} IN ('', '0', '-1', 'NA') OR {is_no_value(text)})"
            [(share, are_baskets)] = self._db.rows(
                f"""SELECT avg(({has_order})::INTEGER), count(DISTINCT {text}) < count(*)
                FROM {source.table} WHERE {item.sql} IS NOT NULL"""
            )
            self._orders_are_sessions = (share or 0) >= _MOST_ROWS and (are_baskets or item.is_list)
        return self._orders_are_sessions

    def _time(self, source: Source, layout: Layout, owner: list[Field], item: Field) -> list[Field]:
        if self._given("time") == "none":
            return []
        if found := self._known(source, layout, "time"):
            return found
        others = replace(source, fields=[f for f in source.fields if f not in (*owner, item)])
        found, rivals = time_fields(self._db, others, _usual(others, "time"), item)
        return found or _only(source, "time", rivals)

    def _extras(
        self, source: Source, layout: Layout, fields: dict[str, list[Field]]
    ) -> dict[str, Field]:
        """Find the optional columns. Where several fit a role, the first is taken."""
        roles = {role: [role] for role in ("anonymous", "event", "quantity", "position")}
        if "session" not in fields and not self._options.needs_users:
            roles["order"] = ["session", "order"]
        elif self._options.keeps_orders_whole:
            roles["order"] = ["order"]
        elif "session" in fields and "session" not in layout.columns:
            roles["user"] = ["user"]
        used = [field for found in fields.values() for field in found]
        extras: dict[str, Field] = {}
        [item] = fields["item"]
        are_orders = any(spellings(field.name) & USUAL["order"] for field in used)
        for role, kinds in roles.items():
            fitting = [field for kind in kinds for field in _usual(source, kind)]
            if role in ("user", "event"):
                fitting = self._known(source, layout, role) or fitting
            for field in fitting:
                is_in_step = not field.is_list or (item.is_list and _parent(field) == _parent(item))
                # Outside a log of orders, `position` may be the item's rank in a displayed list.
                may_be_a_slot = plain(field.name) == "position" and not are_orders
                if role not in fields and field not in used and is_in_step and not may_be_a_slot:
                    extras.setdefault(role, field)
        return extras

    def _find(self, source: Source, layout: Layout, role: str) -> list[Field]:
        return self._known(source, layout, role) or _only(source, role, _usual(source, role))

    def _known(self, source: Source, layout: Layout, role: str) -> list[Field]:
        """The column that an option, the earlier log or the layout names."""
        if (given := self._given(role)) is not None:
            if found := _named(source, role, given):
                return found
            raise _problem(source, role, f"has no column {given!r}")
        for name in self._inherited(role), layout.columns.get(role):
            if name and (found := _named(source, role, name)):
                return found
        return []

    def _given(self, role: str) -> str | None:
        return getattr(self._options, f"{role}_col", None)

    def _inherited(self, role: str) -> str | None:
        """The earlier log's column for a role. For "time", its position column also counts."""
        columns = self._earlier.columns
        return columns.get(role) or (columns.get("position") if role == "time" else None)

    def _roles_named(self, cells: list[str]) -> int:
        names = {spelling for cell in cells for spelling in spellings(cell)}
        return sum(bool(names & known) for known in self._names_by_role)

    @cached_property
    def _names_by_role(self) -> list[frozenset[str]]:
        def others(role: str) -> set[str]:
            names = self._given(role), self._inherited(role), self._options.layout.columns.get(role)
            return {plain(name) for name in names if name and not name.isdecimal()}

        return [usual | others(role) for role, usual in USUAL.items()]


def _usual(source: Source, role: str) -> list[Field]:
    """The columns with the best-ranked of a role's usual names. The file's own go first."""
    for is_outer in (False, True):
        for names in RANKED[role]:
            fitting = [
                f for f in source.fields if f.is_outer == is_outer and spellings(f.name) & names
            ]
            if fitting:
                return _outermost(fitting)
    return []


def _named(source: Source, role: str, name: str) -> list[Field]:
    for fitting in (
        [field for field in source.fields if field.name == name],
        [field for field in source.fields if plain(name) in spellings(field.name)],
    ):
        if fitting:
            own = [field for field in fitting if not field.is_outer]
            return _only(source, role, _outermost(own or fitting))
    if len(name) < 10 and name.isdecimal() and 1 <= int(name) <= len(source.fields):
        return [source.fields[int(name) - 1]]
    if role in ("time", "session") and name.count("+") == 1:
        parts = [_named(source, role, part) for part in name.split("+")]
        return parts[0] + parts[1] if all(parts) else []
    return []


def _outermost(fitting: list[Field]) -> list[Field]:
    """Keep the least nested of these columns: `timestamp` goes before `context.timestamp`.

    Events may have a `product_id` or else a list of `products.product_id`: those are one column.
    """
    depth = min(field.name.count(".") for field in fitting)
    outermost = [field for field in fitting if field.name.count(".") == depth]
    singles = [field for field in fitting if not field.is_list]
    if len(singles) != 1:
        return outermost
    [one] = singles
    for many in (field for field in fitting if field.is_list):
        if spellings(one.name) & spellings(many.name) and one.type == many.type:
            either = f"if({one.sql} IS NULL, {many.sql}, [{one.sql}])"
            return [replace(one, name=one.name.rpartition(".")[2], sql=either, is_list=True)]
    return outermost


def _parent(field: Field) -> str:
    return field.name.rpartition(".")[0]


def _only(source: Source, role: str, fitting: list[Field]) -> list[Field]:
    if len(fitting) > 1:
        listed = ", ".join(field.name[:60] for field in fitting[:20])
        raise _problem(source, role, f"has several possible {role} columns ({listed})")
    return fitting


def _problem(source: Source, role: str, problem: str) -> InputError:
    names = source.first_row or [field.name for field in source.fields]
    listed = ", ".join(repr(name[:60]) for name in names[:100])
    has = "It has no known header, and its first row is" if source.first_row else "Its columns are"
    advice = f"Give the {role} column's name, or its position from 1, with --{role}-col"
    if role == "time":
        advice += ", or a date and a time of day as in --time-col date+time, or --time-col none"
    elif role == "session":
        advice += ", or the user column's with --user-col"
    if source.first_row:
        advice += ". Or name its layout, as in --format yoochoose or --format sequences"
    return InputError(f"{source.name} {problem}. {has}: {listed}. {advice}.")
