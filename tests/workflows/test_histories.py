"""A history run from end to end: catching up, warm starts, later logs, comparisons and workers."""

import pytest

import recsys
from recsys.data.dataset import Dataset
from recsys.data.manifest import SPLITS
from recsys.runs.run import Run
from recsys.storage.files import storage_path
from recsys.tasks import TASKS
from tests.support import (
    NO_DROPOUT,
    NO_SPLITS,
    SMALL,
    assert_same_run,
    begin,
    in_group,
    losses,
    prepared,
    set_options,
    tuning_here,
)
from tests.visit_logs import (
    between,
    later_visits,
    log_of_visits,
    random_visits,
    ranked_visits,
    visits_in,
    visits_of,
)

MODEL, ROWS = "gru4rec", random_visits(300, days=30)
OLD, NEW = between(ROWS, 0, 20), between(ROWS, 20, 30)
TINY = SMALL | {"model.dim": 4, "train.epochs": 1}


def train(data, out, settings=None, model=MODEL, **options):
    settings = TINY | (settings or {}) if model in (MODEL, "gng-ode") else {}
    return recsys.train(
        model, data, out=out, settings=settings, device="cpu", progress=False, **options
    )


def warm(parent, rows, out, settings=None, **options):
    options = {"log_options": {"task": "history"} | options, "init_from": parent["run"]}
    return train(log_of_visits(rows), out, settings, **options)


def evaluate(result, *data):
    return recsys.evaluate(result["run"], *data, device="cpu", progress=False)


def stored(result):
    known = Run.open(storage_path(result["run"])).served().stored
    return visits_of(known.timelines(), known.all_users, known.all_items)


@pytest.fixture(scope="module")
def visits(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("visits"), log_of_visits(OLD), task="history")


@pytest.fixture(scope="module")
def parent(visits, tmp_path_factory):
    return train(visits.path, tmp_path_factory.mktemp("parent"))


def test_a_run_is_scored_by_visits_beside_the_free_baselines(visits, parent, cli):
    examples = visits.manifest.splits["test"].examples

    assert parent["knows_request_time"] is True
    assert set(parent["baselines"]) == {"popular", "trending", "frequent"}
    assert parent["test_counts"]["examples"] == len(ranked_visits(parent["run"])) == examples
    assert evaluate(parent)["metrics"] == parent["test"]
    targets = [sorted(items) for items in ranked_visits(parent["run"]).values()]
    expected = later_visits(visits_in(visits, "test"), visits_in(visits, "train", "valid"))
    assert sorted(targets) == sorted(items for _, _, items in expected)
    printed = cli("evaluate", parent["run"]).out
    assert "The model knew the time of each request." in printed and "new/ndcg@20" in printed


def test_catching_up_trains_on_the_held_out_visits_after_the_whole_history(visits, parent):
    view = TASKS["history"].catch_up_data.of(visits, counts_all=True)
    timelines, examples = view.training_visits
    held_out = later_visits(visits_in(visits, "valid", "test"), visits_in(visits, "train"))

    assert visits_of(timelines, view.all_users, view.all_items) == stored(parent) == OLD
    assert len(examples) == parent["caught_up"]["examples"] == len(held_out)
    assert examples.times[examples.stop].min() > visits.manifest.splits["train"].times[1]


def test_a_warm_start_learns_the_same_from_the_whole_log_as_from_the_new_days(parent, tmp_path):
    whole, days = warm(parent, ROWS, tmp_path / "whole"), warm(parent, NEW, tmp_path / "days")
    run = Run.open(tmp_path / "days")
    own = Dataset.open(storage_path(run.data.path))
    dataset, trained = run.extend(own), visits_in(own, "train")

    assert_same_run(whole["run"], days["run"])
    assert stored(whole) == stored(days) == ROWS
    assert visits_of(dataset.training_visits[0], dataset.all_users, dataset.all_items) == [
        *OLD,
        *trained,
    ]
    assert len(dataset.visit_examples("train")) == len(later_visits(trained, OLD))
    for split in SPLITS:
        assert dataset.manifest.splits[split].shards == own.manifest.splits[split].shards
    assert days["parent"]["users"]["shared"] and evaluate(days)["metrics"] == days["test"]


@pytest.mark.slow
def test_a_day_of_first_visits_teaches_nothing_but_is_remembered(parent, tmp_path):
    first, second = ("newcomer", 21.0, ["i00", "novelty"]), ("newcomer", 22.0, ["novelty"])
    quiet = warm(parent, [*OLD, first], tmp_path / "quiet")
    after = warm(quiet, [second], tmp_path / "after")

    assert quiet["steps"] == 0 and "nothing new" in quiet["warnings"][-1]
    assert (after["steps"], after["test"]) == (1, None)
    assert stored(after) == [*OLD, first, second]


def test_a_later_log_continues_the_stored_histories(visits, tmp_path):
    result = train(visits.path, tmp_path / "run", model="frequent")
    whole, days = (evaluate(result, log_of_visits(rows)) for rows in (ROWS, NEW))
    options = {"test": log_of_visits(NEW), "log_options": {"valid_fraction": 0}}
    expected = train(log_of_visits(OLD), tmp_path / "expected", model="frequent", **options)

    assert whole["metrics"] == days["metrics"] == pytest.approx(expected["test"])
    assert whole["examples"] == days["examples"] == len(later_visits(NEW, OLD))
    assert (whole["already_learned"], days["already_learned"]) == (len(later_visits(OLD)), 0)


@pytest.mark.slow
def test_no_learned_visit_is_scored(visits, parent):
    held_out = sum(visits.manifest.splits[split].examples for split in SPLITS[1:])
    again = evaluate(parent, log_of_visits(OLD))

    assert again["examples"] == held_out and "before it caught up" in again["warnings"][0]
    with pytest.raises(recsys.InputError, match="Every visit of this test split"):
        evaluate(parent, log_of_visits(OLD[:50]))


@pytest.mark.slow
@pytest.mark.parametrize("has_times", [True, False])
def test_leave_one_out_holds_for_later_logs_and_warm_starts(tmp_path, has_times):
    columns = ["user", "item", "time"][: 2 + has_times]
    old, whole = (log_of_visits(rows).select(columns) for rows in (OLD, ROWS))
    options = {"task": "history", "split": "leave-one-out"}
    result = train(old, tmp_path / "run", log_options=options)
    later = evaluate(result, whole)
    child = train(whole, tmp_path / "child", log_options=options, init_from=result["run"])

    newcomers = {row[0] for row in NEW} - {row[0] for row in OLD}
    assert result["knows_request_time"] is later["knows_request_time"] is False
    assert later["examples"] == later["targets"] == len(whole) - len(old) - len(newcomers)
    assert len(stored(child)) == len(whole)


@pytest.mark.slow
def test_a_prepared_dataset_gives_a_warm_start_what_its_log_does(parent, tmp_path):
    whole, days = (
        prepared(tmp_path / name, log_of_visits(rows), task="history", **NO_SPLITS).path
        for name, rows in (("whole", ROWS), ("days", NEW))
    )
    expected = warm(parent, NEW, tmp_path / "log", {"train.batch_size": 5}, **NO_SPLITS)
    for data in (whole, days):
        out, settings = data.with_suffix(".run"), {"train.batch_size": 5}
        train(data, out, settings | {"train.max_steps": 19}, init_from=parent["run"])
        train(data, out, settings, init_from=parent["run"])
        assert_same_run(out, expected["run"])


@pytest.mark.slow
def test_a_daily_chain_stores_each_visit_once_with_those_that_came_late(parent, tmp_path):
    late, result = between(ROWS, 21, 22)[0], parent
    for day in (22, 24, 26):
        rows = [row for row in between(ROWS, day - 4, day) if row != late or day > 22]
        result = warm(result, rows, tmp_path / str(day), {"train.catch_up": day != 24})

    assert stored(result) == between(ROWS, 0, 26)


def test_a_comparison_agrees_with_the_runs_and_resamples_users(visits, parent, tmp_path):
    other = train(visits.path, tmp_path, model="popular")
    result, split = recsys.compare([parent["run"], other["run"]]), visits.manifest.splits["test"]

    assert (result["examples"], result["users"]) == (split.examples, split.sequences)
    assert result["knows_request_time"] is True and "length" in result["shares"]
    for group in result["groups"]:
        test = (parent if group["model"] == MODEL else other)["test"]
        means = {name: figures["mean"] for name, figures in group["metrics"].items()}
        assert means == pytest.approx({name: test[name] for name in means})
        parts = {part: test[f"{part}/ndcg@20"] for part in ("repeat", "new")}
        assert group["by"]["target"] == pytest.approx(parts)


def test_a_run_resumes_bit_for_bit(visits, parent, tmp_path):
    train(visits.path, tmp_path, {"train.max_steps": 1, "train.catch_up": False})
    train(visits.path, tmp_path)

    assert_same_run(tmp_path, parent["run"])


@pytest.mark.slow
@pytest.mark.parametrize(("model", "batch_size"), [(MODEL, 2), ("gng-ode", 16)])
def test_the_worker_count_changes_nothing(visits, tmp_path, model, batch_size):
    settings = TINY | NO_DROPOUT | {"train.batch_size": batch_size, "train.epochs": 2}
    settings |= {"train.max_steps": 12, "train.catch_up": False, "train.lr": 0.01}
    alone = train(visits.path, tmp_path / "alone", settings, model)
    group, *_ = in_group(begin(visits, tmp_path / "group", settings, model), workers=3)

    assert losses(tmp_path / "group") == pytest.approx(losses(tmp_path / "alone"), abs=1e-4)
    assert group["test"] == pytest.approx(alone["test"], abs=1e-3)
    assert (group["baselines"], group["test_counts"]) == (alone["baselines"], alone["test_counts"])
    assert ranked_visits(group["run"]).keys() == ranked_visits(alone["run"]).keys()


@pytest.mark.slow
def test_searches_experiments_and_benchmarks_run(visits, tmp_path, cli):
    (file := tmp_path / "experiment.yaml").write_text(f"runs: [{MODEL}, frequent]")
    options = ("--data", visits.path, *set_options(TINY), "--json")
    with tuning_here():
        search = cli("tune", MODEL, *options, "--trials", 2, "--out", tmp_path / "search").json
    experiment = cli("experiment", file, *options, "--out", tmp_path / "experiment").json

    assert search["best"]["knows_request_time"] is True and "new/ndcg@20" in search["best"]["test"]
    assert {group["model"] for group in experiment["groups"]} == {MODEL, "frequent"}
    assert cli("bench", MODEL, *options, "--seconds", 0).json["examples_per_second"] > 0


def test_a_collaborative_run_on_many_repeats_points_to_histories(tmp_path):
    options = {"task": "collaborative"} | NO_SPLITS
    result = train(log_of_visits(OLD), tmp_path, model="popular", log_options=options)

    assert "--task history" in result["warnings"][0]
