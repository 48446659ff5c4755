"""Interactions as (user, item) pairs: as a table of ids, or packed into one number each."""

import numpy as np
import pyarrow as pa

from recsys.data.arrays import UNKNOWN, Ints, pack, unpack
from recsys.data.histories import Histories
from recsys.data.vocabulary import Vocabulary

PAIRS = pa.schema({"user": pa.string(), "item": pa.string()})


def pair_ids(user: Ints, item: Ints, users: Vocabulary, items: Vocabulary) -> pa.Table:
    """The table of ids for pairs that are given by number."""
    return pa.table([users.ids.take(user), items.ids.take(item)], schema=PAIRS)


def pair_numbers(pairs: pa.Table, users: Vocabulary, items: Vocabulary) -> Ints:
    """Pack each row as `pack(user, item)`, or as `UNKNOWN` if either id has no number."""
    user, item = (
        known.translate(Vocabulary(pairs[name].combine_chunks()))
        for name, known in (("user", users), ("item", items))
    )
    return np.where((user == UNKNOWN) | (item == UNKNOWN), UNKNOWN, pack(user, item))


def pack_pairs(histories: Histories) -> Ints:
    return pack(histories.rows, histories.items)


def unpack_pairs(pairs: Ints, users: int) -> Histories:
    return Histories.of(*unpack(pairs), users)


def distinct_pairs(pairs: pa.Table) -> pa.Table:
    """The first row of each pair, in order."""
    users, items = (Vocabulary(pairs[name].unique()) for name in PAIRS.names)
    _, firsts = np.unique(pair_numbers(pairs, users, items), return_index=True)
    return pairs.take(np.sort(firsts))
