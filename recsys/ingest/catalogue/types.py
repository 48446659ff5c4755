"""Reduce Arrow's many types to text and lists, so that a catalogue reads alike in every format."""

import uuid
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.errors import InputError
from recsys.core.limits import TEXT_CHARACTERS
from recsys.data.catalogue.cells import TAGS, as_lists, as_type, flattened, whole
from recsys.data.column_names import plain

FLOATS = pa.list_(pa.float32())
NO_VALUE = (
    *("", "null", "Null", "NULL", "nan", "NaN", "NaT", "None", "<NA>", "N/A", "n/a", r"\N", "-"),
    *("undefined", "#N/A", "#NV", "#VALUE!", "#REF!", "#NAME?", "#DIV/0!"),
)

_COLUMN_BYTES = 2**31 - 1  # that one Arrow array of text can hold


def is_list(type_: pa.DataType) -> bool:
    return hasattr(type_, "value_field")


def flat(table: pa.Table) -> pa.Table:
    """Name nested columns by their paths, like `brand.name`, and number the names that recur."""
    columns: dict[str, pa.ChunkedArray] = {}
    for outer, each in zip(table.column_names, table.columns, strict=True):
        for name, column in _leaves(outer.strip(), each):
            own, number = name or "unnamed", 1
            while own in columns:
                own = f"{name or 'unnamed'} ({(number := number + 1)})"
            columns[own] = column
    return pa.table(columns)


def simple(table: pa.Table) -> pa.Table:
    """Convert each column of a `flat` table to text, `TAGS` or `FLOATS`."""
    return pa.table(list(map(_simple, table.columns)), table.column_names)


def rounded(table: pa.Table) -> frozenset[str]:
    """The columns with floats that are too large to be exact integers."""
    return frozenset(
        field.name
        for field, column in zip(table.schema, table.columns, strict=True)
        if pa.types.is_floating(field.type)
        and (pc.max(pc.abs(column.cast("float64"))).as_py() or 0)
        > 2 ** (np.finfo(f"float{field.type.bit_width}").nmant + 1)
    )


def stacked(tables: list[tuple[int, pa.Table]]) -> dict[str, pa.Array]:
    """Put tables with these numbers of rows below each other. Their columns may differ."""
    found: dict[str, dict[int, pa.ChunkedArray]] = {}
    spellings: dict[str, str] = {}
    for n, (_, table) in enumerate(tables):
        own = table.column_names
        for name, column in zip(own, table.columns, strict=True):
            first = spellings.setdefault(plain(name), name) if len(tables) > 1 else name
            found.setdefault(name if first in own else first, {})[n] = column
    columns = {}
    for name, parts in found.items():
        types = {part.type for part in parts.values() if part.null_count < len(part)}
        if len(types) > 1:
            parts = {n: _bracketed(whole(part)) for n, part in parts.items()}
        type_ = types.pop() if len(types) == 1 else pa.string()
        if type_ == pa.string() and sum(part.nbytes for part in parts.values()) > _COLUMN_BYTES:
            raise InputError(f"The catalogue's column {name[:60]!r} has over 2 GB of text.")
        filled = [parts.get(n, pa.nulls(rows)) for n, (rows, _) in enumerate(tables)]
        columns[name] = whole(pa.chunked_array([as_type(each, type_) for each in filled]))
    return columns


def cleaned(column: pa.Array) -> pa.Array:
    """Trim texts, and make those like `N/A` null."""
    if column.type == FLOATS:
        return column
    row, texts = flattened(column)
    texts = pc.utf8_trim_whitespace(texts)
    texts = pc.if_else(pc.is_in(texts, pa.array(NO_VALUE)), None, texts)
    return as_lists(row, texts, len(column)) if column.type == TAGS else texts


def shortened(texts: pa.Array) -> pa.Array:
    is_long = (pc.max(pc.binary_length(texts)).as_py() or 0) > TEXT_CHARACTERS
    return pc.utf8_slice_codeunits(texts, 0, TEXT_CHARACTERS) if is_long else texts


def _leaves(name: str, column: pa.ChunkedArray) -> Iterator[tuple[str, pa.ChunkedArray]]:
    """Flatten a nested column. A list of records gives a list per field; nested lists merge."""
    type_ = column.type
    if isinstance(type_, pa.UuidType):
        texts = [each and str(uuid.UUID(str(each))) for each in column.to_pylist()]
        yield name, pa.chunked_array([texts], pa.string())
    elif isinstance(type_, pa.BaseExtensionType):
        yield from _leaves(name, column.cast(type_.storage_type))
    elif pa.types.is_dictionary(type_):
        values = (chunk.dictionary for chunk in column.chunks)
        wide = (each.cast("string") if each.type == "string_view" else each for each in values)
        decoded = [each.take(c.indices) for each, c in zip(wide, column.chunks, strict=True)]
        yield from _leaves(name, pa.chunked_array(decoded))
    elif pa.types.is_map(type_):
        pairs = pa.list_(pa.struct([type_.key_field, type_.item_field]))
        yield from _leaves(name, column.cast(pairs))
    elif pa.types.is_struct(type_):
        for field, child in zip(type_, column.flatten(), strict=True):
            yield from _leaves(f"{name}.{field.name}", child)
    elif is_list(type_) and not pa.types.is_primitive(type_.value_type):
        row, elements = flattened(whole(column))
        for path, leaf in _leaves(name, pa.chunked_array([elements])):
            inner, values = flattened(whole(leaf))
            yield path, pa.chunked_array([as_lists(row[inner], _text(values), len(column))])
    else:
        yield name, column


def _simple(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not is_list(column.type):
        return pa.chunked_array(map(_text, column.chunks), pa.string())
    if pa.types.is_floating(column.type.value_type):
        return column.cast(FLOATS)
    row, elements = flattened(whole(column))
    return pa.chunked_array([as_lists(row, _text(elements), len(column))])


def _text(values: pa.Array) -> pa.Array:
    """Write values as a CSV file would. Bytes that are no text, such as an image's, are missing."""
    if pa.types.is_floating(values.type):
        numbers = values.cast("float64")
        is_whole = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), 2.0**53))
        integers = pc.if_else(is_whole, numbers, None).cast("int64").cast("string")
        return pc.if_else(pc.is_finite(numbers), pc.coalesce(integers, values.cast("string")), None)
    try:
        return values.cast(pa.string())
    except pa.ArrowInvalid:
        if "binary" not in str(values.type):
            raise
        return pa.nulls(len(values), pa.string())


def _bracketed(column: pa.Array) -> pa.Array:
    """Format lists as text like `["a","b"]`, to match a file that stores them so."""
    if column.type == pa.string():
        return column
    row, elements = flattened(column)
    escaped = pc.replace_substring_regex(_text(elements), r'["\\]', r"\\\0")
    inside = pc.binary_join(as_lists(row, escaped, len(column)), '","')
    return pc.binary_join_element_wise('["', inside, '"]', "")
