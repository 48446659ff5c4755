import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from recsys.core.errors import DivergedError
from recsys.data.arrays import UNKNOWN
from recsys.data.histories import Histories
from recsys.data.item_filter import NO_FILTER, ItemFilter
from recsys.data.queries import UserQueries
from recsys.evaluation.metrics import accuracy
from recsys.evaluation.ranker import Ranker
from recsys.evaluation.ranks import MISS, tally
from recsys.evaluation.top_k import best_first, top_scores


def ranking(scores, seen=()):
    """A ranker that gives each user a row of `scores`, and their queries. `seen` has pairs."""
    users, items = np.array(seen, dtype=np.int64).reshape(-1, 2).T
    own, none = (Histories.of(users[:n], items[:n], len(scores)) for n in (len(seen), 0))
    return Ranker(lambda given: scores[given.users], scores.shape[1], 2), UserQueries(own, none)


@given(st.integers(0, 99), st.sampled_from([1, 15, 300, 6001]), st.sampled_from([3, 10**6]))
def test_ranks_and_coverage_agree_with_the_definition(seed, items, levels):
    random = np.random.default_rng(seed)
    scores, target = random.integers(levels, size=(2, items)), random.integers(items, size=2)
    ranks = np.array([items - np.sort(row).searchsorted(row) for row in scores])
    ranker, queries = ranking(torch.tensor(scores).float())
    assert ranker.ranks(queries, np.arange(2), target).tolist() == ranks[[0, 1], target].tolist()
    assert ranker.best_rank.tolist() == ranks.min(axis=0).clip(max=21).tolist()


@given(
    seed=st.integers(0, 99),
    items=st.sampled_from([1, 15, 300, 6001]),
    levels=st.sampled_from([1, 3, 500, 10**6]),
    k=st.sampled_from([1, 2, 5, 14, 15, 20, 400]),
)
def test_the_best_are_the_start_of_a_stable_sort(seed, items, levels, k):
    scores = np.random.default_rng(seed).integers(levels, size=(3, items)).astype(np.float32)
    values, columns = best_first(torch.tensor(scores), k)

    assert columns.tolist() == np.argsort(-scores, kind="stable")[:, :k].tolist()
    assert values.tolist() == np.take_along_axis(scores, columns, axis=1).tolist()


def test_a_model_that_gives_every_item_one_score_hits_nothing():
    ranker, queries = ranking(torch.zeros(3, 100))
    ranks = ranker.ranks(queries, np.arange(3), np.arange(3))
    assert accuracy(tally(np.zeros(3), ranks))["hr@20"] == 0
    assert ranker.best_rank.min() > 20


def test_unknown_targets_and_items_never_offered_are_misses_in_any_catalogue():
    ranker, queries = ranking(torch.tensor([[1.0, -torch.inf]] * 3))
    ranks = ranker.ranks(queries, np.arange(3), np.array([UNKNOWN, 1, 0]))
    assert ranks.tolist() == [MISS, MISS, 1]


def test_an_items_rank_as_a_target_is_its_rank_in_the_list():
    scores = torch.randperm(150).view(5, 30).float()
    ranker, queries = ranking(scores, seen=[(0, 3), (4, 0), (4, 29)])
    top = ranker.top_k(queries, NO_FILTER, k=30)

    assert np.bincount(top.row).tolist() == [29, 30, 30, 30, 28]
    assert ranker.ranks(queries, top.row, top.column).tolist() == top.rank.tolist()


def test_a_filter_applies_before_the_top_k():
    ranker, queries = ranking(torch.arange(6.0)[None], seen=[(0, 4)])
    top = ranker.top_k(queries, ItemFilter(barred=np.arange(6) == 5), k=2)

    assert (top.column.tolist(), top.scores.tolist()) == ([3, 2], [3, 2])


@pytest.mark.parametrize(("items", "column"), [(50, 7), (10_001, 7), (10_001, 10_000)])
def test_a_nan_score_is_an_error(items, column):
    scores = torch.rand(2, items)
    scores[1, column] = torch.nan
    with pytest.raises(DivergedError, match="NaN"):
        top_scores(scores, 20)


def test_metrics():
    assert accuracy(tally(np.zeros(5), np.array([1, 3, 15, 21, MISS]))) == pytest.approx(
        {
            **{"hr@10": 2 / 5, "mrr@10": (1 + 1 / 3) / 5, "ndcg@10": (1 + 1 / 2) / 5},
            **{"hr@20": 3 / 5, "mrr@20": (1 + 1 / 3 + 1 / 15) / 5, "ndcg@20": 1.75 / 5},
        }
    )
