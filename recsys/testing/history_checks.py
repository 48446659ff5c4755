"""The checks of the contract that only history models have."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor
from torch.testing import assert_close

from recsys.data.arrays import changes, offsets_of
from recsys.data.draws import Draws
from recsys.data.examples import select_clicks
from recsys.data.visits import VisitExamples
from recsys.testing.samples import (
    ITEMS,
    SAMPLES,
    Recipe,
    Visits,
    inputs_for,
    random_timelines,
    random_visits,
    scores_of,
    timelines_of,
)


def a_users_visits_may_share_a_batch_in_any_order(recipe: Recipe) -> None:
    model, requests = recipe.build(), recipe.requests()
    chosen = np.random.default_rng(0).integers(len(requests), size=len(requests))
    _assert_alike(scores_of(model, requests[chosen]), scores_of(model, requests)[chosen])


def a_prediction_never_sees_its_own_visit_or_later_ones(recipe: Recipe) -> None:
    """Check that a visit's scores don't depend on that visit or later ones in the batch."""
    model, (other,) = recipe.build(), random_visits(users=1)
    past = [(0, [1, 2]), (30, [2]), (55, [1, 5, 6])]
    futures = [(80, [1]), (90, [2, 7])], [(80, [5, 8, 9]), (81, [8]), (700, [1, 2, 8])]
    for steps, knows_time in ((False, True), (False, False), (True, False)):
        known = timelines_of(past, steps=steps)
        for future in futures:
            timelines = timelines_of(past + future, other, steps=steps)
            examples = timelines.examples(knows_time=knows_time)
            visit = np.flatnonzero(examples.stop == len(known.items))
            expected = scores_of(model, known.requests(examples.at[visit]))
            _assert_alike(scores_of(model, examples)[visit], expected)


def the_order_of_a_baskets_rows_does_not_matter(recipe: Recipe) -> None:
    model, requests = recipe.build(), recipe.requests()
    shuffled = np.random.default_rng(0).random(len(requests.items))
    rows = np.lexsort((shuffled, requests.begins.cumsum()))
    columns = select_clicks(requests.columns, rows)
    other = replace(requests, items=requests.items[rows], columns=columns)
    _assert_alike(scores_of(model, other), scores_of(model, requests))


def unknown_items_come_again_or_are_skipped(recipe: Recipe) -> None:
    """Check that a model offers each unknown item of a history once, or ignores them all."""
    model = recipe.build()
    only_unknown: Visits = [(0, np.array([1, 3])), (9, np.array([3]))]
    users = [
        [(hours, np.where(items % 2, ITEMS + items, items)) for hours, items in visits]
        for visits in [only_unknown, *random_visits(users=2)]
    ]
    examples = timelines_of(*users).examples(knows_time=True)
    scores = scores_of(model, examples)
    assert not scores.isnan().any(), "Some scores are NaN."
    for n, row in enumerate(scores):
        example = examples[n : n + 1]
        alone = scores_of(model, example)[0]
        _assert_alike(row[: len(alone)], alone)
        offered = ITEMS + np.flatnonzero(row[ITEMS:].numpy() > -np.inf)
        if model.repeats_unknown_items():
            expected = example.unknown_items(ITEMS)[2]
            assert offered.tolist() == expected.tolist(), "It must offer `unknown_items`, alone."
            continue
        assert len(row) == ITEMS, "It adds columns, but `repeats_unknown_items` is false."
        if (known := _without_unknown(example)).stop > known.start:
            _assert_alike(row, scores_of(model, known)[0])


def a_request_may_come_at_any_later_time(recipe: Recipe) -> None:
    """Check that no score overflows, from the last visit's time to centuries later."""
    model, timelines = recipe.build(), random_timelines(users=2)
    for wait in (0, 1, 2**53):
        scores = scores_of(model, timelines.requests(timelines.requests(None).at + wait))
        assert (scores < torch.inf).all(), f"Some scores are NaN or inf after {wait} microseconds."


@torch.no_grad()
def the_loss_is_a_mean_over_the_examples(recipe: Recipe) -> None:
    """Check that the loss is unchanged when a batch is split, even within one user's visits."""
    model, examples = recipe.build(), SAMPLES[recipe.task].examples
    count = len(examples)

    def total(first: int, stop: int) -> Tensor:
        draws = Draws(0, 0, 0, np.arange(first, stop), count)
        terms = model.loss(inputs_for(model, examples[first:stop], draws))
        return torch.stack(list(terms.values())).cpu() * (stop - first) / count

    cut = int(np.flatnonzero(~changes(examples.start))[0])
    parts = total(0, cut) + total(cut, cut + 1) + total(cut + 1, count)
    assert_close(parts, total(0, count), rtol=1e-4, atol=1e-4)


def _without_unknown(examples: VisitExamples) -> VisitExamples:
    is_known = examples.items < ITEMS
    before, begins = offsets_of(is_known), changes(examples.begins.cumsum()[is_known])
    pool = examples.items[is_known], select_clicks(examples.columns, is_known), begins
    bounds = examples.start, examples.stop, examples.target_stop, examples.end
    start, stop, target_stop, end = (before[each] for each in bounds)
    return VisitExamples(*pool, start, stop, target_stop, end, examples.at)


def _assert_alike(scores: Tensor, expected: Tensor) -> None:
    assert_close(scores, expected, rtol=0, atol=1e-4)


OF_ALL = [
    a_users_visits_may_share_a_batch_in_any_order,
    a_prediction_never_sees_its_own_visit_or_later_ones,
    the_order_of_a_baskets_rows_does_not_matter,
    unknown_items_come_again_or_are_skipped,
    a_request_may_come_at_any_later_time,
]
OF_TRAINED = [the_loss_is_a_mean_over_the_examples]
