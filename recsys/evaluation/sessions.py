"""Rank the target of every prefix of a split's sessions."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pyarrow as pa
from torch import Tensor

from recsys.data.arrays import UNKNOWN
from recsys.data.dataset import Dataset, SplitName
from recsys.data.examples import Examples, Sessions
from recsys.data.vocabulary import Vocabularies
from recsys.evaluation.ranks import MISS, Ranker, Ranking, rows_at_a_time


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
) -> Ranking | None:
    """Rank this worker's shards, if it has any. `vocabularies` are those of `score`.

    With `max_examples`, each shard gives only its first sessions. Those are in hash order, so they
    are a fixed random sample.
    """
    shards, vocabulary = dataset.manifest.splits[split].shards, vocabularies.items
    share = min(1.0, (max_examples or math.inf) / dataset.manifest.splits[split].examples)
    numbers = vocabulary.translate(dataset.all_items)
    batch_size = rows_at_a_time(len(vocabulary), batch_size)
    ranker = Ranker(len(vocabulary))
    tables, unknown_targets, unknown_prefixes = [], 0, 0
    for shard in shards[rank::workers]:
        wanted = math.ceil(share * shard.sequences)
        for row_group in range(len(shard.row_groups)):
            if not wanted:
                break
            sessions = dataset.sessions(shard, row_group).first(wanted)
            wanted -= len(sessions)
            examples = replace(sessions, items=numbers[sessions.items]).examples()
            scorable = np.flatnonzero(examples.stop > examples.start)
            ranks = np.full(len(examples), MISS)
            for start in range(0, len(scorable), batch_size):
                index = scorable[start : start + batch_size]
                ranks[index] = ranker(score(examples[index]), examples.target[index])
            tables.append(_table(sessions, dataset.session_ids(shard, row_group), ranks))
            unknown_targets += int((examples.target == UNKNOWN).sum())
            unknown_prefixes += len(examples) - len(scorable)
    if not tables:
        return None
    unscored = {"unknown_targets": unknown_targets, "unknown_prefixes": unknown_prefixes}
    return Ranking(pa.concat_tables(tables), ranker.best_rank, unscored)


def _table(sessions: Sessions, ids: pa.Array, ranks: np.ndarray) -> pa.Table:
    session, click = sessions.targets()
    return pa.table(
        {
            "session": ids.take(session),
            "position": pa.array(click - sessions.offsets[session], pa.int32()),
            "repeat": sessions.repeats(),
            "rank": pa.array(ranks, pa.int32(), mask=ranks == MISS),
        }
    )
