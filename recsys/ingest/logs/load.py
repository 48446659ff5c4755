"""Load every file of a log, and of its test log, into the table `log`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from recsys.core.errors import InputError
from recsys.data.column_names import USUAL, spellings
from recsys.data.inherited_options import Earlier
from recsys.data.options import PrepareOptions
from recsys.ingest.columns.cell_lists import split_cells
from recsys.ingest.columns.finder import ColumnFinder, Columns
from recsys.ingest.columns.time_forms import agreed, day_comes_first, time_form
from recsys.ingest.columns.time_values import TimeForm
from recsys.ingest.database import Database
from recsys.ingest.files.formats import open_sources
from recsys.ingest.files.garbled_ids import check_western
from recsys.ingest.files.locations import Log
from recsys.ingest.files.source import Source, parsing
from recsys.ingest.files.text import WESTERN
from recsys.ingest.logs.rows import append_rows, create_log


@dataclass(frozen=True)
class Loaded:
    """One file, sheet or frame. Its position among them is its number in `log`."""

    source: Source
    columns: Columns
    form: TimeForm
    guesses: list[str]


class Loader:
    """Opens each file, finds its columns and the form of its times, and appends its rows."""

    def __init__(
        self, db: Database, logs: dict[str, Log], options: PrepareOptions, earlier: Earlier
    ) -> None:
        """`logs` has the log under "file", and the test log under "test". It may lack either."""
        self._db, self._logs, self._options, self._earlier = db, logs, options, earlier
        self._finder = ColumnFinder(db, options, earlier)

    def load(self) -> list[Loaded]:
        create_log(self._db)
        loaded: list[Loaded] = []
        for number, (label, source) in enumerate(self._sources()):
            with parsing(source.name, source.explain):
                loaded.append(each := self._understand(source))
                _check_alike(loaded[0], each)
                is_test = label == "test"
                append_rows(self._db, source, each.columns, each.form, file=number, is_test=is_test)
            if source.encoding == WESTERN and self._options.encoding is None:
                each.guesses.extend(self._check_encoding(source, number))
        if not loaded:
            raise InputError("The log has no rows.")
        return loaded

    def _sources(self) -> Iterator[tuple[str, Source]]:
        for label, log in self._logs.items():
            for source in open_sources(self._db, log, self._finder.expected, label):
                if not self._is_empty_page(source):
                    yield label, source

    def _is_empty_page(self, source: Source) -> bool:
        """Whether it has neither named columns nor rows, like the `[]` that ends an API's pages."""
        if any(field.name for field in source.fields if not field.is_outer):
            return False
        with parsing(source.name, source.explain):
            return not self._db.count(source.table)

    def _understand(self, source: Source) -> Loaded:
        db, options, guesses = self._db, self._options, list(source.guesses)
        columns, form = self._finder.find(source), TimeForm(options.time_format)
        [item] = columns.fields["item"]
        items = split_cells(db, source, item, options.list_separator)
        columns = replace(columns, fields=columns.fields | {"item": [items]})
        if items.is_list and not item.is_list:
            guesses.append(f"the cells of {item.name!r} are lists of items (--list-separator)")
        times = columns.fields.get("time", [])
        is_usual = len(times) == 1 and spellings(times[0].name) & USUAL["time"]
        if times and not (is_usual or options.time_col or "time" in columns.layout.columns):
            guesses.append(f"the time column is {columns.names['time']!r} (--time-col)")
        if times and not options.time_format:
            form, more = time_form(db, source, times[0], lambda: self._day_first)
            guesses += more
        return Loaded(source, columns, form, guesses)

    @cached_property
    def _day_first(self) -> bool | None:
        """Whether the day comes first, according to the log's other files or an earlier log."""

        def orders() -> Iterator[bool | None]:
            for _, source in self._sources():
                with parsing(source.name, source.explain):
                    for field in self._finder.find(source).fields.get("time", [])[:1]:
                        yield day_comes_first(self._db, source, field)

        own = agreed(orders())
        return self._earlier.day_first if own is None else own

    def _check_encoding(self, source: Source, number: int) -> list[str]:
        ids = self._db.rows(
            f"""SELECT DISTINCT id
            FROM (SELECT unnest([owner, item]) AS id FROM log WHERE file = {number})
            WHERE strlen(id) <> length(id) ORDER BY id LIMIT 5000"""
        )
        if ids:
            check_western(source.name, [id_ for (id_,) in ids])
        return ["the encoding is Windows-1252 (--encoding)"]


def guesses_about(loaded: list[Loaded], logs: dict[str, Log]) -> list[str]:
    """A sentence for each guess, with the files that it was made for."""
    sources: dict[str, list[str]] = {}
    for each in loaded:
        for guess in each.guesses:
            sources.setdefault(guess, []).append(each.source.name.rpartition("/")[2])
    sentences = []
    for guess, (name, *others) in sources.items():
        if 1 + len(others) == len(loaded):
            sentences.append(f"{guess[0].upper()}{guess[1:]}.")
        else:
            more = f" and {len(others):,} more" if others else ""
            sentences.append(f"In {name}{more}, {guess}.")
    files = (file for log in logs.values() if isinstance(log, list) for file in log)
    if notes := [file.name for file in files if file.is_note]:
        sentences.append(f"These files are not part of the log: {', '.join(notes[:10])}.")
    return sentences


def _check_alike(first: Loaded, other: Loaded) -> None:
    ours, theirs = first.columns.fields, other.columns.fields
    both = f"{first.source.name} and {other.source.name}"
    if roles := sorted(ours.keys() ^ theirs.keys()):
        raise InputError(f"Only one of {both} has a {roles[0]} column. Was it renamed?")
    for role in ours.keys() & {"session", "user", "item"}:
        for one, another in (first, other), (other, first):
            chosen, rival = (each.columns.names[role] or "" for each in (one, another))
            # A file may have only views, or only visitors who haven't logged in.
            is_alike = spellings(rival) & (spellings(chosen) | USUAL["anonymous"])
            if not is_alike and any(field.name == rival for field in one.source.fields):
                raise InputError(
                    f"The {role} column is {chosen!r} in {one.source.name}, but {rival!r} in "
                    f"{another.source.name}. Name the one that they share with --{role}-col."
                )
    if "time" in ours and ours["time"][-1].is_outer != theirs["time"][-1].is_outer:
        raise InputError(
            f"Only one of {both} has a time column of its own, and the other has only its "
            "folder's date. If the column was renamed, give it one name in all files."
        )
