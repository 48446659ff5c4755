import pytest

import recsys
from recsys.search.trial_runner import TrialRunner
from tests.support import SMALL, tuning_here


@pytest.fixture
def taken(monkeypatch):
    """Has searches run in this process, one run after another. Lists the runs that they start."""
    attempts = []

    def noted(attempt, *rest):
        attempts.append(attempt)
        return TrialRunner(attempt, *rest)

    monkeypatch.setattr("recsys.search.local.TrialRunner", noted)
    with tuning_here():
        yield attempts


@pytest.fixture
def tune(taken, dataset, tmp_path):
    def run(space, model="gng-ode", data=dataset, **options):
        usual = {"out": tmp_path / "search", "settings": SMALL | {"train.epochs": 3}}
        return recsys.tune(model, data.path, space=space, **usual | options)

    return run
