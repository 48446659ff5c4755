"""Read a catalogue's files or frame as Arrow tables, with the readers of logs."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.errors import InputError, quoted
from recsys.core.limits import CATALOGUE_COLUMNS, CATALOGUE_ROWS, CATALOGUE_VALUES
from recsys.data.catalogue.cells import as_mask, flattened, whole
from recsys.data.ids.item_columns import item_rank, means_for_sale
from recsys.data.layouts import LAYOUTS
from recsys.data.vocabulary import Vocabulary
from recsys.ingest.catalogue import names, shopify, types
from recsys.ingest.catalogue.numbered import join_numbered
from recsys.ingest.files.locations import find_log
from recsys.ingest.files.log_file import LogFile
from recsys.storage import files
from recsys.storage.parquet import as_parquet

_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class Part(NamedTuple):
    """A file, a sheet or a frame, or several with the same columns."""

    name: str  # for messages
    table: pa.Table
    encoding: str | None = None  # of a text file
    rounded: frozenset[str] = frozenset()  # columns of floats that are too large to be exact ids


def read_tables(
    source: Any, items: Vocabulary, column: str | None, encoding: str | None
) -> list[Part]:
    """Read all rows, with columns of text, of lists of text or of lists of floats."""
    if isinstance(source, str) and not source:
        raise InputError("The path of the catalogue is empty.")
    found = find_log(source, LAYOUTS["auto"])
    if isinstance(found, pa.Table):
        parts = iter([Part("The catalogue", found)])
    else:
        parts = (p for f in found if not f.is_note for p in _read(f, items, column, encoding))
    alike: dict[pa.Schema, list[Part]] = {}
    rows = values = 0
    for part in parts:
        rows += len(part.table)
        _check_size(part.name, rows, part.table.num_columns)
        values += sum(map(_count_values, part.table.columns))
        _check_size(part.name, values=values)
        if len(part.table):
            with files.reading(part.name):
                table = join_numbered(shopify.completed(types.flat(part.table)))
                simple = Part(part.name, types.simple(table), part.encoding, types.rounded(table))
            alike.setdefault(simple.table.schema, []).append(simple)
    if not alike:
        raise InputError(f"{found[0] if isinstance(found, list) else 'The catalogue'} has no rows.")
    return [
        each[0]._replace(
            table=pa.concat_tables(part.table for part in each),
            rounded=frozenset().union(*(part.rounded for part in each)),
        )
        for each in alike.values()
    ]


def _read(
    file: LogFile, items: Vocabulary, column: str | None, encoding: str | None
) -> Iterator[Part]:
    with files.reading(file):
        parts = [_parquet(file)] if file.is_parquet else _others(file, items, column, encoding)
    for name, table, text_encoding, _ in parts:
        given = {k: v for k, v in file.partitions.items() if k not in table.column_names}
        arrays = [
            pa.repeat(pa.scalar(None if value == _NO_PARTITION else value, "string"), len(table))
            for value in given.values()
        ]
        whole_table = pa.table([*table.columns, *arrays], [*table.column_names, *given])
        yield Part(name, whole_table, text_encoding)


def _parquet(file: LogFile) -> Part:
    """Read Parquet with Arrow, so that a server that follows such a file needs no DuckDB."""
    with (
        TemporaryDirectory(prefix="recsys-") as folder,
        file.local_content(Path(folder, "content")).open("rb") as stream,
    ):
        opened = as_parquet(stream)
        size = opened.metadata
        _check_size(str(file), size.num_rows, size.num_columns)
        groups = map(size.row_group, range(size.num_row_groups))
        chunks = (group.column(n) for group in groups for n in range(size.num_columns))
        _check_size(str(file), values=sum(chunk.num_values for chunk in chunks))
        return Part(str(file), opened.read(use_threads=False))


def _others(
    file: LogFile, items: Vocabulary, column: str | None, encoding: str | None
) -> list[Part]:
    """Read any other file as a log is read. A workbook gives a part for each sheet of items."""
    from recsys.ingest.database import database
    from recsys.ingest.files.formats import open_sources
    from recsys.ingest.files.source import Expected, parsing
    from recsys.ingest.logs.rows import select_all

    def roles_named(cells: list[str]) -> int:
        """Score a row as a header. One without ids or numbers may be, in any language."""
        cells = [cell.strip() for cell in cells]
        has_ids = any(item_rank(cell, column) for cell in cells)
        if any(re.fullmatch(r"[\d.,]+", cell) for cell in cells) or _has_any(items, cells):
            return 2 if has_ids else 0
        others = any(names.title_rank(cell) or means_for_sale(cell) for cell in cells)
        return 3 if has_ids else 2 if others else int(not re.search(r"\d", "".join(cells[:1])))

    expected = Expected(roles_named, LAYOUTS["auto"], encoding, is_list=True, has_inner_lists=True)
    parts = []
    with database() as db:
        for source in open_sources(db, [file], expected):
            own = [field for field in source.fields if not field.is_outer]
            with parsing(source.name, source.explain):
                _check_size(source.name, db.count(source.table), len(own))
                table = select_all(db, source, [replace(f, is_list=False) for f in own])
            table = table.rename_columns([field.name for field in own])
            lists = [field.name for field in own if field.is_list]
            if len(table) == len(lists) == 1 and not any(
                item_rank(field.name, column) for field in own if not field.is_list
            ):  # as in {"count": 2, "items": [1434, 1437]}
                table = pa.table({"item": flattened(whole(table[lists[0]]))[1]})
            elif table.column_names == [""] and len(table):
                table = _bare_list(source.name, whole(table[0]).drop_null(), items, column)
            parts.append(Part(source.name, table, source.encoding))
    return parts


def _bare_list(name: str, lines: pa.Array, items: Vocabulary, column: str | None) -> pa.Table:
    """A file with an id on each line, of which the first may be a header."""
    first = "".join(lines[:1].to_pylist())
    if _has_any(items, [first]):
        return pa.table({"item": lines})
    if re.search(r"[,;|\t]", first):
        raise InputError(
            f"{name} starts with {quoted(first)}, which is neither an id nor a header. Its first "
            f"line must name its columns, with {quoted(column or 'item_id')} for the ids."
        )
    has_digits = as_mask(pc.match_substring_regex(lines, r"\d"))
    is_header = item_rank(first, column) or (
        len(lines) > 1 and has_digits[1:].all() > has_digits[0]
    )
    return pa.table({first: lines[1:]} if is_header else {"item": lines})


def _has_any(items: Vocabulary, cells: list[str]) -> bool:
    """Whether any cell is an id. A scan costs less than the index that `in` would build."""
    return bool(pc.is_in(items.ids, pa.array(cells, items.ids.type)).true_count)


def _count_values(column: pa.ChunkedArray) -> int:
    if not types.is_list(column.type):
        return len(column)
    return int(pc.sum(pc.list_value_length(column), min_count=0).as_py())


def _check_size(name: str, rows: int = 0, columns: int = 0, values: int = 0) -> None:
    for size, limit, what in (
        (rows, CATALOGUE_ROWS, "rows"),
        (columns, CATALOGUE_COLUMNS, "columns"),
        (values, CATALOGUE_VALUES, "values"),
    ):
        if size > limit:
            raise InputError(f"{name} is too large: a catalogue may have {limit:,} {what}.")
