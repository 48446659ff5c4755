"""The checks of the contract."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import safetensors.torch
import torch
from torch.testing import assert_close

from recsys.data.arrays import UNKNOWN
from recsys.data.examples import TIMES
from recsys.data.prefixes import items_in_columns, known_clicks
from recsys.data.queries import SessionQueries
from recsys.data.times import SECOND
from recsys.evaluation.ranker import Ranker
from recsys.models.base import Model
from recsys.models.tensors import to_device
from recsys.testing.samples import (
    LISTED_ITEMS,
    LISTS,
    SAMPLES,
    Recipe,
    draws_for,
    histories_of,
    inputs_for,
    random_examples,
    scores_of,
)


def every_item_gets_a_score_that_is_not_nan(recipe: Recipe) -> None:
    model, requests = recipe.build(), recipe.requests()
    scores = scores_of(model, requests)
    assert scores.shape == (len(requests), model.items), f"The scores' shape is {scores.shape}."
    assert not scores.isnan().any(), "Some scores are NaN."


def a_prediction_depends_on_its_own_request_only(recipe: Recipe) -> None:
    model = recipe.build()
    for seed in range(3):
        requests = recipe.requests(seed)
        alone = torch.cat([scores_of(model, requests[n : n + 1]) for n in range(len(requests))])
        assert_close(scores_of(model, requests), alone, rtol=0, atol=1e-4)


def saved_weights_hold_all_that_fit_learned(recipe: Recipe) -> None:
    model, requests = recipe.build(), recipe.requests()
    expected = scores_of(model, requests).clone()
    with torch.no_grad():
        model.score(inputs_for(model, requests)).fill_(
            torch.nan
        )  # The evaluator overwrites scores.
    fresh = type(model)(model.config, **recipe.sizes(model.items, len(LISTS)))
    fresh.load_state_dict(safetensors.torch.load(safetensors.torch.save(model.state_dict())))
    assert_close(scores_of(fresh.to(recipe.device).eval(), requests), expected, **_exactly(recipe))


@torch.no_grad()
def any_vectors_give_the_scores(recipe: Recipe) -> None:
    model, requests = recipe.build(), recipe.requests()
    if not (vectors := model.index_vectors()):
        return
    queries, repeats, votes = model.queries(inputs_for(model, requests))
    scores = queries @ vectors["items"].T
    if repeats:
        scores[repeats.session, repeats.item] = -torch.inf
        scores = scores.log_softmax(dim=1) + repeats.new[:, None]
        scores[repeats.session, repeats.item] = repeats.score
    elif SAMPLES[recipe.task].has_log_probabilities:
        scores = scores.log_softmax(dim=1)
    if votes:
        scores = scores.exp().index_put_(votes[:2], votes.probability, accumulate=True).log()
    assert_close(scores.cpu(), scores_of(model, requests), rtol=0, atol=1e-4)


def a_prediction_never_sees_the_target_or_later_clicks(recipe: Recipe) -> None:
    model, example = recipe.build(), random_examples()[2:3]
    later = np.arange(len(example.items)) >= example.stop[0]
    other = replace(example, items=np.where(later, 0, example.items), target=np.array([0]))
    other = replace(other, columns={TIMES: example.times + later * SECOND})
    assert_close(scores_of(model, other), scores_of(model, example), **_exactly(recipe))


def only_relative_times_matter(recipe: Recipe) -> None:
    model, examples = recipe.build(), random_examples()
    shifted = replace(examples, columns={TIMES: examples.times + 1_700_000_001 * SECOND})
    assert_close(scores_of(model, shifted), scores_of(model, examples), **_exactly(recipe))


def unknown_items_come_again_or_are_skipped(recipe: Recipe) -> None:
    """Check that a model offers each unknown item of a prefix once, or ignores them all."""
    model, whole = recipe.build(), random_examples(sessions=4)
    items, score = model.items, partial(scores_of, model)
    whole = replace(whole, items=np.where(whole.items % 2, items + whole.items, whole.items))
    ranker, queries = Ranker(score, items, len(whole)), SessionQueries.of(whole, items)
    scores = ranker.scores(queries)
    assert not scores.isnan().any(), "Some scores are NaN."
    for n, row in enumerate(scores):
        example = whole[n : n + 1]
        alone = ranker.scores(queries[n : n + 1])[0]
        assert_close(row[: len(alone)], alone, rtol=0, atol=1e-4)
        columns = items + np.flatnonzero(row[items:].numpy() > -np.inf)
        offered = items_in_columns(example, 0 * columns, columns, items)
        prefix = whole.items[whole.start[n] : whole.stop[n]]
        if model.repeats_unknown_items():
            assert sorted(offered) == sorted(set(prefix[prefix >= items]))
        elif (prefix < items).any():
            assert_close(row, score(known_clicks(example, items))[0], rtol=0, atol=1e-4)
        else:
            assert (row == -torch.inf).all(), "A prefix without a known item has offers."


def an_item_that_nobody_trained_on_barely_moves_a_new_user(recipe: Recipe) -> None:
    histories = histories_of([[0, 2], [0, 2, LISTED_ITEMS - 1]])
    without, with_it = scores_of(recipe.build(), replace(histories, users=np.full(2, UNKNOWN)))
    assert torch.cosine_similarity(without, with_it, dim=0) > 0.95


def every_parameter_gets_a_gradient(recipe: Recipe) -> None:
    """Check that every parameter gets a gradient, as DDP needs, even from a minimal batch."""
    arguments, examples = SAMPLES[recipe.task].smallest
    for bf16 in (False, True):
        model = recipe.build(**arguments, dropout=0.3)
        with torch.autocast(torch.device(recipe.device).type, torch.bfloat16, enabled=bf16):
            terms = model.train().loss(inputs_for(model, examples, draws_for(examples)))
        torch.stack(list(terms.values())).sum().backward()
        for name, each in model.named_parameters():
            assert each.grad is not None and each.grad.to_dense().isfinite().all(), name


def a_step_reads_no_value_back_from_the_device(recipe: Recipe) -> None:
    """Check that the loss runs on the meta device, where reading a value or a CPU tensor fails."""
    model = recipe._replace(device="cpu").build().train()
    examples = SAMPLES[recipe.task].examples
    inputs = to_device(model.collate(examples, draws_for(examples)), torch.device("meta"))
    assert all(term.is_meta for term in model.to("meta").loss(inputs).values())


def id_tables_names_what_grows_with_the_ids(recipe: Recipe) -> None:
    """Check that `id_tables` lists every parameter with a row per id, as a warm start needs."""
    model, sizes = recipe.build(), {"items": 41, "users": 47}
    larger: Model = type(model)(model.config, **recipe.sizes(**sizes))
    for name, each in larger.named_parameters():
        shape = model.get_parameter(name).shape
        if kinds := model.id_tables.get(name):
            shape = torch.Size([sum(sizes[kind] for kind in kinds), *shape[1:]])
        assert each.shape == shape, name


def _exactly(recipe: Recipe) -> dict[str, Any]:
    """The tolerance for equal results: a GPU doesn't always add in the same order."""
    return {"rtol": 0, "atol": 0 if recipe.device == "cpu" else 1e-5}


OF_ALL = [
    every_item_gets_a_score_that_is_not_nan,
    a_prediction_depends_on_its_own_request_only,
    saved_weights_hold_all_that_fit_learned,
    any_vectors_give_the_scores,
]
OF_TASK = {
    "session": [
        a_prediction_never_sees_the_target_or_later_clicks,
        only_relative_times_matter,
        unknown_items_come_again_or_are_skipped,
    ],
    "collaborative": [an_item_that_nobody_trained_on_barely_moves_a_new_user],
}
OF_TRAINED = [
    every_parameter_gets_a_gradient,
    a_step_reads_no_value_back_from_the_device,
    id_tables_names_what_grows_with_the_ids,
]
