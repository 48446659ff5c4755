"""Map a history's items, including out-of-vocabulary ones, to columns of the scores."""

import numpy as np

from recsys.data.arrays import Ints, pack
from recsys.data.visits import VisitExamples


def score_columns(
    examples: VisitExamples, example: Ints, item: Ints, items: int
) -> tuple[Ints, int]:
    """Return the column for each `item` of an `example`'s history, and the scores' width."""
    owner, number, column = examples.unknown_items(items)
    keys, is_unknown, found = pack(owner, number), item >= items, item.copy()
    order, wanted = np.argsort(keys), pack(example[is_unknown], item[is_unknown])
    found[is_unknown] = column[order[keys[order].searchsorted(wanted)]]
    return found, int(column.max(initial=items - 1)) + 1
