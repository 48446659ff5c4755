"""Which checkpoints are saved and kept, and what follows from a damaged one."""

import shutil
import threading
from unittest import mock

import pytest
import torch

import recsys
from recsys import InputError
from recsys.runs.run import Run
from recsys.storage import files
from recsys.training import checkpoint_timer
from recsys.training.loop import Trainer
from recsys.workflows.memory import free_bytes
from tests.support import assert_same_run, at_step, begin, history, in_group, log_of, slow, train

STOPPED = {"train.checkpoint_every": 5, "train.max_steps": 15}
HARMS = {
    "truncated": lambda file: file.write_bytes(file.read_bytes()[:-9]),
    "changed": lambda file: file.write_bytes(file.read_bytes()[:-9] + b"\xff" * 9),
    "missing": lambda file: file.unlink(),
}


@pytest.fixture(scope="module")
def stopped(dataset, tmp_path_factory):
    return train(dataset, tmp_path_factory.mktemp("stopped"), STOPPED)["run"]


@pytest.fixture
def run(stopped, tmp_path):
    return shutil.copytree(stopped, tmp_path / "run")


def resume(dataset, run, capsys):
    train(dataset, run, STOPPED | {"train.max_steps": None}, progress=True)
    return capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "harm"),
    [
        slow(name, harm, when=row != column)
        for row, name in enumerate(["optimizer.safetensors", "model.safetensors", "progress.json"])
        for column, harm in enumerate(HARMS)
    ],
)
def test_a_damaged_checkpoint_gives_way_to_the_one_before(
    dataset, trained, run, capsys, caplog, name, harm
):
    HARMS[harm](Run.open(run).checkpoints.path(15) / name)
    errors = resume(dataset, run, capsys)

    assert "Resuming after step 10" in errors
    assert f"{name} is damaged" in caplog.text or (name, harm) == ("progress.json", "missing")
    assert_same_run(run, trained["run"])


def test_with_no_sound_checkpoint_the_run_starts_again(dataset, trained, run, capsys, caplog):
    for file in run.glob("checkpoints/*/optimizer.safetensors"):
        HARMS["truncated"](file)

    resume(dataset, run, capsys)

    assert caplog.text.count("is damaged") == 3
    assert_same_run(run, trained["run"])


def test_all_workers_skip_a_damaged_checkpoint(dataset, run):
    HARMS["truncated"](Run.open(run).checkpoints.path(15) / "optimizer.safetensors")
    in_group(begin(dataset, run, STOPPED | {"train.max_steps": 16}), workers=2)

    assert Run.open(run).checkpoints.steps() == [10, 15, 16]
    assert Run.open(run).checkpoints.load(15).progress.step == 15


def test_an_unfinished_run_recommends_from_the_checkpoint_before_a_damaged_one(run, caplog):
    (run / "result.json").unlink()
    HARMS["changed"](Run.open(run).checkpoints.path(15) / "model.safetensors")

    assert len(recsys.load(run).recommend(["coffee-03"])["items"]) == 20
    assert "is damaged" in caplog.text


def test_a_damaged_best_is_chosen_anew(dataset, tmp_path, monkeypatch):
    scores = iter([0.9, 0.1, 0.2, 0.3, 0.1])
    monkeypatch.setattr(Trainer, "_measure", lambda _: {"ndcg@20": next(scores)})
    train(dataset, tmp_path, {"eval.every_steps": 2, "train.max_steps": 6})
    HARMS["changed"](Run.open(tmp_path).checkpoints.path(2) / "model.safetensors")
    (tmp_path / "result.json").unlink()

    assert recsys.load(tmp_path).recommend(["coffee-03"])["items"]
    assert (
        train(dataset, tmp_path, {"eval.every_steps": 2, "train.max_steps": 10})["best_step"] == 8
    )


def test_a_writer_that_stalled_removes_nothing_of_a_newer_ones(run):
    (checkpoints := Run.open(run).checkpoints)._prune(latest=10, keep=1)

    assert checkpoints.steps() == [5, 10, 15]


def test_running_out_of_memory_can_be_mended_in_the_same_run(dataset, run):
    with pytest.MonkeyPatch.context() as patch, pytest.raises(MemoryError, match="accumulate"):
        at_step(patch, 16, lambda _: torch.empty(2**60))
        train(dataset, run, STOPPED | {"train.max_steps": 17})

    assert (
        train(dataset, run, STOPPED | {"train.max_steps": 17, "train.accumulate": 2})["steps"] == 17
    )


def test_checkpoints_go_by_time_too_and_change_nothing(dataset, trained, tmp_path):
    train(dataset, tmp_path, {"train.checkpoint_seconds": 1e-9, "train.keep_checkpoints": 99})

    assert Run.open(tmp_path).checkpoints.steps() == [line["step"] for line in history(tmp_path)]
    assert_same_run(tmp_path, trained["run"])


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("gng-ode", {"model.dim": 16_384}, r"at least 0\.\d GB.*Lower model\.dim"),
        ("gode-cf", {"model.dim": 16_384}, r"at least 0\.\d GB.*Lower model\.dim"),
        ("ease", {}, "items, ease needs at least .* free. Use item-knn"),
    ],
)
def test_what_cannot_fit_is_refused_and_leaves_the_folder_free(
    dataset, users_dataset, tmp_path, monkeypatch, model, settings, message
):
    data = (dataset if model == "gng-ode" else users_dataset).path
    with monkeypatch.context() as patch, pytest.raises(InputError, match=message):
        patch.setattr("recsys.workflows.memory.free_bytes", lambda _: 10**5)
        recsys.train(model, data, out=tmp_path, settings=settings, device="cpu")
    assert recsys.train("popular", data, out=tmp_path)["test"]


def test_what_a_container_already_holds_is_not_free(tmp_path, monkeypatch):
    monkeypatch.setattr("recsys.workflows.memory._CGROUP", tmp_path)
    (tmp_path / "memory.stat").write_text("anon 600\nfile 350\nshmem 100\n")
    (tmp_path / "memory.max").write_text("1000\n")
    assert free_bytes("cpu") == 300

    (tmp_path / "memory.max").write_text("max\n")
    assert free_bytes("cpu") > 1000


def test_the_estimate_has_the_memory_for_catching_up(tmp_path, monkeypatch):
    log = log_of(*([f"a{n}", f"b{n}"] for n in range(1000)))
    settings = {"train.batch_size": 1, "train.max_steps": 1, "model.votes": 0, "model.dim": 16}
    row = 4 * 16
    monkeypatch.setattr("recsys.workflows.memory.free_bytes", lambda _: 3.5 * row * 1280)
    options = {"out": tmp_path, "device": "cpu", "progress": False}
    with pytest.raises(InputError, match="needs at least"):
        recsys.train("gng-ode", log, settings=settings, **options)

    assert recsys.train("gng-ode", log, settings=settings | {"train.catch_up": False}, **options)


@pytest.mark.parametrize(("cost", "period"), [(0.1, 30), (2, 200), (50, 600)])
def test_a_costly_checkpoint_comes_less_often(cost, period, monkeypatch):
    clock = mock.Mock(return_value=0)
    monkeypatch.setattr(checkpoint_timer, "time", mock.Mock(monotonic=clock))
    timer = checkpoint_timer.CheckpointTimer(longest_seconds=600)
    timer.begin()
    timer.resume()
    clock.return_value = cost
    assert not timer.is_due()
    timer.end()
    for clock.return_value, is_due in ((period - 1, False), (period, True)):
        assert timer.is_due() == is_due


def test_steps_go_on_while_a_checkpoint_is_written(dataset, trained, tmp_path, monkeypatch):
    went_on, digest = threading.Event(), files.digest
    monkeypatch.setattr(files, "digest", lambda path: went_on.wait(60) and digest(path))
    at_step(monkeypatch, 9, lambda _: went_on.set())
    train(dataset, tmp_path, {"train.checkpoint_every": 5, "train.keep_checkpoints": 99})
    monkeypatch.undo()
    for later in sorted((tmp_path / "checkpoints").iterdir())[1:]:
        shutil.rmtree(later)
    (tmp_path / "result.json").unlink()
    train(dataset, tmp_path)

    assert_same_run(tmp_path, trained["run"])
