"""Tune gives a trial's process to the next trial, and several such processes share a GPU."""

import gc
import weakref
from functools import partial
from types import SimpleNamespace

import pytest
import torch

from recsys.distributed.tune import _Trial
from recsys.parallel.group import launch_here
from recsys.search.trial_runner import TrialSpec
from recsys.settings.resolve import resolve
from recsys.tasks.bound import BoundTask
from tests.support import SMALL


@pytest.mark.parametrize("finishes", [True, False])
def test_a_reused_process_hands_back_the_last_trials_memory(
    dataset, tmp_path, monkeypatch, request, finishes
):
    models, held, new_model = weakref.WeakSet(), [], BoundTask.new_model

    def noted(*arguments, **options):
        models.add(model := new_model(*arguments, **options))
        model.hook = lambda: model  # a cycle, as the hooks of a step make
        return model

    monkeypatch.setattr(BoundTask, "new_model", noted)
    monkeypatch.setattr(torch.cuda, "empty_cache", lambda: held.append(len(models)))
    gc.disable()
    request.addfinalizer(gc.enable)
    settings = resolve("session", "gng-ode", None, SMALL, has_validation=True)
    folders = {"search": SimpleNamespace(path=tmp_path), "dataset": dataset}
    trial = object.__new__(_Trial)  # Its constructor needs a cluster.
    trial.setup(
        {"attempt": TrialSpec("first", 0, settings)},
        SimpleNamespace(for_this_node=lambda: folders),
        partial(launch_here, device="cpu"),
    )
    while (report := trial.step()["report"]).score is None:
        assert report.status == "unfinished"
    assert len(models) == 1
    while finishes and trial.step()["report"].status == "unfinished":
        pass

    assert trial.reset_config({"attempt": TrialSpec("second", 1, settings)})
    assert held == [0]
