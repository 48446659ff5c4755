"""The session baselines, through the one loop: alone and under DDP."""

import re
from functools import partial

import pytest

import recsys
from recsys.models.registry import MODELS
from tests.support import NO_DROPOUT, SMALL, begin, in_group, losses, one_after_another

TRAINED = [m.name for m in MODELS if m.task == "session" and m.load().has_loss()]
DENSE = ("sgnn-hn", "lessr", "gce-gnn", "tisasrec")  # Each reads a dense table in its own way.
RECIPES = [*((name, None) for name in TRAINED[1:]), *((name, "paper") for name in DENSE)]
# A higher rate soon magnifies rounding in the frequencies that tgsrec learns.
SHORT = NO_DROPOUT | {"train.max_steps": 5, "train.batch_size": 17, "train.lr": 0.003}

pytestmark = pytest.mark.xdist_group("sessions")


@pytest.fixture(scope="module")
def on_two_workers(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("group")
    works = [begin(dataset, folder / str(recipe), SHORT, *recipe) for recipe in RECIPES]
    return dict(zip(RECIPES, in_group(partial(one_after_another, works), 2)[0], strict=True))


@pytest.mark.parametrize(("name", "preset"), RECIPES)
def test_one_and_two_workers_agree(dataset, on_two_workers, tmp_path, name, preset):
    group = on_two_workers[name, preset]
    if name == "lessr":  # Batch normalisation sees only a worker's own examples.
        assert recsys.evaluate(group["run"])["metrics"] == group["test"]
        return
    options = {"settings": SMALL | SHORT, "device": "cpu", "progress": False}
    recsys.train(name, dataset.path, out=tmp_path, preset=preset, **options)

    assert losses(group["run"]) == pytest.approx(losses(tmp_path), abs=1e-4)


def test_a_long_set_up_says_how_far_it_has_read(dataset, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("recsys.tasks.bound._SECONDS_BETWEEN_NOTES", 0)
    recsys.train("gng-ode", dataset.path, out=tmp_path, settings=SMALL | {"train.max_steps": 1})

    shares = [int(n) for n in re.findall(r"Read (\d+)% of the training", capsys.readouterr().err)]
    assert len(shares) > 1 and shares == sorted(shares) and shares[-1] == 100
