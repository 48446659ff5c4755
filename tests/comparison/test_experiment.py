import signal
from functools import partial
from pathlib import Path

import pytest

import recsys
from recsys import InputError
from recsys.comparison.experiment import Experiment
from recsys.comparison.experiment_file import read_experiment
from recsys.data.synthetic import shop
from tests.support import ROOT, SMALL, at_step, history, train

STUDY = """
seeds: 2
settings: {train: {max_steps: 3}, model.dim: 16}
runs:
  - recent
  - {model: gng-ode, vary: {model.ode: [gng, none]}}
  - {model: narm, name: wild, settings: {train.lr: 1e30}}
"""


@pytest.fixture
def experiment(dataset, tmp_path):
    def run(text=STUDY, **options):
        (tmp_path / "study.yaml").write_text(text)
        options = {"out": tmp_path / "out", "settings": SMALL, "device": "cpu"} | options
        return recsys.experiment(tmp_path / "study.yaml", dataset.path, **options)

    return run


def test_an_experiment_trains_each_run_once_and_ends_in_the_report(experiment, dataset, tmp_path):
    def written():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("out/*/*/result.json")}

    experiment(seeds=1)
    before, result = written(), experiment()

    assert before.items() < written().items() and len(written()) == 5
    seeds = {each["name"]: each["seeds"] for each in result["groups"]}
    assert seeds == {"recent": [0], "gng-ode,ode=gng": [0, 1], "gng-ode,ode=none": [0, 1]}
    assert result["failed"].keys() == {"wild/seed-0", "wild/seed-1"}
    assert "wild/seed-1 is left out" in Path(result["html"]).read_text()
    assert recsys.compare([tmp_path / "out"])["groups"] == result["groups"]
    train(dataset, tmp_path / "alone", {"train.max_steps": 3, "train.seed": 1, "model.ode": "none"})
    assert history(tmp_path / "alone") == history(tmp_path / "out/gng-ode,ode=none/seed-1")


def test_an_interrupted_experiment_resumes(experiment, tmp_path, monkeypatch):
    study = "runs: [gng-ode]\nsettings: {eval.every_steps: 2, train.patience: 99}"
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        at_step(patch, 3, lambda _: signal.raise_signal(signal.SIGINT))
        experiment(study)
    signal.signal(signal.SIGINT, usual)

    assert 3 <= len(history(run := tmp_path / "out/gng-ode/seed-0")) < 40
    assert experiment(study)["best"] == "gng-ode"
    assert [line["step"] for line in history(run)] == list(range(1, 41))


@pytest.mark.parametrize(
    ("study", "options", "message"),
    [
        ("", {}, "`runs` is missing"),
        ("runs: [narm]\nseed: 3", {}, "Did you mean 'seeds'"),
        ("runs: [narm, 7]", {}, "not 7"),
        ("runs: [narm, narm]", {}, "Two runs are called narm"),
        ("runs: [{model: narm, name: ../x}]", {}, "can't be a folder's name"),
        ("runs: [{model: narm, vary: {model.dim: 8}}]", {}, "needs a list"),
        ("runs: [recent, {model: narm, settings: {model.ode: x}}]", {}, "narm: Unknown setting"),
        ("runs: [recent, ease]", {}, "ease is a collaborative model"),
        ("runs: [narm]\nvary: {model.dim: [8, 16]}", {}, "has a model.dim of its own"),
        ("runs: [narm]", {"settings": {"train.epoch": 1}}, "Did you mean 'train.epochs'"),
    ],
)
def test_a_faulty_study_is_refused_before_anything_trains(
    experiment, study, options, message, tmp_path
):
    with pytest.raises(InputError, match=message):
        experiment(study, **options)
    assert not (tmp_path / "out").exists()


def test_a_folder_that_holds_other_runs_is_refused(experiment, tmp_path):
    experiment = partial(experiment, settings={})
    experiment("runs: [recent]")

    with pytest.raises(InputError, match=r"its model\.max_length is 200, not 5"):
        experiment("runs: [popular, {model: recent, settings: {model.max_length: 5}}]")
    with pytest.raises(InputError, match=r"has another train\.epochs"):
        experiment("runs: [recent]", settings={"train.epochs": 1})
    with pytest.raises(InputError, match="is not an experiment"):
        experiment("runs: [recent]", out=tmp_path)


@pytest.mark.parametrize("file", sorted(ROOT.glob("experiments/*/*.yaml")), ids=lambda p: p.stem)
def test_every_shipped_study_is_sound(file, dataset, users_dataset, tmp_path):
    data = dataset if file.parent.name == "gng-ode" else users_dataset

    attempts = Experiment.at(tmp_path, data, *read_experiment(file), {}).attempts

    assert len({str(each.settings) for each in attempts}) == len(attempts) > 2


def test_an_experiment_needs_no_validation_split(tmp_path):
    (tmp_path / "study.json").write_text('{"runs": ["recent", "popular"]}')
    options = {"log_options": {"valid_fraction": 0}, "out": tmp_path / "out"}

    assert len(recsys.experiment(tmp_path / "study.json", shop(100), **options)["groups"]) == 2
