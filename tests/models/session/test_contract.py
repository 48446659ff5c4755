"""What every session model must keep, in each of its recipes."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from recsys.data.times import SECOND
from recsys.models.base import to_device
from recsys.models.registry import MODELS
from tests.support import ITEMS, build, draws_for, prefixes_of, random_examples, scores_of

RECIPES = [
    (m.name, preset) for m in MODELS if m.task == "session" for preset in (None, *m.load().presets)
]
TRAINED = [recipe for recipe in RECIPES if build(*recipe).has_loss()]


@pytest.mark.parametrize(("name", "preset"), RECIPES)
@settings(max_examples=5)
@given(seed=st.integers(0, 1000))
def test_a_prediction_depends_on_its_own_session_only(name, preset, seed):
    model, examples = build(name, preset), random_examples(seed, sessions=3)
    alone = [scores_of(model, examples[n : n + 1]) for n in range(len(examples))]
    assert_close(scores_of(model, examples), torch.cat(alone), rtol=0, atol=1e-4)
    assert alone[0].shape == (1, ITEMS)


@pytest.mark.parametrize(("name", "preset"), RECIPES)
def test_a_prediction_never_sees_the_target_or_later_clicks(name, preset):
    model, example = build(name, preset), random_examples()[2:3]
    later = np.arange(len(example.items)) >= example.stop[0]
    other = replace(example, items=np.where(later, 0, example.items), target=np.array([0]))
    other = replace(other, times=example.times + later * SECOND)
    assert_close(scores_of(model, other), scores_of(model, example), rtol=0, atol=0)


@pytest.mark.parametrize(("name", "preset"), RECIPES)
def test_only_relative_times_matter(name, preset):
    model, examples = build(name, preset), random_examples()
    shifted = replace(examples, times=examples.times + 1_700_000_001 * SECOND)
    assert_close(scores_of(model, shifted), scores_of(model, examples), rtol=0, atol=0)


@pytest.mark.parametrize(("name", "preset"), RECIPES)
def test_saved_weights_hold_all_that_fit_learned(name, preset):
    model, examples = build(name, preset), random_examples()
    fresh = type(model)(model.config, ITEMS)
    fresh.load_state_dict(safetensors.torch.load(safetensors.torch.save(model.state_dict())))
    assert_close(scores_of(fresh.eval(), examples), scores_of(model, examples), rtol=0, atol=0)


@pytest.mark.parametrize(("name", "preset"), TRAINED)
def test_every_parameter_gets_a_gradient_even_from_one_click(name, preset):
    model, examples = build(name, preset).train(), prefixes_of(([3], [0]))
    sum(model.loss(model.collate(examples, draws_for(examples))).values()).backward()
    assert all(
        p.grad is not None and p.grad.to_dense().isfinite().all() for p in model.parameters()
    )


@pytest.mark.parametrize(("name", "preset"), TRAINED)
def test_a_step_reads_no_value_back_from_the_device(name, preset):
    """A meta tensor has no values to read, and can't be mixed with one left on the host."""
    model, examples = build(name, preset).train(), random_examples()
    inputs = to_device(model.collate(examples, draws_for(examples)), torch.device("meta"))
    assert all(term.is_meta for term in model.to("meta").loss(inputs).values())
