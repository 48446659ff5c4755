import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from recsys.data.arrays import stable_order, stable_order_of_reals
from recsys.models.negative_sampling import find
from recsys.testing.samples import Recipe, draws_for, random_examples

SESSION_OPTIONS = [
    {},
    {"negatives": 0, "repeat_head": False},
    {"solver": "rk4", "steps": 2, "encoder": "ggnn"},
    {"solver": "euler", "steps": 3, "align_nodes": False, "clock": "linear"},
    {"steps": 3, "align_nodes": False, "ode": "gcn"},
    {"steps": 2, "tail": 0, "ode": "gru", "gaps": "shuffled"},
    {"t_alignment": False, "ode": "mlp", "encoder": "mlp"},
    {"ode": "none"},
]


def step_of(model, inputs):
    model.zero_grad()
    terms = model.loss(inputs)
    sum(terms.values()).backward()
    gradients = {name: each.grad for name, each in model.named_parameters()}
    rows = [each._indices().unique() for each in gradients.values() if each.is_sparse]
    return terms, {name: each.to_dense() for name, each in gradients.items()}, rows


def assert_padding_changes_nothing(model, examples):
    assert model.can_replay()
    padded = step_of(model, model.collate_padded(examples, draws_for(examples)))
    plain = step_of(model, model.collate(examples, draws_for(examples)))
    assert_close(padded, plain, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("options", SESSION_OPTIONS, ids=str)
@settings(max_examples=6)
@given(seed=st.integers(0, 999), count=st.integers(1, 70))
def test_padding_changes_no_loss_gradient_or_touched_row(options, seed, count):
    model = Recipe("session", "gng-ode").build(items=300, **{"negatives": 20} | options)
    assert_padding_changes_nothing(model, random_examples(seed, sessions=30)[:count])


@pytest.mark.parametrize(
    "options", [{}, {"dropout": 0.3, "penalty": 0.1}, {"loss": "bpr"}], ids=str
)
def test_padding_changes_nothing_in_gode_cf(options):
    model = Recipe("collaborative", "gode-cf").build(**options).train()
    assert_padding_changes_nothing(model, np.array([0, 3, 4, 9, 17, 4]))


@given(st.lists(st.integers(0, 5) | st.integers(0, 2**62)))
def test_the_quick_sorts_are_stable(values):
    values = np.array(values, np.int64)
    reals = np.where(values == 0, -np.inf, values)

    assert stable_order(values).tolist() == np.argsort(values, kind="stable").tolist()
    assert stable_order_of_reals(reals).tolist() == np.argsort(reals, kind="stable").tolist()


ALIKE = st.builds(lambda high, low: high * 2**16 + low, st.integers(0, 3), st.integers(0, 3))


@given(st.lists(ALIKE), st.lists(ALIKE, min_size=1).map(sorted))
def test_items_are_found_among_the_negatives(items, negatives):
    found = find(np.array(items, np.int64), np.array(negatives))

    expected = [(n, negatives.index(item)) for n, item in enumerate(items) if item in negatives]
    assert list(zip(*found, strict=True)) == expected
