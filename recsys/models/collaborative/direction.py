"""Scoring adjustments from the order of users' histories, which the symmetric graph ignores."""

import numpy as np
import torch
from torch import Tensor

from recsys.data.arrays import Floats, changes, ranges, stable_order
from recsys.data.histories import Histories
from recsys.models.collaborative.adjacency import recency
from recsys.models.ops import unit
from recsys.models.sparse import Csr
from recsys.models.tensors import to_device

_WINDOW = 10  # An item's followers are this many of its users' next items.
_WEIGHTS = 1 / np.sqrt(np.arange(1, _WINDOW + 1, dtype=np.float64))
_SHRINKAGE = 4  # added to an item's total weight, so that a rare item's followers count less
_PART = 2**18  # interactions at a time, each with up to `_WINDOW` followers


def lateness(histories: Histories, items: int) -> Floats:
    """For each item, how late in its users' histories it comes, where 1 is usual.

    New and rising items come late. Each mean is shrunk by the share of its variance that chance
    explains, so where the order means nothing, all are near 1.
    """
    counts, sums, squares = np.zeros(items), np.zeros(items), 0.0
    for part in histories.parts():
        length = part.lengths[part.rows]
        place = length - part.later()
        # The mean of 4 x^3 - 1 over the interaction's stretch of [0, 1]. A user's add up to 0.
        excess = length * ((place / length) ** 4 - ((place - 1) / length) ** 4) - 1
        counts += np.bincount(part.items, length > 1, items)
        sums += np.bincount(part.items, excess, items)
        squares += excess @ excess
    total, [used] = counts.sum(), counts.nonzero()
    by_chance = squares / max(total, 1)
    between = ((sums[used] ** 2 / counts[used]).sum() - len(used) * by_chance) / max(total, 1)
    return 1 + sums / (counts + by_chance / between) if between > 0 else np.ones(items)


def turn_ahead(
    users: Tensor, items: Tensor, histories: Histories, amount: float, decay: float
) -> None:
    """Rotate the `users`' vectors in place towards the items that tend to follow theirs.

    That direction has the weight `amount`, against 1 for the user's own, and norms are kept. A
    user's items count by their `recency`.
    """
    (followers, totals), first = _followers(histories, unit(items)), 0
    for part in histories.parts(_PART):
        share = recency(part.later(), decay) / (totals[part.items] + _SHRINKAGE)
        weights = to_device(Csr.of_sorted(part.rows, part.items, share, len(part)), users.device)
        own = users[first : first + len(part)]
        turned = unit(unit(own) + amount * unit(weights.times(followers)))
        own.copy_(turned * own.norm(dim=1, keepdim=True))
        first += len(part)


def _followers(histories: Histories, vectors: Tensor) -> tuple[Tensor, Floats]:
    """For each item, the weighted sum of its followers' `vectors`, and the sum of the weights."""
    followers, totals = torch.zeros_like(vectors), np.zeros(len(vectors))
    for part in histories.parts(_PART):
        order = stable_order(part.items)
        is_first = changes(part.items[order])
        distinct, row = part.items[order[is_first]], is_first.cumsum() - 1
        one, step = ranges(np.zeros_like(order), np.minimum(part.later()[order], _WINDOW))
        row, weight = row[one], _WEIGHTS[step]
        pairs = Csr.of_sorted(row, part.items[order[one] + step + 1], weight, len(distinct))
        followers[distinct] += to_device(pairs, vectors.device).times(vectors)
        totals[distinct] += np.bincount(row, weight, len(distinct))
    return followers, totals
