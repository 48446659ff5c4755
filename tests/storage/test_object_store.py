"""Datasets, runs and lists in a real object store."""

import threading
from pathlib import Path

import pytest

import recsys
from recsys import InputError
from recsys.core.errors import StoreError
from recsys.data.dataset import Dataset
from recsys.data.synthetic import shop
from recsys.runs.dataset_lookup import dataset_of
from recsys.runs.run import Run
from recsys.runs.writer import claim
from recsys.storage import files, remote
from recsys.storage.parquet import read_table
from tests.support import SMALL, assert_same_run, at_step, history, set_options, train

OFTEN = {"train.checkpoint_every": 5}


def test_every_command_works_in_a_store(s3, cli, dataset, trained):
    recsys.prepare(shop(50), s3("data"))
    assert recsys.prepare(shop(400), s3("data"))["dataset"] == s3("data")
    names = {path.name for path in files.storage_path(s3("data")).iterdir()}
    assert names == {"manifest.json", dataset.manifest.content_folder}

    options = ("gng-ode", "--data", s3("data"), "--device", "cpu", "--json", *set_options(SMALL))
    assert (
        cli("train", *options, "--out", s3("run"), "--set", "train.max_steps=7").json["steps"] == 7
    )
    result = cli("train", *options, "--out", s3("run")).json
    assert result["run"] == s3("run")
    assert_same_run(s3("run"), trained["run"])
    assert files.children(files.storage_path(s3("run/tensorboard")))
    assert cli("train", *options, "--out", s3("run")).json == result

    assert (
        cli("evaluate", s3("run"), "--device", "cpu", "--json").json["metrics"] == trained["test"]
    )
    assert cli("bench", *options, "--seconds", 0).json["examples_per_second"] > 0
    for name in ("lists.csv", "lists.csv", "lists.parquet"):
        written = recsys.load(s3("run")).recommend_all(s3(name), log=shop(20), k=2)
    assert read_table(files.storage_path(written["output"])).num_rows == written["rows"] == 40


def test_the_default_folders_may_be_in_a_store(s3, monkeypatch, tmp_path):
    monkeypatch.setenv("RECSYS_RUNS", s3("runs"))
    monkeypatch.setenv("HOME", str(tmp_path))
    run = recsys.train("item-knn", shop(100))["run"]

    assert run.startswith("s3://") and isinstance(
        dataset_of(Run.open(files.storage_path(run))), Dataset
    )
    assert recsys.load(run).recommend_all(tmp_path / "all.csv", k=1)["rows"] > 0


@pytest.mark.parametrize("where", ["store", "disk"])
def test_the_older_of_two_writers_stops(s3, dataset, trained, tmp_path, where):
    out = s3("run") if where == "store" else tmp_path

    def take_over(_):
        while not Run.open(files.storage_path(out)).checkpoints.steps():
            pass
        claim(files.storage_path(out))

    with pytest.MonkeyPatch.context() as patch, pytest.raises(InputError, match="Another process"):
        at_step(patch, 8, take_over)
        train(dataset, out, OFTEN)

    assert Run.open(files.storage_path(out)).checkpoints.steps() == [5]
    train(dataset, out, OFTEN)
    assert_same_run(out, trained["run"])


def test_training_goes_on_while_a_checkpoint_uploads(s3, dataset, monkeypatch):
    stepped, upload = threading.Event(), remote.ObjectStore.upload

    def held_back(self, source, key):
        assert "step-" not in key or stepped.wait(60)
        upload(self, source, key)

    monkeypatch.setattr(remote.ObjectStore, "upload", held_back)
    at_step(monkeypatch, 9, lambda _: stepped.set())
    assert train(dataset, s3("run"), OFTEN)["steps"] == len(history(s3("run")))


def test_a_store_that_is_down_is_waited_for_and_damages_nothing(s3, minio, dataset, monkeypatch):
    train(dataset, s3("run"), {"train.max_steps": 2})
    checkpoints = Run.open(files.storage_path(s3("run"))).checkpoints
    minio.stop()
    try:
        with monkeypatch.context() as patch, pytest.raises(StoreError, match="Can't reach s3://"):
            patch.setattr(remote, "OUTAGE_SECONDS", 0)
            checkpoints.load(2)
    finally:
        (restart := threading.Timer(2, minio.start)).start()
    assert checkpoints.load(2).progress.step == 2
    restart.join()


def test_wrong_places_are_refused_by_name(s3, minio, dataset):
    recsys.prepare(shop(50), s3("data"))
    for out, message in {
        Path(s3("run")): "lost a slash",
        s3("data"): "exists and is not a run",
        f"s3://gone/run{minio.query}": "The bucket must exist",
        f"s3://key:secret@gone/run{minio.query}": "can't hold a key",
    }.items():
        with pytest.raises(InputError, match=message) as error:
            train(dataset, out)
        assert "secret" not in str(error.value)
