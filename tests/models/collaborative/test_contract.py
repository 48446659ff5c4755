"""What every collaborative model must keep, in each of its recipes."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from torch.testing import assert_close

from recsys.data.arrays import UNKNOWN
from recsys.models.base import to_device
from recsys.models.registry import MODELS
from tests.models.collaborative.support import (
    ITEMS,
    LISTS,
    USERS,
    build,
    histories_of,
    inputs_of,
    scores_of,
)

RECIPES = [
    (m.name, preset)
    for m in MODELS
    if m.task == "collaborative"
    for preset in (None, *m.load().presets)
]
TRAINED = [recipe for recipe in RECIPES if build(*recipe).has_loss()]


@pytest.mark.parametrize(("name", "preset"), RECIPES)
def test_a_prediction_depends_on_its_own_user_only(name, preset):
    model, histories = build(name, preset), histories_of(LISTS)
    histories = replace(histories, users=np.array([0, UNKNOWN, 2, 3, UNKNOWN, 5]))
    alone = [scores_of(model, histories[n : n + 1]) for n in range(USERS)]
    assert_close(scores_of(model, histories), torch.cat(alone))
    assert alone[1].shape == (1, ITEMS) and alone[1].isfinite().all() and alone[1].any()


@pytest.mark.parametrize(("name", "preset"), RECIPES)
def test_saved_weights_hold_all_that_fit_learned(name, preset):
    model = build(name, preset)
    expected = scores_of(model).clone()
    scores_of(model).fill_(torch.nan)  # The evaluator overwrites scores.
    fresh = type(model)(model.config, ITEMS, USERS)
    fresh.load_state_dict(safetensors.torch.load(safetensors.torch.save(model.state_dict())))
    assert_close(scores_of(fresh.eval()), expected, rtol=0, atol=0)


@pytest.mark.parametrize(("name", "preset"), TRAINED)
@pytest.mark.parametrize("bf16", [False, True])
def test_every_parameter_gets_a_gradient_even_from_a_user_with_every_item(name, preset, bf16):
    model = build(name, preset, lists=[[0, 1, 2], [1]], items=3, dropout=0.3).train()
    with torch.autocast("cpu", enabled=bf16):
        terms = model.loss(inputs_of(model))
    sum(terms.values()).backward()
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters())


@pytest.mark.parametrize(("name", "preset"), [r for r in TRAINED if r[1] != "cde-cf"])
def test_a_step_reads_no_value_back_from_the_device(name, preset):
    """CDE-CF runs torchdiffeq in each step, which reads its times."""
    model = build(name, preset).train()
    inputs = to_device(inputs_of(model), torch.device("meta"))
    assert all(term.is_meta for term in model.to("meta").loss(inputs).values())


@pytest.mark.parametrize(("name", "preset"), RECIPES)
def test_an_item_that_nobody_trained_on_barely_moves_a_new_user(name, preset):
    histories = replace(histories_of([[0, 2], [0, 2, ITEMS - 1]]), users=np.full(2, UNKNOWN))
    without, with_it = scores_of(build(name, preset), histories)
    assert torch.cosine_similarity(without, with_it, dim=0) > 0.95
