"""Convert and compare a catalogue's columns, which are Arrow arrays of values or of lists."""

import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.errors import InputError, quoted
from recsys.data.arrays import Bools, Ints, offsets_of

TAGS = pa.list_(pa.string())
NUMBER = r"^[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?$"
TRAILING_ZEROS = r"^(-?\d+)\.0+$|^(-?\d+\.\d*[1-9])0+$"
"""Replaced by its two groups, it turns `17.0` into `17` and `1.50` into `1.5`."""


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def as_mask(flags: pa.Array | pa.ChunkedArray) -> Bools:
    """Arrow's booleans for NumPy. A missing one is false."""
    return np.asarray(flags.fill_null(False).to_numpy(zero_copy_only=False), dtype=bool)


def flattened(column: pa.Array) -> tuple[Ints, pa.Array]:
    """Each element's row, and the elements. A column of single values is its own elements."""
    if not pa.types.is_nested(column.type):
        return np.arange(len(column)), column
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    return np.arange(len(column)).repeat(lengths), column.flatten()


def as_lists(row: Ints, elements: pa.Array, rows: int) -> pa.Array:
    """Undo `flattened`, for sorted rows. Missing elements go, and a row without any is null."""
    lengths = np.bincount(row[as_mask(elements.is_valid())], minlength=rows)
    offsets = pa.array(offsets_of(lengths), pa.int32())
    return pa.ListArray.from_arrays(offsets, elements.drop_null(), mask=pa.array(lengths == 0))


def as_type(column: pa.Array | pa.ChunkedArray, type_: pa.DataType) -> pa.Array:
    """Cast scalar values to text, tags or numbers. Values that can't be cast become null."""
    column = whole(column)
    if column.type == type_:
        return column
    if pa.types.is_nested(column.type) or type_ not in (pa.string(), TAGS, pa.float64()):
        return pa.nulls(len(column), type_)
    texts = column.cast(pa.string())
    if type_ == pa.float64():
        return pc.if_else(pc.match_substring_regex(texts, NUMBER), texts, None).cast(type_)
    return as_lists(*flattened(texts), len(texts)) if type_ == TAGS else texts


def rewritten(texts: pa.Array, pattern: str, rewrite: Callable[[str], str | None]) -> pa.Array:
    """Call a Python function once for each distinct text in which `pattern` is found."""
    is_found = pc.match_substring_regex(texts, pattern).fill_null(False)
    if not is_found.true_count:
        return texts
    found = texts.filter(is_found).dictionary_encode()
    results = pa.array(map(rewrite, found.dictionary.to_pylist()), pa.string())
    return pc.replace_with_mask(texts, is_found, results.take(found.indices))


def folded(texts: pa.Array) -> pa.Array:
    """Normalise texts for comparison: Unicode NFKC, in lower case."""
    if not pc.all(pc.string_is_ascii(texts)).as_py():
        texts = pc.utf8_normalize(texts, "NFKC")
    return pc.utf8_lower(texts)


def has_any(column: pa.Array | pa.ChunkedArray, wanted: Sequence[str]) -> Bools:
    """Which rows have one of the `wanted` values, alone or among their tags."""
    row, elements = flattened(whole(column))
    texts = [str(value).strip() for value in wanted]
    if pa.types.is_floating(elements.type):
        is_wanted = pc.is_in(elements, pa.array(map(_number, texts), pa.float64()))
    else:
        texts += [re.sub(TRAILING_ZEROS, r"\1\2", text) for text in texts]
        coded = elements.dictionary_encode()
        known = pc.is_in(folded(coded.dictionary), folded(pa.array(texts, pa.string())))
        is_wanted = known.take(coded.indices)
    return np.bincount(row[as_mask(is_wanted)], minlength=len(column)) > 0


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise InputError(
            f"{quoted(text)} can't match a column of numbers. Write a number like 12.5."
        ) from None
