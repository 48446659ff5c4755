import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from recsys.core.errors import DivergedError
from recsys.data.arrays import UNKNOWN
from recsys.evaluation.metrics import accuracy
from recsys.evaluation.ranks import MISS, Ranker, best_first, tally, top_scores


@given(st.integers(0, 99), st.sampled_from([1, 15, 300, 6001]), st.sampled_from([3, 10**6]))
def test_ranks_and_coverage_agree_with_the_definition(seed, items, levels):
    random = np.random.default_rng(seed)
    scores, target = random.integers(levels, size=(2, items)), random.integers(items, size=2)
    ranks = np.array([items - np.sort(row).searchsorted(row) for row in scores])
    ranker = Ranker(items)
    assert ranker(torch.tensor(scores).float(), target).tolist() == ranks[[0, 1], target].tolist()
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
    ranker = Ranker(100)
    assert accuracy(tally(np.zeros(3), ranker(torch.zeros(3, 100), np.arange(3))))["hr@20"] == 0
    assert ranker.best_rank.min() > 20


def test_unknown_targets_and_items_never_offered_are_misses_in_any_catalogue():
    scores = torch.tensor([[1.0, -torch.inf]] * 3)
    assert Ranker(2)(scores, np.array([UNKNOWN, 1, 0])).tolist() == [MISS, MISS, 1]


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
