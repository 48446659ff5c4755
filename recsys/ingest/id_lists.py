"""Read a file of item ids, with the reader of logs: an id on each line, or a table of items."""

import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow as pa
import pyarrow.parquet as pq

from recsys.core.errors import InputError
from recsys.data.ids.item_columns import item_rank, means_for_sale
from recsys.data.ids.tables import Table, cells_of
from recsys.data.layouts import LAYOUTS
from recsys.data.vocabulary import Vocabulary
from recsys.ingest.catalogue import shopify
from recsys.ingest.files.locations import find_log
from recsys.ingest.files.log_file import LogFile
from recsys.ingest.files.text import copy_text
from recsys.storage import files

_BARE = re.compile(r"[\w ./-]+")


def read_tables(
    path: files.PathLike, items: Vocabulary, column: str | None, encoding: str | None
) -> Iterator[Table]:
    """A table for each file at `path`. `column` and `encoding` are those of the training log."""
    if not os.fspath(path):
        raise InputError("The path of a file of ids is empty.")
    for file in find_log(path, LAYOUTS["auto"]):
        with files.reading(file):
            tables = _parquet(file) or _bare_ids(file, items, column, encoding)
            tables = tables or _others(file, items, column, encoding)
        for table in tables:
            stock = {k: v for k, v in file.partitions.items() if means_for_sale(k) is not None}
            cells = [[value] * len(table.columns[0]) for value in stock.values()]
            yield replace(table, header=[*table.header, *stock], columns=table.columns + cells)


def _parquet(file: LogFile) -> list[Table]:
    """Read Parquet with Arrow, so that a server with such a stock list needs no DuckDB."""
    if not file.is_parquet:
        return []
    with file.open() as stream:
        table = pq.read_table(pa.BufferReader(stream.read()))
    return [Table.of_arrow(str(file), shopify.completed(table))]


def _bare_ids(
    file: LogFile, items: Vocabulary, column: str | None, encoding: str | None
) -> list[Table]:
    """Read a `.txt` file that has nothing but an id on each line, which needs no DuckDB either."""
    if file.suffix != ".txt":
        return []
    with TemporaryDirectory(prefix="recsys-") as folder:
        content = file.local_content(Path(folder, "content"))
        text = copy_text(str(file), content, encoding, Path(folder, "text"))
        lines = text.path.read_text(encoding="utf-8").split("\n")
    ids = [line for line in map(str.strip, lines) if line]
    if not all(
        id_ in items or (_BARE.fullmatch(id_) and not item_rank(id_, column)) for id_ in ids
    ):
        return []
    return [Table(str(file), ["item"], [ids], text.encoding)]


def _others(
    file: LogFile, items: Vocabulary, column: str | None, encoding: str | None
) -> list[Table]:
    """Read any other file as a log is read. A workbook gives a table for each sheet."""
    from recsys.ingest.database import database
    from recsys.ingest.files.formats import open_sources
    from recsys.ingest.files.source import Expected, parsing
    from recsys.ingest.logs.rows import select_all

    def is_name(cell: str | None) -> bool:
        return cell is not None and item_rank(cell, column) > 0 and cell not in items

    def roles_named(cells: list[str]) -> int:
        return 2 if any(map(is_name, cells)) and not any(cell in items for cell in cells) else 0

    tables, expected = [], Expected(roles_named, LAYOUTS["auto"], encoding, is_list=True)
    with database() as db:
        for source in open_sources(db, [file], expected):
            own = [field for field in source.fields if not field.is_outer]
            lists = [field for field in own if field.is_list]
            if not any(is_name(field.name) for field in own) and len(lists) == 1:
                own = lists  # as in {"count": 2, "items": [1434, 1437]}
            own = [f for f in own if not f.is_list or is_name(f.name) or own == lists]
            with parsing(source.name, source.explain):
                table = select_all(db, source, own)
            table = shopify.completed(table.rename_columns([field.name for field in own]))
            columns = list(map(cells_of, table.columns)) or [[]]
            if source.is_csv and len(own) == 1:
                lines = (line for line in columns[0] if line and not is_name(line))
                columns = [[line if line in items else line.rstrip(",;\t") for line in lines]]
            header = [field.name for field in own] or ["item"]
            tables.append(Table(source.name, header, columns, source.encoding or "utf-8"))
    return tables
