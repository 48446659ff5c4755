import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.autograd import gradcheck
from torch.testing import assert_close

from recsys.models.negative_sampling import NegativeSampler
from recsys.models.ops import (
    Dropout,
    log_partition,
    rows_and_units,
    segment_logsumexp,
    segment_softmax,
    unit,
)
from recsys.models.sparse import SparseMatrix


def normal(*shape):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, dtype=torch.float64, generator=generator).requires_grad_()


def test_unit():
    assert_close(unit(normal(5, 3)), F.normalize(normal(5, 3)))
    assert gradcheck(unit, normal(5, 3))
    assert_close(unit(torch.zeros(1, 3)), torch.zeros(1, 3))


def test_rows_and_units():
    table, ids = normal(5, 3), torch.tensor([4, 0, 4])
    assert_close(rows_and_units(table, ids), (table[ids], F.normalize(table)))
    assert gradcheck(lambda table: rows_and_units(table, ids), table)


def test_log_partition():
    queries, candidates, bias = normal(2, 3), normal(4, 3), normal(4).detach()
    masked = torch.tensor([1, 6, 6])
    logits = queries @ candidates.T + bias
    logits[0, 1] = logits[1, 2] = -torch.inf
    assert_close(log_partition(queries, candidates, bias, masked), logits.logsumexp(dim=1))
    assert gradcheck(lambda q, c: log_partition(q, c, bias, masked), (queries, candidates))


def test_a_sparse_product_adds_entries_at_the_same_place():
    sparse = SparseMatrix.of(
        np.array([2, 0, 2]), np.array([1, 0, 1]), np.array([1.0, 2, 3]), (3, 2)
    )
    dense = torch.tensor([[2.0, 0], [0, 0], [0, 4]], dtype=torch.float64)
    assert_close(sparse @ normal(2, 5), dense @ normal(2, 5))
    assert gradcheck(sparse.__matmul__, normal(2, 5))


def test_segments_survive_large_values():
    values, segment = torch.tensor([900.0, -900, 901]), torch.tensor([0, 1, 0])
    low, high = torch.tensor([0.0, 1]).softmax(0)
    assert_close(segment_softmax(values, segment, 2), torch.tensor([low, 1, high]))
    expected = torch.tensor([values[::2].logsumexp(0), 0])
    assert_close(segment_logsumexp(values[:, None], segment, torch.zeros(2, 1))[:, 0], expected)


def test_dropout_drops_its_share_in_every_column_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.2)(torch.ones(50_001, 4))
    assert_close((dropped == 0).float().mean(dim=0), torch.full((4,), 0.2), rtol=0, atol=0.01)
    assert dropped.mean().item() == pytest.approx(1, abs=0.005)
    assert Dropout(0.2).eval()(torch.ones(3, 3)).eq(1).all()


def test_corrected_negatives_estimate_the_sum_over_the_catalogue_without_bias():
    random = np.random.default_rng(0)
    sampler, logits = NegativeSampler(np.array([0, 500, 30, 1, 0, 9])), random.normal(size=6)
    draws = (sampler.draw(random, 5) for _ in range(5000))
    estimate = np.mean([np.exp(logits[items] + bias).sum() for items, bias in draws])
    assert estimate == pytest.approx(np.exp(logits).sum(), rel=0.03)
