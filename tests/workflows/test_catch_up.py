from functools import partial

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import recsys
from recsys.data.manifest import SPLITS
from recsys.data.synthetic import shop
from recsys.data.warm_start.catch_up_data import CatchUpSessions
from recsys.models.session.neural import NeuralSessionModel
from recsys.training.loop import Trainer
from recsys.workflows import train as training
from tests.support import (
    NO_DROPOUT,
    NO_SPLITS,
    SMALL,
    assert_same_run,
    begin,
    history,
    in_group,
    log_of,
    losses,
    prepared,
    train,
)

each_task = pytest.mark.parametrize("task", ["session", "collaborative"])
LATE = 60  # sessions


def with_a_new_pair(first=10**6):
    """The shop, and then visitors who go from `novel` to `sequel`."""
    log = shop(400)
    visitor = np.repeat(first + np.arange(LATE), 2)
    times = log["timestamp"].cast(pa.int64()).to_numpy().max() + 10**7 * np.arange(1, 2 * LATE + 1)
    columns = [visitor, visitor, ["novel", "sequel"] * LATE, pa.array(times, log["timestamp"].type)]
    return pa.concat_tables([log, pa.table(columns, schema=log.schema)])


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """Of each task, a dataset whose test split has the new pair, and the result of a run."""
    found = {}
    for task, split in (("session", {}), ("collaborative", {"split": "time"})):
        folder = tmp_path_factory.mktemp(task)
        dataset = prepared(folder / "data", with_a_new_pair(), task=task, **split)
        found[task] = dataset, train(dataset, folder / "run")
    return found


@each_task
def test_the_model_that_recommends_has_learned_what_was_held_out(runs, task, tmp_path):
    dataset, result = runs[task]
    recsys.export(result["run"], tmp_path / "export")
    recsys.export(tmp_path / "export", tmp_path / "again")

    held_out = sum(dataset.manifest.splits[name].examples for name in SPLITS[1:])
    assert result["caught_up"]["examples"] == held_out
    for folder in (result["run"], tmp_path / "export", tmp_path / "again"):
        assert "sequel" in recsys.load(folder).recommend(["novel"], k=2)["items"]
        for split in SPLITS[1:]:
            assert recsys.evaluate(folder, split=split)["metrics"] == pytest.approx(result[split])


@each_task
def test_catching_up_changes_no_figure_and_can_be_turned_off(runs, task, tmp_path):
    dataset, result = runs[task]
    plain = train(dataset, tmp_path, {"train.catch_up": False})

    assert_same_run(tmp_path, result["run"])
    assert (plain["test"], plain["caught_up"]) == (result["test"], None)
    assert train(dataset, tmp_path)["caught_up"] == result["caught_up"]
    assert_same_run(tmp_path / "served", f"{result['run']}/served")


@each_task
def test_later_data_and_a_warm_start_get_the_served_model(runs, task, tmp_path):
    later = with_a_new_pair(first=2 * 10**6)[-2 * LATE :]
    times = later["timestamp"].cast(pa.int64()).to_numpy() + 10**11
    later = later.set_column(3, "timestamp", pa.array(times, later["timestamp"].type))
    run = runs[task][1]["run"]
    child = train(
        prepared(tmp_path / "data", later, task=task, **NO_SPLITS),
        tmp_path / "child",
        init_from=run,
    )

    assert recsys.evaluate(run, later)["unknown_targets"] == 0
    assert (child["parent"]["path"], child["parent"]["items"]["new"]) == (run, 0)


@each_task
def test_a_separate_test_log_is_never_learned_from(task, tmp_path):
    log = with_a_new_pair()
    dataset = prepared(tmp_path / "data", log[: -2 * LATE], test=log[-2 * LATE :], task=task)
    result = train(dataset, tmp_path / "run")

    assert result["caught_up"]["examples"] == dataset.manifest.splits["valid"].examples
    assert "novel" not in recsys.load(result["run"]).recommend(["coffee-00"], k=10**6)["items"]
    assert recsys.evaluate(result["run"], log[-2 * LATE :])["unknown_targets"] >= LATE


@each_task
def test_a_model_that_counts_has_counted_every_row_once(runs, task, tmp_path):
    whole = prepared(tmp_path / "data", with_a_new_pair(), task=task, **NO_SPLITS)
    scores = []
    for name, dataset in (("caught-up", runs[task][0]), ("whole", whole)):
        run = recsys.train("popular", dataset.path, out=tmp_path / name, progress=False)["run"]
        found = recsys.load(run).recommend(["novel"], k=10**6)
        scores.append(dict(zip(found["items"], found["scores"], strict=True)))

    assert scores[0] == scores[1]


@each_task
def test_it_resumes_without_scoring_again(runs, task, tmp_path, monkeypatch):
    dataset, result = runs[task]
    step = Trainer._step

    def fail_midway(self, batches):
        if self._run.part and self.progress.step == 5:
            raise KeyboardInterrupt
        return step(self, batches)

    monkeypatch.setattr(Trainer, "_step", fail_midway)
    with pytest.raises(KeyboardInterrupt):
        train(dataset, tmp_path, {"train.checkpoint_every": 2})
    assert not (tmp_path / "result.json").exists()
    monkeypatch.undo()
    monkeypatch.setattr(training, "fit", None)

    assert train(dataset, tmp_path)["test"] == result["test"]
    assert_same_run(tmp_path / "served", f"{result['run']}/served")


def test_a_longer_run_catches_up_anew_and_trackers_see_only_its_history(runs, tmp_path):
    class Steps(recsys.Observer):
        def on_step(self, record):
            steps.append(record.step)

    (dataset, result), steps = runs["session"], []
    train(dataset, tmp_path, {"train.max_steps": 19}, observers=[Steps()])
    assert steps == [line["step"] for line in history(tmp_path)]
    train(dataset, tmp_path)

    assert_same_run(tmp_path / "served", f"{result['run']}/served")


@each_task
def test_workers_catch_up_as_one_process_does(runs, task, tmp_path):
    dataset = runs[task][0]
    train(dataset, tmp_path / "one", NO_DROPOUT)
    in_group(partial(begin(dataset, tmp_path / "two", NO_DROPOUT), serves=True), 2)

    assert losses(tmp_path / "two/served") == pytest.approx(
        losses(tmp_path / "one/served"), abs=1e-3
    )


@settings(max_examples=12)
@given(
    st.lists(st.lists(st.sampled_from("abcdefghijklmnop"), min_size=2, max_size=5), min_size=4),
    st.integers(1, 3),
)
def test_held_out_sessions_lose_only_the_items_that_stay_rare(tmp_path_factory, late, least):
    early = [["a", "b"]] * 3 * len(late)
    options = {"valid_fraction": 0, "test_fraction": 0.25, "min_item_count": least}
    dataset = prepared(tmp_path_factory.mktemp("data"), log_of(*early, *late), **options)
    clicks = [item for session in early + late for item in session]
    kept = [[item for item in session if clicks.count(item) >= least] for session in late]
    view = CatchUpSessions.of(dataset, counts_all=True)
    shards = view.manifest.splits["train"].shards if view else []
    found = [
        view.vocabulary.decode(items)
        for part in (view.sessions(shard, 0) for shard in shards)
        for items in np.split(part.items, part.offsets[1:-1])
    ]

    assert sorted(found) == sorted(session for session in kept if len(session) > 1)
    assert sum(shard.examples for shard in shards) == sum(len(each) - 1 for each in found)


def test_an_items_training_clicks_count_towards_its_joining(tmp_path):
    log = log_of(*[["a", "b"]] * 4, *[["a", "b", "slow"]] * 2, *[["a", "slow"]] * 2)
    dataset = prepared(tmp_path, log, valid_fraction=0, test_fraction=0.25, min_item_count=4)

    assert "slow" not in dataset.vocabulary
    assert "slow" in CatchUpSessions.of(dataset, counts_all=True).vocabulary


def test_a_new_purchase_on_the_parents_last_day_is_learned(tmp_path):
    rows = [(f"u{n % 9}", f"i{n % 7}", 1_700_006_400 + 86_400 * (n // 10)) for n in range(40)]
    run = None
    for name, more in (("parent", []), ("child", [("u0", "late", rows[-1][2])])):
        log = pa.table(list(zip(*rows, *more, strict=True)), names=["user", "item", "time"])
        options = {"out": tmp_path / name, "init_from": run, "log_options": NO_SPLITS}
        run = recsys.train("gode-cf", log, settings=SMALL, progress=False, **options)["run"]

    assert "late" in recsys.load(run).recommend(user="u1")["items"]
    assert "late" not in recsys.load(run).recommend(user="u0")["items"]


def test_a_model_that_does_not_list_its_tables_is_served_as_it_was_scored(tmp_path, monkeypatch):
    monkeypatch.setattr(NeuralSessionModel, "id_tables", {})

    result = train(prepared(tmp_path / "data", with_a_new_pair()), tmp_path / "run")

    assert result["caught_up"] is None and "`id_tables`" in result["warnings"][-1]
    assert recsys.load(result["run"]).recommend(["coffee-03"])["source"] == "model"
