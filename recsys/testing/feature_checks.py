"""The checks of the contract for models that read a catalogue, or the kinds of events."""

from dataclasses import replace
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch.testing import assert_close

from recsys.data.actions import ACTIONS, MOST_ACTIONS
from recsys.models.base import Model
from recsys.testing.samples import (
    LISTS,
    SAMPLES,
    Recipe,
    catalogue_of,
    draws_for,
    inputs_for,
    scores_of,
)

_FEATURES = 6


def features_are_saved_and_keep_predictions_apart(recipe: Recipe) -> None:
    _assert_sound(recipe, recipe.build(features=_FEATURES), recipe.requests())


def the_weights_for_features_get_gradients(recipe: Recipe) -> None:
    _assert_gradients(recipe.build(features=_FEATURES), SAMPLES[recipe.task].examples)


@torch.no_grad()
def an_added_item_is_like_one_without_a_click(recipe: Recipe) -> None:
    """Check that an added item gets the vector of an identical unclicked one, and no more."""
    model, requests = recipe.build(features=_FEATURES), recipe.requests()
    if not model.can_add_items():
        return
    scores_of(model, requests)  # Fill any cache.
    items, before = model.items, model.index_vectors()
    model.add_items(catalogue_of([items - 1 + 12, items + 100]))
    assert model.items == items + 2
    if before:
        after = model.index_vectors()["items"]
        assert_close(after[:items], before["items"])
        assert_close(after[items], after[items - 1])
    assert scores_of(model, requests)[:, items : items + 2].isfinite().all()

    with_it = np.where(requests.items == requests.items[0], items, requests.items)
    _assert_sound(recipe, model, replace(requests, items=with_it))


def actions_are_saved_and_keep_predictions_apart(recipe: Recipe) -> None:
    model, requests = recipe.build(actions=True), recipe.requests()
    for weight in model.parameters():  # Those for the actions may start at zero.
        if not weight.any():
            torch.nn.init.normal_(weight, std=0.1)
    plain, varied = scores_of(model, requests), _with_actions(requests, MOST_ACTIONS)
    assert_close(scores_of(model, _with_actions(requests, 1)), plain, rtol=0, atol=1e-5)
    assert not torch.allclose(scores_of(model, varied), plain), "Actions change nothing."
    _assert_sound(recipe, model, varied)


def the_weights_for_actions_get_gradients(recipe: Recipe) -> None:
    """Check that the action weights get gradients, even from a batch without actions."""
    _assert_gradients(recipe.build(actions=True), SAMPLES[recipe.task].examples)


def _with_actions(examples: Any, kinds: int) -> Any:
    actions = np.random.default_rng(0).integers(kinds, size=len(examples.items), dtype=np.int8)
    return replace(examples, columns={**examples.columns, ACTIONS: actions})


def _assert_sound(recipe: Recipe, model: Model, requests: Any) -> None:
    """Check that a model reloaded from its weights scores single requests as the batch does."""
    scores, some = scores_of(model, requests), range(0, len(requests), 3)
    assert scores.shape == (len(requests), model.items) and not scores.isnan().any()
    fresh = type(model)(model.config, **recipe.sizes(model.items, len(LISTS)))
    fresh.load_state_dict(safetensors.torch.load(safetensors.torch.save(model.state_dict())))
    fresh.to(recipe.device).eval()
    alone = torch.cat([scores_of(fresh, requests[n : n + 1]) for n in some])
    assert_close(alone, scores[list(some)], rtol=0, atol=1e-4)


def _assert_gradients(model: Model, examples: Any) -> None:
    if not model.has_loss():
        return
    terms = model.train().loss(inputs_for(model, examples, draws_for(examples)))
    torch.stack(list(terms.values())).sum().backward()
    for name, each in model.named_parameters():
        assert each.grad is not None and each.grad.to_dense().isfinite().all(), name


OF_SETTING = {
    "features": [
        features_are_saved_and_keep_predictions_apart,
        the_weights_for_features_get_gradients,
        an_added_item_is_like_one_without_a_click,
    ],
    "actions": [
        actions_are_saved_and_keep_predictions_apart,
        the_weights_for_actions_get_gradients,
    ],
}
