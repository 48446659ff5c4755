"""Rank each user's held-out items among all that the user has not seen."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from recsys.data.arrays import UNKNOWN, ranges
from recsys.data.dataset import SPLITS, Dataset, SplitName
from recsys.data.histories import Histories
from recsys.data.vocabulary import Vocabularies
from recsys.evaluation.ranks import MISS, Ranker, Ranking, Record, rows_at_a_time, tally


def hide(scores: Tensor, seen: Histories) -> Tensor:
    """Take each user's items out of the running, in place."""
    rows, items = (torch.from_numpy(part).to(scores.device) for part in (seen.rows, seen.items))
    scores[rows, items] = -torch.inf
    return scores


def rank_users(
    score: Callable[[Histories], Tensor],
    vocabularies: Vocabularies,
    dataset: Dataset,
    split: SplitName,
    *,
    batch_size: int,
    max_examples: int | None,
    rank: int,
    workers: int,
    record: Record | None = None,
) -> Ranking:
    """Rank this worker's users, grouped by their number of targets. `vocabularies` are `score`'s.

    A model sees the training split alone. The test split also hides the validation items. With
    `max_examples`, only a fixed random sample of the users is ranked.
    """
    assert vocabularies.users is not None
    targets, ids = dataset.histories(split), dataset.all_users
    users = np.flatnonzero(targets.lengths)
    if max_examples is not None and max_examples < len(targets.items):
        wanted = math.ceil(len(users) * max_examples / len(targets.items))
        users = np.sort(np.random.default_rng(0).choice(users, wanted, replace=False))
    users = users[rank::workers]

    numbers = vocabularies.items.translate(dataset.all_items)
    seen = dataset.histories(*SPLITS[: SPLITS.index(split)])[users].renumbered(numbers)
    given = dataset.histories("train")[users].renumbered(numbers)
    given = replace(given, users=vocabularies.users.translate(ids)[users])
    targets = targets[users]
    target = numbers[targets.items]

    ranker, ranks = Ranker(len(vocabularies.items)), np.full(len(target), MISS)
    scorable = np.flatnonzero((given.lengths > 0) | (given.users != UNKNOWN))
    batch_size = rows_at_a_time(len(vocabularies.items), batch_size)
    for start in range(0, len(scorable), batch_size):
        index = scorable[start : start + batch_size]
        row, place = ranges(targets.offsets[index], targets.offsets[index + 1])
        ranks[place] = ranker(hide(score(given[index]), seen[index]), target[place], row)
    if record:
        table = {
            "user": ids.ids.take(users[targets.rows]),
            "item": dataset.all_items.ids.take(targets.items),
            "rank": pa.array(ranks, pa.int32(), mask=ranks == MISS),
        }
        record(pa.table(table) if len(users) else None)
    unknown_users = len(target) - int(targets.lengths[scorable].sum())
    counts = {"unknown_targets": int((target == UNKNOWN).sum()), "unknown_users": unknown_users}
    return Ranking(tally(targets.lengths[targets.rows], ranks), ranker.best_rank, counts)
