import json
import shutil

import pytest

import recsys
from recsys import InputError
from recsys.data.synthetic import shop
from recsys.storage import files
from tests.support import history, prepared, train

BRIEF = {"train.max_steps": 2}


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained["run"], tmp_path / "run")


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_finished_run_returns_its_result_and_writes_nothing(dataset, trained, run):
    before = contents(run)

    assert train(dataset, run) == trained | {"run": str(run)}
    assert contents(run) == before


def test_more_epochs_go_on_from_the_end(dataset, trained, run):
    result = train(dataset, run, {"train.epochs": 3})

    assert result["steps"] == trained["steps"] * 3 // 2
    assert history(run)[: trained["steps"]] == history(trained["run"])


@pytest.mark.parametrize("shorter", [{"train.epochs": 1}, {"train.max_steps": 5}])
def test_a_run_is_never_passed_off_as_a_shorter_one(dataset, run, shorter):
    before = contents(run)

    with pytest.raises(InputError, match="has already taken"):
        train(dataset, run, shorter)
    assert contents(run) == before


def test_other_settings_or_data_are_refused_by_name(dataset, run, tmp_path):
    before = contents(run)

    with pytest.raises(InputError, match=r"its model\.dim is 16, not 8"):
        train(dataset, run, {"model.dim": 8})
    with pytest.raises(InputError, match="its model is gng-ode, not recent"):
        recsys.train("recent", dataset.path, out=run)
    with pytest.raises(InputError, match="its data had the hash"):
        train(prepared(tmp_path / "other", shop(100)), run)
    assert contents(run) == before


def test_a_folder_with_other_files_is_left_alone(dataset, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")

    with pytest.raises(InputError, match="exists and is not a run"):
        train(dataset, tmp_path)
    assert contents(tmp_path) == {tmp_path / "notes.txt": b"mine"}


def test_a_run_has_one_writer(dataset, tmp_path):
    with files.writing_to(tmp_path), pytest.raises(InputError, match="Another process is writing"):
        train(dataset, tmp_path)


def test_the_default_folder_follows_the_settings_but_not_max_steps(dataset, runs_folder):
    first, longer, other = (
        train(dataset, None, BRIEF | change)["run"]
        for change in ({}, {"train.max_steps": 3}, {"train.seed": 1})
    )

    assert first == longer != other
    assert first.startswith(f"{runs_folder}/gng-ode-")


def test_a_run_outlives_its_dataset_but_never_scores_another_unasked(tmp_path):
    data, run = tmp_path / "data", tmp_path / "run"
    train(prepared(data, shop(200)), run, BRIEF)

    prepared(data, shop(300))
    with pytest.raises(InputError, match="has changed since the run was trained"):
        recsys.evaluate(run)
    assert recsys.evaluate(run, data)["examples"] > 0
    shutil.rmtree(data)
    with pytest.raises(InputError, match="is gone"):
        recsys.evaluate(run)
    assert len(recsys.load(run).recommend(["coffee-03"], k=3)["items"]) == 3


def test_a_later_format_asks_for_an_upgrade(run):
    config = json.loads((run / "config.json").read_text())
    (run / "config.json").write_text(json.dumps(config | {"format_version": 99}))

    with pytest.raises(InputError, match="Upgrade recsys"):
        recsys.load(run)


@pytest.mark.parametrize(
    "name", ["config.json", "served/model.safetensors", "served/items.parquet"]
)
def test_a_damaged_file_is_named(run, name):
    (run / name).write_bytes((run / name).read_bytes()[:40])

    with pytest.raises(InputError, match=name):
        recsys.load(run)
