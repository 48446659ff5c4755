"""Infer the kind of a catalogue column (text, category, tags, number or vector)."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.catalogue.cells import TAGS, flattened
from recsys.data.catalogue.table import Column, Kind
from recsys.ingest.catalogue import names, parsing
from recsys.ingest.catalogue.parsing import sample, share
from recsys.ingest.catalogue.variants import Variants

_MOST = 0.9  # the share of a column's values that decides its kind
_ENOUGH = 20  # values needed before "all distinct" means anything
_LABEL_CHARACTERS = 40  # on average, in a category or a tag
_LONG_LIST = 16  # A list of this many real numbers is taken to be a vector.
_ADDRESS = (
    r"(?i)^(\w+://|www\.|data:\w+/|//?[\w.-]+/)|^[^\s@]+@[^\s@]+\.\w+$"
    r"|\.(jpe?g|png|gif|webp|avif|svg|pdf|html?|mp[34])(\?\S*)?$"
)
_DATE = r"^(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d)([ T,].*)?$"
_CODE = r"^[\w.:/#-]*\d[\w.:/#-]*$"


def understand(name: str, cells: pa.Array, ids: pa.Array, variants: Variants) -> Column:
    """Infer a column's kind. Its `reason` is set if it must not be used as a feature."""
    column = _by_values(name, cells, ids, variants)
    if column.reason != "empty" and not (column.kind == "vector" and names.is_vector(name)):
        column.reason = names.reason_against(name) or column.reason
    if column.reason == "ids" and column.kind == "number":
        column.kind = "none"  # Keep them as text, to preserve leading zeros and all digits.
    return column


def _by_values(name: str, cells: pa.Array, ids: pa.Array, variants: Variants) -> Column:
    def of(kind: Kind, reason: str = "") -> Column:
        return Column(name=name, kind=kind, reason=reason)

    if not len(some := sample(cells)):
        return of("none", "empty")
    if width := _vector_width(name, some):
        return Column(name=name, kind="vector", width=width)
    if parsing.are_lists(some) and not names.title_rank(name):
        return _of_lists(name, parsing.lists(cells, ""), variants)
    if cells.type != pa.string():
        return of("text")
    if share(some, _ADDRESS) > _MOST:
        return of("none", "addresses")
    if share(some, _DATE) > _MOST:
        return of("none", "dates")
    if pc.mean(pc.equal(cells, ids)).as_py() > _MOST:
        return of("none", "ids")
    item, values = variants.distinct(cells)
    distinct = len(pc.unique(values))
    if distinct == 1 and len(values) > _MOST * variants.items:
        return of("none", "constant")
    if names.is_text(name):
        return of("text")
    recur = distinct <= len(values) / 2
    all_differ = len(values) >= _ENOUGH and distinct > _MOST * len(values)
    is_code = names.is_code(name) or names.is_category(name) or names.is_tags(name)
    is_code = is_code or share(some, r"^0\d+$") > 0
    numbers = parsing.numbers(some).drop_null().to_numpy()
    is_numeric = len(numbers) > _MOST * len(some)
    is_measure = names.is_measure(name) and len(numbers) > len(some) / 2
    if is_measure or (is_numeric and np.any(numbers % 1) and not names.is_tags(name)):
        return of("number")
    if (separator := _separator(name, values)) is not None:
        return Column(name=name, kind="tags", separator=separator)
    if (all_differ and share(some, _CODE) > _MOST) or (
        names.is_code(name) and not (recur or names.is_category(name))
    ):
        return of("none", "ids")
    if is_numeric and not is_code and not np.isin(numbers, (0, 1)).all():
        return of("number")
    if is_code or is_numeric or (recur and _are_short(some)):
        has_several = bool(np.any(np.diff(item) == 0))
        return Column(name=name, kind="tags", separator="") if has_several else of("category")
    return of("text")


def _of_lists(name: str, lists: pa.Array, variants: Variants) -> Column:
    elements = flattened(sample(lists))[1].cast(pa.string())
    if not len(elements):
        return Column(name=name, kind="none", reason="empty")
    if share(elements, _ADDRESS) > _MOST:
        return Column(name=name, kind="tags", reason="addresses")
    if not (_are_short(elements) or names.is_tags(name) or share(elements, parsing.PATH) > 0.5):
        return Column(name=name, kind="text")
    _, values = variants.distinct(lists.cast(TAGS))
    all_differ = len(values) >= _ENOUGH and len(pc.unique(values)) > _MOST * len(values)
    are_ids = all_differ and share(elements, _CODE) > _MOST
    return Column(name=name, kind="tags", reason="ids" if are_ids else "")


def _vector_width(name: str, some: pa.Array) -> int:
    """The usual length of a column's vectors, or 0. Lists of integers are tags."""
    if some.type == pa.string() and share(some, r"^[\[{(]|[^,;|\s][,;|\s]+\S+[,;|\s]") < _MOST:
        return 0
    if (lists := parsing.number_lists(some)) is None:
        return 0
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    if not len(lengths := lengths[lengths > 0]):
        return 0
    width, numbers = np.bincount(lengths).argmax(), lists.flatten().to_numpy(zero_copy_only=False)
    numbers = numbers[np.isfinite(numbers)]
    are_reals = np.any(numbers < 0) or np.mean(np.append(numbers * 2 % 1 > 0, False)) > 0.1
    fit = width >= _LONG_LIST or (width > 1 and np.all(lengths == width))
    is_amount = some.type == pa.string() and names.is_measure(name)  # such as 1 299,00
    return int(width) if names.is_vector(name) or (are_reals and fit and not is_amount) else 0


def _separator(name: str, values: pa.Array) -> str | None:
    """Return the separator of tags in a cell: "" for one path per cell, None if not tags.

    Tags recur in different combinations, unlike the parts of a name like `Home, Garden & DIY`.
    """
    some = sample(pc.unique(values))
    if share(some, "</?[a-zA-Z][^<>]*>") > 0.1:
        return None
    for separator in parsing.SEPARATORS:
        if share(some, re.escape(separator)) < (0.001 if names.is_tags(name) else 0.05):
            continue
        parts = flattened(parsing.lists(some, separator))[1]
        counts = parts.value_counts()
        rare = counts.field("values").filter(pc.equal(counts.field("counts"), 1))
        phrases = len(rare) * share(rare, r"^[^>]+\s[^>]+\s[^>]+$")  # as in `Loose green tea, 1 kg`
        recur = len(parts) >= 1.3 * len(counts) and phrases < 0.2 * len(parts)
        is_meant = separator == "|" and names.is_category(name)
        is_amount = parsing.numbers(some).null_count == 0 and separator == ","
        are_paths = share(parts, parsing.PATH) > 0.5
        fit = (recur or is_meant) and (_are_short(parts) or are_paths) and not is_amount
        if names.is_tags(name) or (fit and not _splits_paths(some, separator)):
            return separator
    return "" if share(some, parsing.PATH) > 0.3 else None


def _splits_paths(texts: pa.Array, separator: str) -> bool:
    """Whether the separator is within the steps of paths, as in `Food, Drink > Tea`."""
    parts = flattened(parsing.lists(texts.filter(pc.match_substring(texts, separator)), separator))
    return share(texts, parsing.PATH) > 0.3 and share(parts[1], parsing.PATH) < 0.6


def _are_short(texts: pa.Array) -> bool:
    return bool((pc.mean(pc.utf8_length(texts)).as_py() or 0) <= _LABEL_CHARACTERS)
