"""Rank the target of every prefix of a split's sessions."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
from torch import Tensor

from recsys.data.arrays import UNKNOWN, Ints
from recsys.data.dataset import Dataset, SplitName
from recsys.data.examples import Examples, Sessions
from recsys.data.vocabulary import Vocabularies
from recsys.evaluation.ranks import MISS, Ranker, Ranking, Record, rows_at_a_time, tally


def rank_sessions(
    score: Callable[[Examples], Tensor],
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
    """Rank this worker's shards. `vocabularies` are those of `score`. Repeats are group 1.

    With `max_examples`, each shard gives only its first sessions. Those are in hash order, so they
    are a fixed random sample.
    """
    shards, vocabulary = dataset.manifest.splits[split].shards, vocabularies.items
    share = min(1.0, (max_examples or math.inf) / dataset.manifest.splits[split].examples)
    numbers = vocabulary.translate(items := dataset.all_items)
    batch_size = rows_at_a_time(len(vocabulary), batch_size)
    ranker = Ranker(len(vocabulary))
    ranking = Ranking(Counter(), ranker.best_rank, {"unknown_targets": 0, "unknown_prefixes": 0})

    def rank_group(sessions: Sessions) -> Ints:
        examples = replace(sessions, items=numbers[sessions.items]).examples()
        scorable = np.flatnonzero(examples.stop > examples.start)
        ranks = np.full(len(examples), MISS)
        for start in range(0, len(scorable), batch_size):
            index = scorable[start : start + batch_size]
            ranks[index] = ranker(score(examples[index]), examples.target[index])
        ranking.tally.update(tally(sessions.repeats().astype(np.int64), ranks))
        ranking.unscored["unknown_targets"] += int((examples.target == UNKNOWN).sum())
        ranking.unscored["unknown_prefixes"] += len(examples) - len(scorable)
        return ranks

    dataset.fetch(shards[rank::workers])
    for first in range(0, len(shards), workers):
        tables = []
        for shard in shards[first + rank : first + rank + 1]:
            wanted = math.ceil(share * shard.sequences)
            for row_group in range(len(shard.row_groups)):
                if not wanted:
                    break
                sessions = dataset.sessions(shard, row_group).first(wanted)
                wanted -= len(sessions)
                ranks = rank_group(sessions)
                if record:
                    ids = dataset.session_ids(shard, row_group)
                    tables.append(_table(sessions, ids, items.ids, ranks))
        if record:
            record(pa.concat_tables(tables) if tables else None)
    return ranking


def _table(sessions: Sessions, ids: pa.Array, items: pa.Array, ranks: Ints) -> pa.Table:
    session, click = sessions.targets()
    return pa.table(
        {
            "session": ids.take(session),
            "position": pa.array(click - sessions.offsets[session], pa.int32()),
            "item": items.take(sessions.items[click]),
            "repeat": sessions.repeats(),
            "rank": pa.array(ranks, pa.int32(), mask=ranks == MISS),
        }
    )
