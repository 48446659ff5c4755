"""Bad input ends with status 2 and a message that names the cause."""

import shlex

import pytest
import torch

from recsys.data.synthetic import shop
from tests.support import SMALL, prepared, set_options


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("prepare missing.csv --out new", "missing.csv does not exist"),
        ("prepare log.csv --out new --item-col sku", "sku"),
        ("prepare log.csv --out new --valid-fraction 1", "valid_fraction"),
        ("prepare log.csv --out new --test log.csv --test-fraction 0.1", "not both"),
        ("prepare log.csv --out new", "split"),
        ("train gng_ode --out new", "gng-ode"),
        ("train gng-ode --out new --data missing", "missing does not exist"),
        ("train gng-ode --out new --data {data} --set model.dimm=8", "model.dim"),
        ("train gng-ode --out new --data {data} --set model.dim", "KEY=VALUE"),
        ("train gng-ode --out new --data {data} --preset papers", "paper"),
        ("train gng-ode --out new --data {data} --config missing.yaml", "missing.yaml"),
        ("train gng-ode --out new --data {data} --workers 0", "--workers must be at least 1"),
        ("train gng-ode --out new --data {data} --device tpu", "tpu"),
        ("train gng-ode --out new --data {data} --device cuda", "GPU"),
        ("evaluate missing", "missing does not exist"),
        ("evaluate {data}", "is not a run"),
        ("evaluate {run} --split train", "valid"),
        ("recommend {run} --items nothing -k 0", "at least 1"),
        ("bench recent --data {data}", "no training step"),
    ],
)
def test_the_cause_is_named_and_nothing_is_written(
    cli, dataset, trained, tmp_path, monkeypatch, command, cause
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    (tmp_path / "log.csv").write_text("session,item\n1,a\n2,b\n")

    outcome = cli(*(p.format(data=dataset.path, run=trained["run"]) for p in shlex.split(command)))

    assert (outcome.status, outcome.out) == (2, "")
    assert cause in outcome.err.partition("Error: ")[2]
    assert [path.name for path in tmp_path.iterdir()] == ["log.csv"]


def test_an_empty_split_cannot_be_scored(cli, trained, tmp_path):
    prepared(tmp_path, shop(100), valid_fraction=0)
    outcome = cli("evaluate", trained["run"], "--data", tmp_path, "--split", "valid")

    assert outcome.status == 2 and "valid split" in outcome.err


def test_a_run_that_diverges_says_so(cli, dataset, tmp_path):
    settings = set_options(SMALL | {"train.lr": 1e30})
    outcome = cli("train", "gng-ode", "--data", dataset.path, "--out", tmp_path, *settings)

    assert outcome.status == 2
    assert "not finite" in outcome.err and "train.lr" in outcome.err
    assert len(list(tmp_path.glob("diverged-*"))) == 1
