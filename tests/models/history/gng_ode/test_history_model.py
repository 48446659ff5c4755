from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from recsys.data.examples import TIMES
from recsys.models.history.gng_ode import collate
from recsys.models.history.gng_ode.config import HistoryOdeConfig
from recsys.models.history.gng_ode.model import HistoryGngOde
from recsys.testing.samples import (
    HOUR,
    ITEMS,
    draws_for,
    history_data,
    random_timelines,
    scores_of,
    timelines_of,
)

WEEK = 7 * 24 * HOUR


def build(timelines=None, items=ITEMS, **options):
    torch.manual_seed(0)
    model = HistoryGngOde(HistoryOdeConfig(dim=8, dropout=0, **options), items)
    model.fit(history_data(timelines or random_timelines(users=20), items))
    return model.eval()


def later_requests(seed=1):
    """New users' requests, all after the training data."""
    timelines = random_timelines(seed, users=4)
    timelines = replace(timelines, columns={TIMES: timelines.times + 100 * WEEK})
    return timelines.requests(timelines.requests(None).at + HOUR)


def test_the_scores_are_log_probabilities():
    assert_close(scores_of(build(), later_requests()).exp().sum(dim=1), torch.ones(4))


@pytest.mark.parametrize(
    ("options", "reads_times"),
    [
        ({"ode": "none"}, False),
        ({"ode": "none", "layers": 1}, False),
        ({"ode": "none", "plain_times": True}, True),
        ({"ode": "decay"}, True),
        ({}, True),
    ],
)
def test_without_the_ode_only_the_order_counts(options, reads_times):
    model, requests = build(**options), later_requests()
    slower = replace(requests, columns={TIMES: 2 * requests.times}, at=2 * requests.at + 5 * HOUR)
    assert torch.equal(scores_of(model, slower), scores_of(model, requests)) != reads_times


def test_a_wait_longer_than_any_in_training_keeps_only_its_hour_and_weekday():
    model, requests = build(), later_requests()
    late, later, evening = (
        scores_of(model, replace(requests, at=requests.at + wait))
        for wait in (50 * WEEK, 900 * WEEK, 900 * WEEK + 9 * HOUR)
    )
    assert torch.equal(late, later) and not torch.equal(late, evening)


def test_a_long_history_is_read_from_a_window_that_depends_on_the_example_alone():
    items = np.random.default_rng(0).integers(ITEMS, size=(23, 1))
    model, visits = build(max_length=4), [*enumerate(items)]
    scores = scores_of(model, examples := timelines_of(visits).examples(knows_time=True))
    for rows in (3, 7, 8, 11, 22):
        window = timelines_of(visits[max(rows // 4 - 1, 0) * 4 : rows])
        alone = scores_of(model, window.requests(examples.at[rows - 1 : rows]))
        assert_close(scores[rows - 1], alone[0], rtol=0, atol=1e-4)


def test_a_sample_of_candidates_estimates_their_number_without_bias(monkeypatch):
    timelines = random_timelines(users=30)
    model, examples = build(timelines), timelines.examples(knows_time=True)[:40]
    monkeypatch.setattr(collate, "SAMPLED_ITEMS", 10_000)
    whole = model.collate(examples, draws_for(examples))
    monkeypatch.setattr(collate, "SAMPLED_ITEMS", 2)
    batches = [model.collate(examples, draws_for(examples, step)) for step in range(60)]
    for kind in ("own", "voted"):
        labels = [getattr(batch.training, kind) for batch in batches]
        estimates = [(each.correction.exp() * each.is_drawn).sum() for each in labels]
        every = getattr(whole.training, kind)
        assert len(labels[0].weight) < len(every.weight)
        assert np.mean(estimates) == pytest.approx(len(every.weight), rel=0.05)
        assert labels[0].weight.sum() == pytest.approx(every.weight.sum())


def test_the_cost_of_a_batch_grows_with_a_history_not_with_its_square():
    def size(visits):
        timelines = timelines_of([(n, [n]) for n in range(visits)])
        examples = timelines.examples(knows_time=True)
        batch = build(timelines, visits).collate(examples, draws_for(examples))
        return len(batch.rows.visit) + len(batch.own.example) + len(batch.voted.example)

    assert size(1000) < 12 * size(100)


def test_padding_changes_neither_the_loss_nor_a_gradient():
    timelines = random_timelines(users=20)
    model, examples = build(timelines).train(), timelines.examples(knows_time=True)[3:40]

    def step(collate):
        model.zero_grad()
        loss = sum(model.loss(collate(examples, draws_for(examples))).values())
        loss.backward()
        return loss, [each.grad.to_dense() for each in model.parameters()]

    assert_close(step(model.collate_padded), step(model.collate), rtol=1e-4, atol=1e-6)


def test_it_learns_each_users_own_hour_for_an_item():
    """Each user has one item by day and another by night, and comes at random times."""
    random = np.random.default_rng(0)

    def user():
        hours, pair = np.sort(random.uniform(0, 500, 30)), random.choice(ITEMS, 2, replace=False)
        turns = ((hours + random.uniform(0, 24)) % 24 // 12).astype(int)
        return list(zip(hours, pair[turns, None], strict=True))

    train, test = (timelines_of(*(user() for _ in range(n))) for n in (160, 20))
    model, examples = build(train, votes=0, negatives=8).train(), train.examples(knows_time=True)
    optimizer = torch.optim.Adam(model.network.parameters(), 0.02)
    for step in range(40):
        batch = examples[116 * step : 116 * (step + 1)]
        optimizer.zero_grad()
        model.loss(model.collate(batch, draws_for(batch, step)))["choice"].backward()
        optimizer.step()
    held_out = test.examples(knows_time=True)
    best = scores_of(model.eval(), held_out).argmax(dim=1).numpy()
    assert (best == held_out.items[held_out.stop]).mean() > 0.75
