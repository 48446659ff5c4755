import pytest

import recsys
from recsys.search.attempt import Attempting
from tests.support import SMALL, tuning_here


@pytest.fixture
def taken(monkeypatch):
    """Has searches run in this process, one run after another. Lists the runs that they start."""
    attempts = []

    def noted(attempt, *rest):
        attempts.append(attempt)
        return Attempting(attempt, *rest)

    monkeypatch.setattr("recsys.search.local.Attempting", noted)
    with tuning_here():
        yield attempts


@pytest.fixture
def tune(taken, dataset, tmp_path):
    def run(space, model="gng-ode", data=dataset, **options):
        usual = {"out": tmp_path / "search", "settings": SMALL | {"train.epochs": 3}}
        return recsys.tune(model, data.path, space=space, **usual | options)

    return run
