import pytest
import torch
from torch.testing import assert_close

import recsys
from recsys.data.synthetic import orders
from recsys.models.history.gng_ode.config import HistoryOdeConfig
from recsys.models.history.gng_ode.gated_layers import GatedLayers
from recsys.models.history.gng_ode.ode import Jumps
from recsys.runs.run import Run


@pytest.mark.parametrize("seed", range(5))
def test_a_visit_reads_only_the_earlier_visits_of_its_own_history(seed):
    torch.manual_seed(seed)
    layers = GatedLayers(HistoryOdeConfig(dim=8, layers=2)).eval()
    visits, gaps, continues = torch.randn(60, 8), torch.rand(60, 2), torch.ones(60, 1)
    first, last = sorted(torch.randperm(59)[:2].add(1).tolist())
    continues[[0, first]] = 0
    together = layers(visits, Jumps(gaps, continues))

    own = slice(first, last + 1)
    gaps[first] = 99  # It is the time since another user's visit.
    assert_close(layers(visits[own], Jumps(gaps[own], continues[own])), together[own])
    visits[first] += torch.randn(8)
    assert not torch.allclose(layers(visits, Jumps(gaps, continues))[last], together[last])


def test_a_dense_log_gets_the_layers_and_a_warm_start_keeps_its_parents(tmp_path, monkeypatch):
    log = orders(40)

    def layers(name, rows, parent=None, **settings):
        options = {"log_options": {"task": "history"}, "init_from": parent and tmp_path / parent}
        settings |= {"train.max_steps": 1, "train.catch_up": False}
        recsys.train("gng-ode", rows, out=tmp_path / name, settings=settings, **options)
        return Run.open(tmp_path / name).settings.model.layers

    early = log[: len(log) // 2]
    assert layers("small", early) == 0
    with monkeypatch.context() as patch:
        patch.setattr("recsys.settings.model_inputs._DENSE_EXAMPLES", 10)
        assert layers("sparse", early) == 0
        patch.setattr("recsys.settings.model_inputs._DENSE_EXAMPLES_PER_ITEM", 0.1)
        assert layers("dense", early) == 2
        assert layers("given", early, **{"model.layers": 1}) == 1
        assert layers("grown", log, "small") == 0
    assert layers("next day", log, "dense") == 2
