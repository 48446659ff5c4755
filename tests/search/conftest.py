from contextlib import nullcontext

import pytest
import torch

import recsys
from recsys.search.attempt import Attempting
from recsys.training.group import Group
from tests.support import SMALL


@pytest.fixture
def taken(monkeypatch):
    """Has searches run in this process, one run after another. Lists the runs that they start."""
    attempts = []

    def launch(work, observer, **folders):
        return work(Group(torch.device("cpu")), observer, **folders)

    def one_by_one(search, dataset, options):
        def runner(agenda):
            while agenda.has_more():
                attempts.append(attempt := agenda.take())
                attempting = Attempting(attempt, search.path, dataset, launch)
                try:
                    while not isinstance(report := attempting.report(), OSError):
                        if not agenda.hear(attempt, report):
                            break
                    else:
                        raise report
                finally:
                    attempting.stop()

        return nullcontext(runner)

    monkeypatch.setattr("recsys.distributed.tune.Tuning", one_by_one)
    return attempts


@pytest.fixture
def tune(taken, dataset, tmp_path):
    def run(space, model="gng-ode", data=dataset, **options):
        usual = {"out": tmp_path / "search", "settings": SMALL | {"train.epochs": 3}}
        return recsys.tune(model, data.path, space=space, **usual | options)

    return run
