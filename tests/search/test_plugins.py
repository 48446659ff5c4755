"""A model from another package, in one process. `distributed/test_plugins.py` has it on Ray."""

import json
import sys
from pathlib import Path

import pytest

import recsys
from recsys import InputError
from recsys.testing import contract
from tests.example import install_example


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    install_example(folder := tmp_path_factory.mktemp("site"))
    return folder


def test_the_example_keeps_the_contract_and_tunes_and_loads(site, tune, cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.syspath_prepend(site)
        for name in ("own.mean", "own.pagerank", "own.markov"):
            for check in contract(name):
                check()
        assert "own.mean" in [model["name"] for model in cli("models", "--json").json["models"]]
        result = tune(None, model="own.mean", search="grid")
        run = Path(result["best"]["run"])
        assert len(result["trials"]) == 3 and recsys.load(run).recommend(["pets-00"])["items"]
        for name in ("own_models", "own_models.mean"):
            del sys.modules[name]

    config = (run / "config.json").read_text()
    assert json.loads(config)["model"] == "own.mean" and "own_models" not in config
    with pytest.raises(InputError, match="needs that package installed"):
        recsys.load(run)


def test_a_broken_or_rival_package_harms_no_other_model(tmp_path, monkeypatch, cli, dataset):
    for package, lines in (("a", "twin = a:M\nbroken = gone:M\nrecent = a:M"), ("b", "twin = b:M")):
        (folder := tmp_path / f"{package}-1.dist-info").mkdir()
        (folder / "METADATA").write_text(f"Name: {package}\nVersion: 1\n")
        (folder / "entry_points.txt").write_text(f"[recsys.session_models]\n{lines}\n")
    monkeypatch.syspath_prepend(tmp_path)

    assert cli("models").status == cli("train", "recent", "--data", dataset.path).status == 0
    assert "Several models are called twin" in cli("train", "twin", "--data", dataset.path).err
    assert "No module named 'gone'" in cli("train", "broken", "--data", dataset.path).err
