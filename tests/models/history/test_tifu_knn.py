import numpy as np
import pytest

from recsys.models.history import tifu_knn
from recsys.models.history.tifu_knn import TifuKnn, TifuKnnConfig
from recsys.testing.samples import ITEMS, history_data, random_visits, scores_of, timelines_of

WIDTH = ITEMS + 1  # The last is outside the vocabulary.


def dense_vector(visits, config):
    visits = visits[-tifu_knn._MAX_VISITS :]
    baskets = np.array([np.isin(np.arange(WIDTH), items) for _, items in visits], float)[::-1]
    if config.decay_within == "history":
        baskets *= config.visit_decay ** np.arange(len(baskets))[:, None]
    groups = []
    for age, group in enumerate(np.array_split(baskets, min(config.groups, len(baskets)))):
        if config.decay_within == "group":
            group = group * config.visit_decay ** np.arange(len(group))[:, None]
        groups.append(group.mean(axis=0) * config.group_decay**age)
    return np.mean(groups, axis=0)


def dense_scores(visits, others, config):
    own = dense_vector(visits, config)
    vectors = np.array([dense_vector(each, config) for each in others])
    nearest = np.linalg.norm(vectors - own, axis=1).argsort()[: config.neighbours]
    return config.alpha * own + (1 - config.alpha) * vectors[nearest].mean(axis=0)


def fitted(users, **options):
    model = TifuKnn(TifuKnnConfig(**options), ITEMS)
    model.fit(history_data(timelines_of(*users)))
    return model


@pytest.mark.parametrize(
    ("options", "max_visits"),
    [
        ({}, 1000),
        ({"neighbours": 3, "groups": 2}, 1000),
        ({"neighbours": 4, "groups": 3, "decay_within": "history", "alpha": 0.2}, 1000),
        ({"neighbours": 2, "groups": 3}, 4),
    ],
    ids=str,
)
def test_it_agrees_with_the_dense_form_in_which_nobody_is_their_own_neighbour(
    options, max_visits, monkeypatch
):
    monkeypatch.setattr(tifu_knn, "_MAX_VISITS", max_visits)
    monkeypatch.setattr(tifu_knn, "_DISTANCES", 50)
    users = random_visits(1, users=12)
    model = fitted([*users[:5], [], *users[5:]], **options)
    later = [(10_000, [3, ITEMS]), (10_001, [4])]
    returning = [[(-1, [ITEMS]), *users[0]], users[1], *([*each, *later] for each in users[2:])]
    cases = [(each, users[:n] + users[n + 1 :]) for n, each in enumerate(returning)]
    cases += [(each, users) for each in random_visits(2, users=4)]
    scores = scores_of(model, timelines_of(*(visits for visits, _ in cases)).requests(None))

    expected = np.array([dense_scores(*case, model.config) for case in cases])
    expected[expected[:, ITEMS] == 0, ITEMS] = -np.inf
    assert scores.numpy() == pytest.approx(expected, abs=1e-6)


def test_someone_with_the_same_items_at_other_times_is_a_neighbour():
    model = fitted([[(0, [1]), (5, [2])], [(0, [7]), (5, [8])]], neighbours=1, alpha=0)
    requests = timelines_of([(0, [1]), (5, [2])], [(0, [1]), (6, [2])]).requests(None)

    assert scores_of(model, requests).argmax(dim=1).tolist() == [8, 2]


def test_the_only_user_has_no_neighbour():
    visits = [(0, [1]), (5, [2])]
    [scores] = scores_of(fitted([visits]), timelines_of(visits).requests(None))

    assert scores[:3].tolist() == pytest.approx([0, 0.7 * 0.7 / 2, 0.7 / 2], abs=1e-6)
