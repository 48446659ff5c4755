"""Turn a catalogue's values into tokens: words, categories, tags and ranges of numbers."""

import html
import zlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.arrays import Floats, Ints
from recsys.data.catalogue.cells import flattened, folded, rewritten
from recsys.data.catalogue.table import Catalogue

QUANTILES = 63
"""A number is placed among this many quantiles of its column, and among every 4th and 16th."""

_CHARACTERS = 1000  # that are read of a text, without its HTML
_USUAL_TOKENS = 16  # A value with more tokens, such as a long description, is scaled down.
_HTML = r"(?is)<(script|style)\b.*?(</(script|style)>|$)|<!--.*?-->|</?[a-z][^<>]*>"
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"


class Tokens(NamedTuple):
    row: Ints
    token: Ints  # a hash, which is the same in every catalogue
    weight: Floats


def quantiles_of(catalogue: Catalogue) -> Floats:
    """The quantiles of each column of numbers, `[columns, QUANTILES]`."""
    levels = np.arange(1, QUANTILES + 1) / (QUANTILES + 1)
    columns = (catalogue.values[name] for name in catalogue.columns.of_kind("number"))
    found = [pc.quantile(each, levels).fill_null(0).to_numpy() for each in columns]
    return np.reshape(found, (-1, QUANTILES))


def tokens_of(catalogue: Catalogue, quantiles: Floats) -> Tokens:
    """List each row's tokens. A row may have one several times."""
    parts = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))]
    for row, token in _by_column(catalogue, quantiles):
        parts.append((row, token, np.sqrt(_USUAL_TOKENS / np.bincount(row)[row]).clip(max=1)))
    return Tokens(*map(np.concatenate, zip(*parts, strict=True)))


def _by_column(catalogue: Catalogue, quantiles: Floats) -> Iterator[tuple[Ints, Ints]]:
    """Yield (row, token) for each column. Only text columns share their tokens."""
    names = catalogue.columns.of_kind

    def values(name: str) -> pa.Array:
        return catalogue.values[name].combine_chunks()

    for name in names("text"):
        yield _words(values(name))
    for name in names("category", "tags"):
        row, labels = flattened(values(name))
        yield _hashed(row, folded(labels), name)
    for name, bounds in zip(names("number"), quantiles, strict=True):
        numbers = values(name).to_numpy(zero_copy_only=False)
        [row] = np.nonzero(~np.isnan(numbers))
        place = bounds.searchsorted(numbers[row])
        ranges = np.concatenate([place, 64 + place // 4, 128 + place // 16])
        yield np.tile(row, 3), _salt(name) + ranges


def _words(texts: pa.Array) -> tuple[Ints, Ints]:
    """Tokenise texts into hashed words. Scripts without spaces give character 1- and 2-grams."""
    texts = rewritten(pc.replace_substring_regex(texts, _HTML, " "), r"&#?\w+;", html.unescape)
    texts = folded(pc.utf8_slice_codeunits(texts, 0, _CHARACTERS))
    texts = pc.replace_substring_regex(texts, r"[^\p{L}\p{M}\p{N} ]", " ")
    texts = pc.replace_substring_regex(texts, _UNSPACED, r" \0 ")
    row, words = flattened(pc.ascii_split_whitespace(texts))
    is_word = pc.not_equal(words, "")
    row, words = row[is_word.to_numpy(zero_copy_only=False)], words.filter(is_word)
    is_single = pc.match_substring_regex(words, _UNSPACED).to_numpy(zero_copy_only=False)
    [first] = np.nonzero(is_single[:-1] & is_single[1:] & (row[:-1] == row[1:]))
    pairs = pc.binary_join_element_wise(words.take(first), words.take(first + 1), "")
    return _hashed(np.append(row, row[first]), pa.concat_arrays([words, pairs]), "")


def _hashed(row: Ints, values: pa.Array, column: str) -> tuple[Ints, Ints]:
    coded = values.drop_null().dictionary_encode()
    hashes = np.array(
        [zlib.crc32(each.encode()) for each in coded.dictionary.to_pylist()], np.int64
    )
    is_there = values.is_valid().to_numpy(zero_copy_only=False)
    return row[is_there], _salt(column) + hashes[coded.indices.to_numpy()]


def _salt(column: str) -> int:
    return (zlib.crc32(column.encode()) >> 1) << 32
