"""Check the reasons that name an item, by scoring their requests again without it."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from recsys.data.arrays import UNKNOWN, Bools, Ints, changes, offsets_of, pack, ranges, unpack
from recsys.data.examples import Examples, select_clicks
from recsys.data.histories import Histories
from recsys.data.prefixes import PartlyKnown
from recsys.data.times import SECOND
from recsys.data.visits import VisitExamples
from recsys.models.base import Model, Reason
from recsys.models.tensors import to_device

_MAX_SCORES = 2**25  # at a time


@torch.no_grad()
def confirmed(
    model: Model, examples: Any, row: Ints, column: Ints, reasons: list[Reason]
) -> list[Reason]:
    """Drop each reason whose named item can be removed without lowering the score.

    A reason is kept if it can't be tested: the request has no other item, or the item is in a known
    user's training history.
    """
    named, reasons = np.array([reason.item for reason in reasons], np.int64), list(reasons)
    [asked] = np.nonzero(named != UNKNOWN)
    pairs, pair = np.unique(pack(row[asked], named[asked]), return_inverse=True)
    size = max(1, _MAX_SCORES // model.items)
    for first in range(0, len(pairs), size):
        example, item = unpack(pairs[first : first + size])
        fewer, is_comparable = _without(examples[example], item, model.items)
        is_here = (pair >= first) & (pair < first + size)
        which, cells = asked[is_here], (pair[is_here] - first, column[asked[is_here]])
        rose = _scores(model, fewer)[cells] >= _scores(model, examples[example])[cells]
        for index in which[rose & is_comparable[cells[0]]]:
            reasons[index] = Reason("none")
    return reasons


def _scores(model: Model, examples: Any) -> np.ndarray:
    device = next(iter([*model.parameters(), *model.buffers()])).device
    return model.score(to_device(model.collate(examples), device)).cpu().numpy()


def _without(examples: Any, item: Ints, items: int) -> tuple[Any, Bools]:
    """Take each example's `item` out of it. Also returns which examples that has changed."""
    if isinstance(examples, Histories):
        return _histories_without(examples, item)
    whole = examples.whole if isinstance(examples, PartlyKnown) else examples
    example, click = ranges(whole.start, whole.stop)
    is_kept = whole.items[click] != item[example]
    has_others = np.bincount(example, is_kept & (whole.items[click] < items)) > 0
    is_kept |= ~has_others[example]
    example, click = example[is_kept], click[is_kept]
    offsets = offsets_of(np.bincount(example))
    pool, start, stop = (
        (whole.items[click], select_clicks(whole.columns, click)),
        offsets[:-1],
        offsets[1:],
    )
    if isinstance(whole, VisitExamples):
        begins = changes(whole.begins.cumsum()[click]) | changes(example)
        return VisitExamples(*pool, begins, start, stop, stop, stop, whole.at), has_others
    wait = whole.wait + (whole.times[whole.stop - 1] - whole.times[click[stop - 1]]) / SECOND
    fewer = Examples(*pool, start, stop, stop, whole.target, wait)
    return PartlyKnown.of(fewer, items).for_model(), has_others


def _histories_without(histories: Histories, item: Ints) -> tuple[Histories, Bools]:
    rows, is_new_user = histories.rows, histories.users == UNKNOWN
    added = np.where(
        is_new_user, histories.lengths, 0 if histories.added is None else histories.added
    )
    is_named = (histories.items == item[rows]) & (histories.later() < added[rows])
    is_named &= (histories.lengths > is_new_user)[rows]
    has_lost = np.bincount(rows, is_named, len(histories)) > 0
    offsets = offsets_of(histories.lengths - has_lost)
    fewer = replace(histories, offsets=offsets, items=histories.items[~is_named])
    return replace(fewer, added=added - has_lost), has_lost
