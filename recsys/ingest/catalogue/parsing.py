"""Parse a catalogue's cells: numbers as people write them, lists, paths and vectors."""

import json
import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.errors import InputError, quoted
from recsys.core.limits import VECTOR_WIDTH
from recsys.data.arrays import Ints, stable_order
from recsys.data.catalogue.cells import (
    NUMBER,
    TAGS,
    TRAILING_ZEROS,
    as_lists,
    as_mask,
    flattened,
    rewritten,
)
from recsys.ingest.catalogue.types import FLOATS, cleaned, shortened

SEPARATORS = "|;,"
PATH = r"[^<>=-]\s*[>\x{203a}»]\s*[^<>\s]"
"""Matches the separator in a category path like `Home > Kitchen`."""

_SAMPLE = 1000
_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc}|USD|EUR|GBP|CHF|CAD|AUD|JPY|CNY|INR|BRL|PLN|[SDN][EKO]K|kr\.?)"
_UNIT = rf"(?:{_CURRENCY}|%|zł|Kč|円|元|[.,]-)"
_AROUND = rf"^{_CURRENCY}\s*|\s*{_UNIT}$"
_GROUPED = r"^[-+]?(\d+|\d{1,3}(G\d{2,3})*G\d{3})(D\d+)?$"
_DECIMAL_COMMA = r"^[^,]*,(\d{1,2}|\d{4,})$|^-?0,|\.\d{3}[.,]\d"
_LIST = r"(?s)^(\[.*\]|\{.*\})$"
_QUOTED_LIST = r"""(?s)^\[\s*(["'].*["']\s*)?\]$"""
_KEY = r"""("[^"]*"|'[^']*')\s*:"""
_ELEMENT = r"""[\s,\[\]{}]*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^,\[\]{}]+))[\s,\[\]{}]*"""


def sample(values: pa.Array) -> pa.Array:
    """Sample up to 1,000 non-null values, evenly over the column."""
    [rows] = np.nonzero(as_mask(values.is_valid()))
    return values.take(rows[:: max(-(-len(rows) // _SAMPLE), 1)])


def share(texts: pa.Array, pattern: str) -> float:
    """The share of the texts in which `pattern` is found."""
    return float(pc.mean(pc.match_substring_regex(texts, pattern)).as_py() or 0)


def numbers(texts: pa.Array) -> pa.Array:
    """Parse numbers like `12.5`, `12,50 €` or `$1,299.00`, inferring the column's decimal mark."""
    is_plain = pc.match_substring_regex(texts, NUMBER)
    if is_plain.false_count:
        coded = texts.dictionary_encode()
        bare = pc.replace_substring_regex(pc.utf8_normalize(coded.dictionary, "NFKC"), _AROUND, "")
        bare = pc.replace_substring(bare, "\u2212", "-")
        is_comma = share(bare, _DECIMAL_COMMA) > share(bare, r"\.(\d{1,2}|\d{4,})$")
        group, mark = ".," if is_comma else ",."
        group = rf"[{group}'\x{{2019}}\s]"
        grouped = _GROUPED.replace("G", group).replace("D", f"[{mark}]")
        digits = pc.replace_substring(pc.replace_substring_regex(bare, group, ""), mark, ".")
        bare = pc.if_else(pc.match_substring_regex(bare, grouped), digits, bare)
        bare = pc.replace_substring(bare, ",", ".")
        texts = pc.if_else(pc.match_substring_regex(bare, NUMBER), bare, None).take(coded.indices)
    found = texts.cast(pa.float64())
    return pc.if_else(pc.is_finite(found), found, None)


def labels(texts: pa.Array) -> pa.Array:
    """Categories or tags, with `17.0` as `17` and `True` as `true`, as other formats have them."""
    coded = shortened(texts).dictionary_encode()
    own = coded.dictionary
    if share(own, r"^-?\d+\.\d*0$"):
        own = pc.replace_substring_regex(own, TRAILING_ZEROS, r"\1\2")
    return rewritten(own, "^(True|TRUE|False|FALSE)$", str.lower).take(coded.indices)


def joined(cells: pa.Array) -> pa.Array:
    """One text for each row, also from a list of them. A title like `[new]` is no list."""
    if cells.type != pa.string() or share(sample(cells), _QUOTED_LIST) > 0.9:
        cells = pc.binary_join(lists(cells, "").cast(TAGS), ", ")
    return shortened(cells)


def are_lists(cells: pa.Array) -> bool:
    """Whether a column has lists, or text like `["a", "b"]`."""
    return cells.type != pa.string() or share(sample(cells), _LIST) > 0.9


def lists(cells: pa.Array, separator: str | None) -> pa.Array:
    """Split the cells into lists. A `separator` of None is the first usual one that they have."""
    if cells.type != pa.string():
        row, elements = flattened(cells)
        if cells.type != TAGS or not are_lists(elements):
            return cells
        inner, elements = flattened(lists(elements, ""))
        return as_lists(row[inner], elements, len(cells))
    is_list = pc.match_substring_regex(cells, _LIST)
    others = pc.if_else(is_list, None, cells)
    if separator is None:
        separator = next((each for each in SEPARATORS if share(others, re.escape(each))), "")
    if separator:
        others = pc.replace_substring(others, separator, "\x1f")
    if is_list.true_count:
        others = pc.coalesce(others, _unbracketed(pc.if_else(is_list, cells, None)))
    row, elements = flattened(pc.split_pattern(others, "\x1f"))
    if is_list.true_count:
        elements = rewritten(elements, r"\\", _unescaped)
    return as_lists(row, cleaned(elements), len(cells))


def tags(cells: pa.Array, separator: str | None) -> pa.Array:
    """Parse cells as lists of tags. A path like `A > B` gives `A`, `B` and `A > B`."""
    row, elements = flattened(lists(cells, separator))
    if elements.type != pa.string():
        elements = cleaned(elements.cast(pa.string()))
    row, elements = _with_steps(row[as_mask(elements.is_valid())], labels(elements.drop_null()))
    return as_lists(row, elements, len(cells))


def vectors(cells: pa.Array, width: int, name: str) -> pa.Array:
    """Lists of `width` floats. A row without a list is null, and a missing number is 0."""
    if width > VECTOR_WIDTH:
        raise InputError(
            f"The catalogue's column {quoted(name)} has vectors of {width:,} numbers. The limit is "
            f"{VECTOR_WIDTH:,}."
        )
    found = number_lists(cells)
    problem = f"The catalogue's column {quoted(name)} must have vectors of {width:,} numbers"
    if found is None:
        raise InputError(f"{problem}, but has other values.")
    lengths = pc.list_value_length(found).fill_null(0).to_numpy()
    if len(wrong := lengths[(lengths != 0) & (lengths != width)]):
        raise InputError(f"{problem}, but has one of {wrong[0]:,}.")
    matrix = np.zeros((len(found), width), np.float32)
    matrix[lengths > 0] = found.flatten().to_numpy(zero_copy_only=False).reshape(-1, width)
    matrix[~np.isfinite(matrix)] = 0
    return pa.FixedSizeListArray.from_arrays(matrix.ravel(), width, mask=pa.array(lengths == 0))


def number_lists(cells: pa.Array) -> pa.Array | None:
    """Read cells like `[0.1, 0.2]` or `0.1 0.2` as lists of floats. None if any is not."""
    if cells.type == pa.string():
        for mark in (*SEPARATORS, '"'):
            cells = pc.replace_substring(cells, mark, " ")
        inside = pc.utf8_trim(cells, "[]{}() \n")
        cells = pc.ascii_split_whitespace(pc.if_else(pc.equal(inside, ""), None, inside))
    try:
        return cells.cast(FLOATS)
    except pa.ArrowInvalid:
        return None


def _unbracketed(cells: pa.Array) -> pa.Array:
    """Rewrite JSON, Python, NumPy or Postgres lists as elements separated by 0x1f."""
    if not share(cells, r"[^-+\d.eE\s,\[\]{}]"):
        return pc.replace_substring_regex(cells, r"[\s,\[\]{}]+", "\x1f")
    cells = pc.replace_substring_regex(cells, rf"^[\s,\[\]{{}}]*$|([{{,])\s*{_KEY}", r"\1")
    return pc.replace_substring_regex(cells, _ELEMENT, "\\1\\2\\3\x1f")


def _unescaped(text: str) -> str:
    try:
        return str(json.loads(f'"{text}"')).encode(errors="replace").decode()
    except ValueError:
        return text.replace("\\'", "'")


def _with_steps(row: Ints, elements: pa.Array) -> tuple[Ints, pa.Array]:
    coded = elements.dictionary_encode()
    if not share(coded.dictionary, PATH):
        return row, elements
    steps = pc.split_pattern_regex(coded.dictionary, r"\s*[>\x{203a}»]\s*", max_splits=8)
    depth = pc.list_value_length(steps).to_numpy()
    parts = [flattened(steps)]
    for length in range(2, depth.max() + 1):
        [deep] = np.nonzero(depth >= length)
        parts.append((deep, pc.binary_join(pc.list_slice(steps.take(deep), 0, length), " > ")))
    owner, found = np.concatenate([p[0] for p in parts]), pa.concat_arrays([p[1] for p in parts])
    order = stable_order(owner)
    expanded = as_lists(owner[order], cleaned(found.take(order)), len(steps)).take(coded.indices)
    inner, elements = flattened(expanded)
    return row[inner], elements
