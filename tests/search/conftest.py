from contextlib import nullcontext
from functools import partial

import pytest

import recsys
from recsys.search.attempt import Attempting
from recsys.search.local import launch_here, run_here
from tests.support import SMALL


@pytest.fixture
def taken(monkeypatch):
    """Has searches run in this process, one run after another. Lists the runs that they start."""
    attempts = []

    def one_by_one(search, dataset, options):
        launch = partial(launch_here, device="cpu")
        return nullcontext(partial(run_here, within=search.path, dataset=dataset, launch=launch))

    def noted(attempt, *rest):
        attempts.append(attempt)
        return Attempting(attempt, *rest)

    monkeypatch.setattr("recsys.search.local.Attempting", noted)
    monkeypatch.setattr("recsys.distributed.tune.Tuning", one_by_one)
    return attempts


@pytest.fixture
def tune(taken, dataset, tmp_path):
    def run(space, model="gng-ode", data=dataset, **options):
        usual = {"out": tmp_path / "search", "settings": SMALL | {"train.epochs": 3}}
        return recsys.tune(model, data.path, space=space, **usual | options)

    return run
