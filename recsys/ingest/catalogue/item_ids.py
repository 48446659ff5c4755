"""Find a catalogue's column of item ids, and spell its ids as the log does."""

from collections.abc import Iterator
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.core.errors import InputError, quoted
from recsys.core.limits import ID_CHARACTERS
from recsys.core.warning_list import warn
from recsys.data.arrays import UNKNOWN
from recsys.data.catalogue.cells import as_mask, rewritten, whole
from recsys.data.ids.item_columns import item_rank
from recsys.data.ids.mistakes import check_ids, check_spelling
from recsys.data.ids.tables import Table
from recsys.data.ids.values import plain
from recsys.data.vocabulary import Vocabulary
from recsys.ingest.catalogue import names
from recsys.ingest.catalogue.tables import Part
from recsys.ingest.catalogue.types import NO_VALUE

_MAY_BE_RESPELLED = r"""^[\s'=]|\s$|^-?\d+\.\d|[^\x00-\x7f]"""  # by `plain`
_FRACTION = r"^-?\d+\.\d*[1-9]\d*$"
_SHARE = 0.2  # of the ids that a column must match, to beat one that is named like ids
_CHECKED = 20_000  # unmatched ids of each side that are searched for signs of damage


def split_ids(
    parts: list[Part], items: Vocabulary, column: str | None, earlier: str | None
) -> list[tuple[str, pa.Array, pa.Table]]:
    """Split each part into (id column's name, ids, other columns), dropping rows without an id.

    If the parts update a catalogue, `earlier` is its item column, and all of their ids may be new.
    """
    found = [_split(part, items, column, earlier) for part in parts]
    ids = pa.concat_arrays([ids for _, ids, _ in found])
    if not len(ids):
        raise InputError(f"{parts[0].name} has no row with an item's id.")
    if len(items) and not (_check(parts[0], ids, items) or earlier):
        raise InputError(
            f"{parts[0].name} has none of the log's items. Its ids are like "
            f"{quoted(ids[0].as_py())}, and the log's like {quoted(items.example)}."
        )
    return found


def _split(
    part: Part, items: Vocabulary, column: str | None, earlier: str | None
) -> tuple[str, pa.Array, pa.Table]:
    name = _id_column(part, items, column, earlier)
    if name in part.rounded:
        raise InputError(
            f"The ids of {part.name} are floats that have lost digits. Give them as text or "
            "integers."
        )
    ids, is_known = _respelled(whole(part.table[name]), items)
    if (pc.max(pc.utf8_length(ids)).as_py() or 0) > ID_CHARACTERS:
        raise InputError(f"{part.name} has an id of over {ID_CHARACTERS:,} characters.")
    is_id = pc.or_(is_known, pc.invert(pc.is_in(ids.fill_null(""), pa.array([*NO_VALUE, name]))))
    others = part.table.drop_columns([name])
    if is_id.false_count and others.num_columns:
        left_out = others.filter(pc.invert(is_id))
        if rows := np.any([as_mask(each.is_valid()) for each in left_out.columns], axis=0).sum():
            warn("%s has %s rows without an id, which are left out.", part.name, f"{rows:,}")
        others = others.filter(is_id)
    return name, ids.filter(is_id), others


def _id_column(part: Part, items: Vocabulary, column: str | None, earlier: str | None) -> str:
    """Find the id column: by name among those with the log's ids, then by how many match."""
    table = part.table
    ranks = {f.name: item_rank(f.name, column) for f in table.schema if f.type == pa.string()}

    @cache
    def known(name: str) -> int:
        ids, is_known = _respelled(pc.unique(table[name]), items)
        return len(pc.unique(ids.filter(is_known)))

    def has_known(name: str) -> bool:
        return bool(pc.is_in(items.ids, whole(table[name][:100])).true_count or known(name))

    def may_be(name: str) -> bool:
        """Whether a column may be the ids. If another is named so, a few matches are chance."""
        least = _SHARE * min(len(table), len(items)) if any(ranks.values()) else 0
        return known(name) > 0 if ranks[name] else names.may_be_ids(name) and known(name) > least

    def groups() -> Iterator[list[str]]:
        """Yield groups of candidate columns, likeliest first. A plain `id` may be a row id."""
        yield [name for name in ranks if name == earlier and ranks[name] == 3]
        yield [name for name in ranks if ranks[name] > 1 and has_known(name)]
        yield [name for name in ranks if name == earlier]
        yield list(filter(may_be, ranks))
        yield [name for name in ranks if ranks[name] == max(*ranks.values(), 1)][:1]
        yield [name for name in ranks if len(ranks) == 1 or known(name) > len(table) / 2]

    if not (candidates := next(filter(None, groups()), None)):
        listed = ", ".join(map(quoted, table.column_names[:20]))
        raise InputError(
            f"{part.name} has no column of the log's ids, and none with a name like `item`: "
            f"{listed}."
        )
    if len(candidates) == 1:
        return candidates[0]
    most = max(map(known, candidates))
    candidates = [name for name in candidates if 2 * known(name) > most]
    best = max(candidates, key=lambda name: (ranks[name], known(name)))
    for rival in candidates:
        is_as_good = (ranks[rival], known(rival)) == (ranks[best], known(best))
        has_more = ranks[best] < 2 and known(rival) > known(best)
        if (is_as_good or has_more) and table[rival] != table[best]:
            raise InputError(
                f"{part.name} has several columns that may be the items: {quoted(best)}, "
                f"{quoted(rival)}. Name the right one {quoted(column or 'item_id')}."
            )
    return best


def _respelled(ids: pa.Array, items: Vocabulary) -> tuple[pa.Array, pa.Array]:
    """Undo what programs add to an id, as in `17.0`. Also returns which ids the log has."""
    numbers = items.translate(Vocabulary(ids))
    others = pc.if_else(numbers == UNKNOWN, ids, None)
    simple = rewritten(others, _MAY_BE_RESPELLED, plain)
    if simple is not others:
        if pc.any(pc.match_substring_regex(ids, _FRACTION)).as_py():
            # Among ids like 1.5, keep 1.0.
            simple = pc.utf8_trim_whitespace(others)
        numbers = np.maximum(numbers, items.translate(Vocabulary(simple)))
    own = items.ids.take(pa.array(numbers, mask=numbers == UNKNOWN)).cast(pa.string())
    return pc.coalesce(own, simple), pa.array(numbers != UNKNOWN)


def _check(part: Part, ids: pa.Array, items: Vocabulary) -> bool:
    """Refuse ids that look like damaged ones of the log. Returns whether any id is the log's."""
    is_known = pc.is_in(ids, items.ids)
    if is_known.false_count:
        lacking = Vocabulary(items.ids.filter(pc.invert(pc.is_in(items.ids, ids)))[:_CHECKED])
        unknown = ids.filter(pc.invert(is_known))[:_CHECKED].to_pylist()
        is_decoded = pc.string_is_ascii(ids.filter(is_known)).false_count
        table = Table(part.name, ["item"], [unknown], None if is_decoded else part.encoding)
        check_spelling(table, lacking)
        if not is_known.true_count:
            check_ids(table, 0, unknown, lacking)
    return bool(is_known.true_count)
