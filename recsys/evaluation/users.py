"""Rank each user's held-out items among all that the user has not seen."""

import math
from dataclasses import replace

import numpy as np
import pyarrow as pa

from recsys.data.arrays import UNKNOWN, Bools, Ints, ranges
from recsys.data.bars import Bars
from recsys.data.dataset import Dataset
from recsys.data.manifest import SPLITS, SplitName
from recsys.data.queries import UserQueries
from recsys.data.times import SECOND
from recsys.data.vocabulary import Vocabularies, Vocabulary
from recsys.evaluation.ranker import Ranker
from recsys.evaluation.ranks import MISS, Ranking, Record, cold_tally, tally


def rank_users(
    ranker: Ranker,
    vocabularies: Vocabularies,
    dataset: Dataset,
    split: SplitName,
    *,
    max_examples: int | None,
    rank: int,
    workers: int,
    record: Record | None = None,
    cold: Bools | None = None,
) -> Ranking:
    """Rank the targets of this worker's users, tallied by each user's number of targets.

    `vocabularies` are the model's. It sees only the training split, though the test split also
    hides the validation items. With `max_examples`, a fixed random sample of the users is ranked.
    """
    assert vocabularies.users is not None
    targets, ids = dataset.histories(split), dataset.all_users
    users = np.flatnonzero(targets.lengths)
    if max_examples is not None and max_examples < len(targets.items):
        wanted = math.ceil(len(users) * max_examples / len(targets.items))
        users = np.sort(np.random.default_rng(0).choice(users, wanted, replace=False))
    users = users[rank::workers]

    numbers = vocabularies.items.translate(dataset.all_items)
    seen = given = dataset.histories("train")[users].renumbered(numbers)
    if (earlier := SPLITS[: SPLITS.index(split)]) != ("train",):
        seen = dataset.histories(*earlier)[users].renumbered(numbers)
    given = replace(given, users=vocabularies.users.translate(ids)[users])
    targets = targets[users]
    target = numbers[targets.items]

    queries, ranks = UserQueries(given, seen), np.full(len(target), MISS)
    if bars := Bars.of(dataset.bars(), ids, vocabularies.items):
        queries = replace(queries, barred=bars.in_force(users, _first_times(dataset, split)[users]))
    scorable = np.flatnonzero(queries.has_known())
    row, index = ranges(targets.offsets[scorable], targets.offsets[scorable + 1])
    ranks[index] = ranker.ranks(queries[scorable], row, target[index])
    if record:
        table = {
            "user": ids.ids.take(users[targets.rows]),
            "item": dataset.all_items.ids.take(targets.items),
            "rank": pa.array(ranks, pa.int32(), mask=ranks == MISS),
        }
        record(pa.table(table) if len(users) else None)
    unknown_users = len(target) - len(index)
    counts = {"unknown_targets": int((target == UNKNOWN).sum()), "unknown_users": unknown_users}
    every = tally(targets.lengths[targets.rows], ranks)
    return Ranking(every, ranker.best_rank, counts, cold_tally(targets.rows, target, ranks, cold))


def _first_times(dataset: Dataset, split: SplitName) -> Ints:
    """Each user's first time in a split or, without times, its position in their history."""
    users = dataset.all_users

    def numbers(table: pa.Table) -> Ints:
        return users.translate(Vocabulary(table["user"].combine_chunks()))

    if dataset.manifest.has_times:
        first = np.full(len(users), np.iinfo(np.int64).max)
        for table in dataset.interactions(split):
            np.minimum.at(first, numbers(table), table["time"].to_numpy())
        return first
    first = np.zeros(len(users), np.int64)
    for earlier in SPLITS[: SPLITS.index(split)]:
        for table in dataset.interactions(earlier):
            np.add.at(first, numbers(table), SECOND)
    return first
