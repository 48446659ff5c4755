"""The example package on the two-node cluster, of which one node lacks the driver's files."""

import json

import pytest

import recsys
from tests.example import install_example
from tests.support import SMALL, set_options

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("cluster")]


def test_a_model_from_a_wheel_trains_on_two_workers_and_tunes(
    machine, dataset, tmp_path, monkeypatch
):
    install_example(machine.site)
    options = ("own.mean", "--data", dataset.path, *set_options(SMALL), "--json")

    def run(*command):
        return json.loads(machine.run("recsys", *command))

    first = run("train", *options, "--workers", 2, "--out", tmp_path / "first")
    again = ("--init-from", first["run"], "--keep", "already_learned")
    warm = run("train", *options, "--workers", 2, *again)
    search = run("tune", *options, "--search", "grid")

    assert warm["parent"]["path"] == first["run"] and len(search["trials"]) == 3
    monkeypatch.syspath_prepend(machine.site)
    for result in (first, warm, search["best"]):
        assert recsys.evaluate(result["run"])["metrics"] == pytest.approx(result["test"])
