"""Rank the items of each held-out visit, from all that its user did before it."""

import math
from dataclasses import replace

import numpy as np
import pyarrow as pa

from recsys.data.arrays import UNKNOWN, Bools, Ints, changes, offsets_of, pack
from recsys.data.bars import Bars
from recsys.data.dataset import Dataset
from recsys.data.manifest import SplitName
from recsys.data.prefixes import number_unknown
from recsys.data.queries import HistoryQueries
from recsys.data.visits import Timelines
from recsys.data.vocabulary import Vocabularies, Vocabulary
from recsys.evaluation.ranker import Ranker
from recsys.evaluation.ranks import MISS, Ranking, Record, VisitGroup, cold_tally, tally

_BARRED_AT_ONCE = 2**13  # visits per batch; each lists all of its blocked items


def rank_visits(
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
    """Rank the targets of this worker's users, tallied by `VisitGroup`.

    `vocabularies` are the model's. With `max_examples`, a fixed random sample of the users is
    ranked. A user's visits stay together, so that a model can encode the history once for many.
    """
    size, ids = len(vocabularies.items), dataset.all_items
    numbers = number_unknown(vocabularies.items.translate(ids), size)
    timelines, examples = dataset.held_out_visits(split, numbers)
    user = timelines.offsets.searchsorted(examples.start, "right") - 1
    users = user[changes(user)]
    if max_examples is not None and max_examples < len(examples):
        wanted = math.ceil(len(users) * max_examples / len(examples))
        users = np.sort(np.random.default_rng(0).choice(users, wanted, replace=False))
    is_own = np.isin(user, users[rank::workers])
    user, examples = user[is_own], examples[is_own.nonzero()[0]]

    is_repeat, columns = _repeats_and_columns(timelines, size)
    example, row = examples.targets()
    queries, target = HistoryQueries(examples, size), timelines.items[row]
    every_item = pa.concat_arrays([vocabularies.items.ids, ids.ids.filter(numbers >= size)])
    bars = Bars.of(dataset.bars(), dataset.all_users, Vocabulary(every_item), timelines)
    ranks, repeat = _ranks(ranker, queries, example, columns[row], user, bars), is_repeat[row]
    if record:
        by_number = np.argsort(numbers)
        visits_before = offsets_of(timelines.begins)
        position = visits_before[examples.stop] - visits_before[examples.start]
        table = {
            "user": dataset.all_users.ids.take(user[example]),
            "position": pa.array(position[example], pa.int32()),
            "item": ids.ids.take(by_number[numbers.searchsorted(target, sorter=by_number)]),
            "repeat": repeat,
            "rank": pa.array(ranks, pa.int32(), mask=ranks == MISS),
        }
        record(pa.table(table) if len(row) else None)
    targets = np.bincount(example, minlength=len(examples))
    repeats = np.bincount(example[repeat], minlength=len(examples))
    groups = VisitGroup.pack(targets[example], repeats[example], repeat)
    counts = {"targets": len(row), "unknown_targets": int((target >= size).sum())}
    counts = {"examples": len(examples)} | counts
    return Ranking(
        tally(groups, ranks), ranker.best_rank, counts, cold_tally(example, target, ranks, cold)
    )


def _ranks(
    ranker: Ranker, queries: HistoryQueries, example: Ints, column: Ints, user: Ints, bars: Bars
) -> Ints:
    """Rank the targets, without the items that were barred for each visit's `user` before it."""
    if not bars:
        return ranker.ranks(queries, example, column)
    ranks = np.full(len(example), MISS)
    for first in range(0, len(queries), _BARRED_AT_ONCE):
        part = queries[visits := slice(first, first + _BARRED_AT_ONCE)]
        barred = bars.in_force(user[visits], part.examples.times[part.examples.stop])
        barred = replace(barred, items=part.columns_of(barred.rows, barred.items))
        own = slice(*example.searchsorted([visits.start, visits.stop]))
        ranks[own] = ranker.ranks(replace(part, barred=barred), example[own] - first, column[own])
    return ranks


def _repeats_and_columns(timelines: Timelines, items: int) -> tuple[Bools, Ints]:
    """For each row, whether its user had the item before, and its column of the scores.

    An unknown item has the column of `VisitExamples.unknown_items`, and none at its first row.
    """
    user = timelines.row_users()
    pairs = pack(user, timelines.items)
    _, first, pair = np.unique(pairs, return_index=True, return_inverse=True)
    is_repeat, is_unknown = first[pair] != np.arange(len(pair)), timelines.items >= items
    unknown_before = offsets_of(is_unknown & ~is_repeat)
    extra = items + unknown_before[first[pair]] - unknown_before[timelines.offsets[user]]
    return is_repeat, np.where(is_unknown, np.where(is_repeat, extra, UNKNOWN), timelines.items)
