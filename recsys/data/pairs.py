"""Tables of interactions by id, with the text columns `user` and `item`."""

import numpy as np
import pyarrow as pa

from recsys.data.arrays import UNKNOWN, Ints
from recsys.data.vocabulary import Vocabulary

PAIRS = pa.schema({"user": pa.string(), "item": pa.string()})


def pair_ids(user: Ints, item: Ints, users: Vocabulary, items: Vocabulary) -> pa.Table:
    """The table for pairs that are given by number."""
    return pa.table([users.ids.take(user), items.ids.take(item)], schema=PAIRS)


def pair_numbers(pairs: pa.Table, users: Vocabulary, items: Vocabulary) -> Ints:
    """Each row as `(user << 32) + item`, or `UNKNOWN` if either id has no number."""
    user, item = (
        known.translate(Vocabulary(pairs[name].combine_chunks()))
        for name, known in (("user", users), ("item", items))
    )
    return np.where((user == UNKNOWN) | (item == UNKNOWN), UNKNOWN, (user << 32) + item)


def distinct_pairs(pairs: pa.Table) -> pa.Table:
    """The first row of each pair, in order."""
    users, items = (Vocabulary(pairs[name].unique()) for name in PAIRS.names)
    _, firsts = np.unique(pair_numbers(pairs, users, items), return_index=True)
    return pairs.take(np.sort(firsts))
