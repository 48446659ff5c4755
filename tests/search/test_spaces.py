import pytest
from hypothesis import given
from hypothesis import strategies as st

import recsys
from recsys import InputError
from recsys.data.synthetic import shop
from recsys.models.registry import MODELS
from recsys.search.asha import falls_behind, rungs_for
from recsys.search.folder import Plan, SearchRecord, Trial
from recsys.search.proposals import importance, propose
from recsys.search.space import Range, check_space, default_space, holds, split_space
from recsys.settings.file import flatten
from recsys.settings.resolve import resolve
from tests.support import prepared


def resolver(task="session", name="gng-ode", preset=None):
    return lambda values: resolve(task, name, preset, values, has_validation=True)


def searched(space, search, trials, score=lambda values: 0.5, seed=0):
    settings = resolver()({"train.seed": seed}).values()
    space = check_space(space, resolver())
    plan = Plan(
        task="", model="", data_hash="", settings=settings, space=space, search=search, scheduler=""
    )
    record = SearchRecord(plan=plan)
    while len(record.trials) < trials and (values := propose(record)):
        facts = {"number": len(record.trials), "last_step": 1, "status": "finished"}
        record.trials.append(Trial(settings=values, score=score(values), **facts))
    return record


def test_values_take_their_settings_types():
    written = {"model": {"dim": {"low": 8, "high": "64"}, "dropout": {"low": 0, "high": 0.5}}}
    varied, fixed = split_space(
        flatten(written | {"train.lr": ["1e-3", 0.001, 1], "train.epochs": 2})
    )
    space = check_space(varied, resolver())

    assert fixed == {"train.epochs": 2} and space["train.lr"] == [0.001, 1.0]
    assert space["model.dim"] == Range(low=8, high=64, log=False)
    assert (type(space["model.dim"].low), type(space["model.dropout"].low)) == (int, float)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: model.name)
def test_every_shipped_space_is_sound(model):
    for preset in (None, *model.load().presets):
        shared = resolver(model.task, model.name, preset)
        space = check_space(default_space(shared({}), preset, {}), shared)
        assert space or not model.load().config_type.model_fields
        assert not preset or all(isinstance(values, list) for values in space.values())


def test_a_given_setting_is_left_out_of_the_default_space():
    assert "model.dim" in default_space(resolver()({}), None, {})
    assert "model.dim" not in default_space(resolver()({}), None, {"model.dim": 8})


@pytest.mark.parametrize(
    ("space", "options", "message"),
    [
        ({"train.lrr": [1]}, {}, r"Did you mean 'train\.lr'"),
        ({"lr": {"low": 1, "high": 2}}, {}, r"Did you mean 'train\.lr'"),
        ({"model.solver": ["rk4", "rk5"]}, {}, r"model\.solver='rk5'"),
        ({"model.dropout": {"low": 0, "high": 2}}, {}, r"model\.dropout=2"),
        ({"model.dropout": {"low": 0, "high": 0.5, "log": True}}, {}, "above 0"),
        ({"train.lr": {"low": 0.1, "high": 0.01}}, {}, "low below its high"),
        ({"train.lr": {"min": 0.01, "max": 0.1}}, {}, "has min, max. It takes low"),
        ({"model.ode": {"low": "gcn", "high": "gng"}}, {}, "List its choices"),
        ({"train.lr": []}, {}, "empty list"),
        ({"train.lr": 0.1}, {}, "left to search"),
        ({"train.seed": [1, 2]}, {}, "--seeds"),
        ({"eval.metric": ["hr@20"]}, {}, "one measure"),
        (None, {"search": "grid"}, r"A grid needs a list for train\.lr"),
        (None, {"search": "bayes"}, "'optuna', 'grid' or 'random'"),
        (None, {"trials": 0}, "trials=0"),
        (None, {"time": "soon"}, "not a duration"),
    ],
)
def test_a_bad_search_is_refused_before_it_starts(tune, taken, tmp_path, space, options, message):
    with pytest.raises(InputError, match=message):
        tune(space, **options)

    assert not taken and not (tmp_path / "search").exists()


def test_a_search_needs_a_validation_split(tmp_path):
    with pytest.raises(InputError, match="--valid-fraction"):
        recsys.tune("gng-ode", prepared(tmp_path, shop(100), valid_fraction=0).path)


@pytest.mark.parametrize("search", ["optuna", "grid", "random"])
def test_lists_are_searched_to_their_end_with_each_point_once(search):
    space = {
        "model.dim": [64, 128, 256],
        "train.max_steps": [None, 5],
        "model.recency": [True, False],
    }
    tried = [tuple(trial.settings.values()) for trial in searched(space, search, 99).trials]

    assert tried[0] == (128, None, True) and len(tried) == len(set(tried)) == 12


def test_optuna_beats_chance_and_finds_what_matters():
    space = {
        "model.scale": {"low": 20, "high": 30},
        "model.dim": {"low": 8, "high": 512, "log": True},
    }

    def score(values):
        return 1 / (1 + abs(values["model.scale"] - 22))

    def late_mean(record):
        assert all(holds(record.plan.space, trial.settings) for trial in record.trials[1:])
        return sum(trial.score for trial in record.trials[10:]) / 20

    guided, blind = (searched(space, search, 30, score) for search in ("optuna", "random"))
    assert late_mean(guided) > 1.2 * late_mean(blind)
    assert importance(blind)["model.scale"] > 0.7
    assert importance(searched(space, "random", 3, score)) == {}


def trial_with(*scores, status="unfinished"):
    validations = dict(enumerate(scores, 1))
    return Trial(
        number=1,
        settings={},
        last_step=9,
        validations=validations,
        score=max(scores),
        status=status,
    )


def test_trials_are_compared_at_rungs_with_what_the_others_had_there():
    others, rungs = [trial_with(0.1, 0.2, 0.3, 0.9), trial_with(0.2, 0.2, 0.4, 0.9)], rungs_for(9)

    assert falls_behind(trial_with(0.15), others, rungs)
    assert not falls_behind(trial_with(0.18), others, rungs)
    assert not falls_behind(trial_with(0.18, 0.0), others, rungs)
    assert falls_behind(trial_with(0.18, 0.0, 0.35), others, rungs)
    assert not falls_behind(trial_with(0.18, 0.38, 0.0), others, rungs)
    assert falls_behind(trial_with(0.1, 0.1, 0.1), [trial_with(0.5, status="finished")], rungs)


curves = st.lists(st.floats(0, 1), min_size=1, max_size=9)


@given(st.lists(curves, max_size=6), st.integers(1, 9))
def test_a_trial_that_leads_is_never_stopped(others, validations):
    leader = trial_with(*[max(map(max, others), default=0)] * validations)

    assert not falls_behind(leader, [leader, *(trial_with(*c) for c in others)], rungs_for(9))
