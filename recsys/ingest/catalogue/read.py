"""Turn a catalogue's files into a `Catalogue`, with one row for each item."""

from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.errors import InputError, quoted
from recsys.core.warning_list import warn
from recsys.data.catalogue.cells import TAGS, as_type
from recsys.data.catalogue.table import Catalogue, Column, Columns
from recsys.data.column_names import USUAL, plain
from recsys.data.vocabulary import Vocabulary
from recsys.ingest.catalogue import kinds, names, parsing
from recsys.ingest.catalogue.item_ids import split_ids
from recsys.ingest.catalogue.stock import read_stock
from recsys.ingest.catalogue.tables import read_tables
from recsys.ingest.catalogue.types import cleaned, stacked
from recsys.ingest.catalogue.variants import Variants

_TITLE_CHARACTERS = 200  # most mean length of a title column that isn't named as one


def read_catalogue(
    source: Any,
    items: Vocabulary,
    column: str | None,
    encoding: str | None,
    like: Columns | None = None,
) -> Catalogue:
    """Read a catalogue from a path or a frame. `items` and `column` are the log's ids and column.

    With `like`, the features are exactly those of that earlier catalogue, and other columns follow.
    """
    tables = read_tables(source, items, column, encoding)
    item, ids, cells = _rows(split_ids(tables, items, column, like.item if like else None))
    cells = {name: cleaned(each) for name, each in _renamed(cells, like).items()}
    coded = ids.dictionary_encode()
    variants = Variants(coded.indices.to_numpy().astype("int64"), len(coded.dictionary))
    _refuse_log(cells, variants)
    stock, in_stock, verdicts = read_stock(cells, variants)

    columns, values = [], {}
    for each in _columns(cells, ids, variants, stock, like):
        merged = variants.merged(_parsed(each, cells.get(each.name), len(ids)))
        values[each.name] = _as_text(merged) if each.reason else merged
        final = {"kind": "none" if each.reason else each.kind, "is_absent": each.name not in cells}
        columns.append(each.model_copy(update=final))
    title = like.title if like and like.title in values else _title(columns, values)
    understood = Columns(item=item, title=title, others=columns, stock=stock)
    return Catalogue(Vocabulary(coded.dictionary), pa.table(values), in_stock, understood, verdicts)


def _refuse_log(cells: dict[str, pa.Array], variants: Variants) -> None:
    """Raise if the catalogue looks like a log, whose `quantity` would be misread as stock."""
    roles = USUAL["user"] | USUAL["session"] | USUAL["order"]
    owners = [name for name in cells if plain(name) in roles]
    if owners and len(variants.item) > 2 * variants.items:
        raise InputError(
            f"The catalogue looks like a log: its items recur, and it has the column "
            f"{quoted(owners[0])}. Give a file with a row for each item."
        )


def _columns(
    cells: dict[str, pa.Array],
    ids: pa.Array,
    variants: Variants,
    stock: list[str],
    like: Columns | None,
) -> Iterator[Column]:
    """Yield each column with its kind. One with a `reason` is parsed, but isn't a feature."""
    features = {each.name: each for each in (like.others if like else ()) if each.kind != "none"}
    yield from features.values()
    for name in (name for name in cells if name not in features):
        if name in stock:
            yield Column(name=name, kind="none", reason="stock")
            continue
        column = kinds.understand(name, cells[name], ids, variants)
        if like and not column.reason:
            column.reason = "the model doesn't read it"
        if column.reason == names.UNCLEAR_STOCK and not stock:
            warn(
                "The catalogue's column %s is not read as its stock. If it says which items are "
                "for sale, name it `in_stock`.",
                quoted(name),
            )
        yield column


def _rows(parts: list[tuple[str, pa.Array, pa.Table]]) -> tuple[str, pa.Array, dict[str, pa.Array]]:
    """Join files with different columns. Returns the ids' name, the ids and the other columns."""
    ids = pa.concat_arrays([ids for _, ids, _ in parts])
    return parts[0][0], ids, stacked([(len(ids), table) for _, ids, table in parts])


def _renamed(cells: dict[str, pa.Array], like: Columns | None) -> dict[str, pa.Array]:
    """Give a column the name that the earlier catalogue had for it, such as `Price` for `price`."""
    lacking = {plain(c.name): c.name for c in (like.others if like else ()) if c.name not in cells}
    return {lacking.pop(plain(name), name): each for name, each in cells.items()}


def _parsed(column: Column, cells: pa.Array | None, rows: int) -> pa.Array:
    """A column's values in the type of its kind. They are null if the file lacks the column."""
    cells = pa.nulls(rows, pa.string()) if cells is None else cells
    match column.kind:
        case "vector":
            return parsing.vectors(cells, column.width, column.name)
        case "tags":
            return parsing.tags(cells, column.separator)
        case "number":
            numbers = parsing.numbers(parsing.joined(cells))
            if numbers.null_count == rows > cells.null_count:
                example = quoted(cells.drop_null()[0].as_py())
                raise InputError(
                    f"The catalogue's column {quoted(column.name)} has values like {example}, "
                    "where the model was trained with numbers."
                )
            return numbers
        case "text":
            return parsing.joined(cells)
        case "category":
            return parsing.labels(parsing.joined(cells))
    return parsing.tags(cells, "") if parsing.are_lists(cells) else parsing.labels(cells)


def _as_text(values: pa.Array) -> pa.Array:
    """Keep a column that is no feature as tags or text, for filters. Vectors are not kept."""
    return values if values.type == TAGS else as_type(values, pa.string())


def _title(columns: list[Column], values: dict[str, pa.Array]) -> str | None:
    """The column that is named like a title, or else the first one with short text."""
    texts = {c.name: c for c in columns if values[c.name].type == pa.string() and not c.is_absent}
    lengths = {name: pc.mean(pc.utf8_length(values[name])).as_py() for name in texts}
    filled = [name for name in texts if lengths[name]]
    short = [n for n in filled if texts[n].kind == "text" and lengths[n] <= _TITLE_CHARACTERS]
    named = sorted(filter(names.title_rank, filled), key=names.title_rank, reverse=True)
    return next(iter(named + short), None)
