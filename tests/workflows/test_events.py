"""Kinds of events in evaluation, and from one run to the next."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recsys
from recsys.data.actions import ACTIONS
from recsys.data.synthetic import catalogue, events
from recsys.runs.run import Run
from tests.support import (
    NO_DROPOUT,
    NO_SPLITS,
    SMALL,
    begin,
    event_log,
    in_group,
    losses,
    prepared,
    slow,
)

BRIEF = {"model.dim": 16, "train.max_steps": 1}


def train(model, log, out, task, **options):
    more = {key: options.pop(key) for key in ("test", "init_from", "settings") if key in options}
    return recsys.train(
        model, log, log_options={"task": task, **options}, out=out, progress=False, **more
    )


@pytest.mark.parametrize("timed", [True, slow(False)])
@pytest.mark.parametrize("task", ["history", "collaborative"])
def test_only_a_bar_before_a_target_counts_in_evaluation(tmp_path, task, timed):
    """`popular` ranks a, b, c, d. Each of the last users has d, and then c as the target."""
    earlier = {"u0": "view:a view:b view:c", "u1": "view:a view:b", "u2": "view:a view:c view:b"}
    earlier |= {"u3": "view:a view:b view:c", "u4": "view:a view:b view:c", "u5": "view:a"}
    log = event_log(
        **earlier,
        before="view:d dislike:a view:c",
        after="view:d view:c dislike:a",
        itself="view:d dislike:c view:c",
    )
    is_last = [user.as_py() not in earlier for user in log["user"]]
    is_held = pa.array(
        [last and item != "d" for last, item in zip(is_last, log["item"].to_pylist(), strict=True)]
    )
    log = log if timed else log.drop_columns("time")
    first, test = log.filter(pa.compute.invert(is_held)), log.filter(is_held)
    train("popular", first, tmp_path, task, test=test, valid_fraction=0)
    ranks = pq.read_table(tmp_path / "ranks-test.parquet").to_pydict()
    assert dict(zip(ranks["user"], ranks["rank"], strict=True)) == {
        "before": 2,
        "after": 3,
        "itself": None,
    }


@pytest.mark.parametrize("task", ["history", "collaborative"])
def test_a_stored_bar_holds_on_a_later_log(tmp_path, task):
    log = event_log(u0="view:a view:b", u1="view:a", ann="view:b dislike:a", bob="view:b view:b")
    train("popular", log, tmp_path, task, **NO_SPLITS)
    result = recsys.evaluate(tmp_path, event_log(100, ann="view:a", bob="view:a"))
    assert result["metrics"]["recall@10"] == 0.5


def test_a_later_log_is_scored_on_the_runs_target_events(tmp_path):
    log = event_log(ann="view:a view:b buy:a", bob="view:b buy:b")
    train("recent", log, tmp_path, "session", target_events="buy", **NO_SPLITS)
    result = recsys.evaluate(
        tmp_path, event_log(100, cy="view:a view:b buy:b view:a", di="view:a view:b")
    )
    assert (result["examples"], result["metrics"]["mrr@10"]) == (1, 1)


@pytest.mark.parametrize("as_dataset", [False, True])
def test_a_warm_start_keeps_its_parents_numbers_and_bars(tmp_path, as_dataset):
    monday = event_log(ann="view:a view:b buy:b hide:c", bob="view:c view:a")
    tuesday = pa.concat_tables([monday, event_log(100, ann="cart:a buy:a hide:b", bob="cart:b")])
    options = {"settings": BRIEF, **NO_SPLITS}
    train("gng-ode", monday, parent := tmp_path / "monday", "history", **options)
    if as_dataset:
        tuesday = prepared(tmp_path / "data", tuesday, task="history", **NO_SPLITS).path
        options = {"settings": BRIEF}
    train("gng-ode", tuesday, tmp_path / "tuesday", "history", init_from=parent, **options)
    run = Run.open(tmp_path / "tuesday")
    assert run.data.actions == ["view", "buy", "cart"]
    assert run.stored.timelines().columns[ACTIONS].tolist() == [0, 0, 1, 2, 1, 0, 0, 2]
    assert sorted(run.stored.bars()["item"].to_pylist()) == ["b", "c"]


def test_a_dataset_is_read_with_a_runs_numbers(tmp_path):
    dataset = prepared(tmp_path, event_log(ann="buy:a buy:b like:a view:c"), **NO_SPLITS)
    sessions = next(dataset.with_actions(["view", "cart", "buy"]).train_sessions())
    assert sessions.columns[ACTIONS].tolist() == [2, 2, 0, 0]
    assert ACTIONS not in next(dataset.with_actions([]).train_sessions()).columns


def test_a_later_log_is_read_with_the_runs_event_column(tmp_path):
    def named(log):
        return log.rename_columns({"event": "what"})

    log, options = event_log(ann="view:a buy:a"), {"event_col": "what", "target_events": "buy"}
    train("recent", named(log), tmp_path, "session", **options, **NO_SPLITS)
    assert recsys.evaluate(tmp_path, named(event_log(9, cy="view:a view:b buy:a")))["examples"] == 1


@pytest.mark.slow
def test_two_workers_train_and_score_alike_with_events_and_a_catalogue(tmp_path):
    dataset = prepared(tmp_path / "data", events(300), catalogue=catalogue(), target_events="buy")
    settings = NO_DROPOUT | {"model.id_dropout": 0, "train.max_steps": 4}
    one = recsys.train(
        "gng-ode", dataset.path, out=tmp_path / "one", settings=SMALL | settings, progress=False
    )
    two, _ = in_group(begin(dataset, tmp_path / "two", settings), 2)
    assert losses(two["run"]) == pytest.approx(losses(one["run"]), rel=1e-3)
    assert two["test"]["cold_share"] == one["test"]["cold_share"] > 0


@pytest.mark.slow
def test_without_times_a_warm_starts_bars_follow_the_parents_rows(tmp_path):
    monday = event_log(ann="view:a view:b view:c", bob="view:c view:a").drop_columns("time")
    tuesday = event_log(ann="hide:b hide:c view:c", bob="view:b view:a").drop_columns("time")
    options = {"settings": BRIEF, **NO_SPLITS}
    train("gng-ode", monday, tmp_path / "0", "history", **options)
    train("gng-ode", tuesday, tmp_path / "1", "history", init_from=tmp_path / "0", **options)
    assert set(recsys.load(tmp_path / "1").recommend(user="ann")["items"]) == {"a", "c"}


@pytest.mark.slow
@pytest.mark.parametrize("task", ["session", "history"])
def test_a_chain_of_runs_predicts_purchases_from_a_cumulative_dataset(tmp_path, task):
    log, options = events(300), {"task": task, "target_events": "buy"}
    train("gng-ode", log.slice(0, len(log) // 2), tmp_path / "0", settings=BRIEF, **options)
    whole = prepared(tmp_path / "data", log, **options).path
    start = {"settings": BRIEF, "init_from": tmp_path / "0"}
    of_log = train("gng-ode", log, tmp_path / "1", **start, **options)
    of_dataset = train("gng-ode", whole, tmp_path / "2", task, **start)
    assert of_log["test_counts"] == of_dataset["test_counts"]
    assert 0 < of_log["test_counts"]["examples"] < log["event"].to_pylist().count("buy") / 5
