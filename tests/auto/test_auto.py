"""`train auto`, from a log to a run."""

import json
import os
import signal
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pytest

import recsys
from recsys.core.errors import InputError
from recsys.data.dataset import Dataset
from recsys.data.synthetic import orders, shop
from recsys.runs.run import Run
from recsys.tasks import task_of
from recsys.tasks.bound import BoundTask
from recsys.tasks.session import SessionTask
from tests import support
from tests.auto.conftest import QUICK, auto
from tests.retraining.days import cut, exchanged
from tests.support import assert_same_run, at_step, slow

LEARNS = {"train.warmup_steps": 5, "model.negatives": 64}


@pytest.fixture
def one_model(monkeypatch):
    """Sessions have only gng-ode, which is quicker, and makes a model with weights win."""
    monkeypatch.setattr(SessionTask, "shortlist", ("gng-ode",))


def statuses(result):
    return {each["model"]: each["status"] for each in result["candidates"]}


def test_the_best_on_validation_data_wins_and_is_a_run(shop_run, tmp_path):
    run, [best, *others] = shop_run["run"], shop_run["candidates"]

    assert (shop_run["task"], shop_run["model"]) == ("history", best["model"])
    assert statuses(shop_run).keys() == {"popular", "trending", "frequent", "gng-ode", "tifu-knn"}
    assert best["score"] == shop_run["valid"]["ndcg@20"] >= max(each["score"] for each in others)
    assert recsys.evaluate(run)["metrics"] == shop_run["test"]
    assert "too high" in recsys.evaluate(run, split="valid")["warnings"][0]
    export = recsys.export(run, tmp_path / "export")["export"]
    lists = [recsys.load(each).recommend(user="secret-3")["items"] for each in (run, export)]
    assert lists[0] == lists[1] != []


@pytest.mark.parametrize("name", ["dataset", slow("users_dataset"), slow("orders_dataset")])
def test_it_tests_once_and_serves_what_train_would(name, request, tmp_path, monkeypatch):
    dataset, tested, rank = request.getfixturevalue(name), [], BoundTask.rank
    task = task_of(dataset)
    monkeypatch.setattr(type(task), "shortlist", task.shortlist[:1])
    monkeypatch.setattr(type(task), "baselines", ("popular",))

    def watched(self, model, split, **options):
        if split == "test":
            winner = json.loads((tmp_path / "auto/auto.json").read_text())["winner"]
            tested.append((winner, model.has_loss()))
        return rank(self, model, split, **options)

    with monkeypatch.context() as patch:
        patch.setattr(BoundTask, "rank", watched)
        result = auto(dataset.path, tmp_path / "auto", LEARNS)
    plain = support.train(dataset, tmp_path / "plain")

    assert tested == [(plain["model"], True), (plain["model"], False)]
    assert result.keys() > plain.keys()
    assert (result["valid"], result["caught_up"]) == (plain["valid"], plain["caught_up"])
    assert_same_run(tmp_path / "auto/served", tmp_path / "plain/served")
    assert recsys.evaluate(result["run"])["metrics"] == result["test"] != plain["test"]
    assert "favours them" in str(recsys.compare([result["run"], plain["run"]])["warnings"])
    later = {"log_options": {"keep": "already_learned"}, "init_from": result["run"]}
    assert support.train(dataset, tmp_path / "warm", {"train.max_steps": 1}, **later)["parent"]


def test_what_is_tested_has_learned_the_validation_split_and_no_more(shop_run):
    run = Run.open(Path(shop_run["run"]))
    dataset = Dataset.open(run.path / "dataset")
    splits = dataset.manifest.splits

    assert shop_run["learned_valid"]
    assert run.data.last_time == splits["valid"].times[1] < splits["test"].times[0]
    assert run.stored.item_counts().sum() == splits["train"].rows + splits["valid"].rows


@pytest.mark.slow
@pytest.mark.parametrize("task", ["session", "history", "collaborative"])
def test_the_test_split_changes_neither_a_score_nor_the_tested_model(task, tmp_path):
    earlier, end = cut(orders(60) if task == "history" else shop(300), 9, 1)
    first, last = (time.as_py() for time in pc.min_max(end["timestamp"]).values())
    options = {"log_options": {"task": task, "test_last": 2 * (last - first)}}
    found = []
    for name, log in {"real": end, "other": exchanged(end)}.items():
        log = pa.concat_tables([earlier, log])
        result = auto(log, tmp_path / name, {"train.max_steps": 4}, **options)
        scores = [(each["model"], each["score"]) for each in result["candidates"]]
        found.append((scores, Run.open(tmp_path / name).weights_hash(), result["test"]))

    assert found[0][:2] == found[1][:2]
    assert found[0][2] != found[1][2]


def test_a_baseline_is_shipped_if_it_beats_the_models(dataset, tmp_path, one_model):
    result = auto(dataset.path, tmp_path, {"train.lr": 1e-9, "model.repeat_head": False})

    scores = {each["model"]: each["score"] for each in result["candidates"]}
    assert result["model"] == "recent"
    assert scores["recent"] > scores["gng-ode"]
    assert "simple rule recent suits" in Path(result["report"]).read_text()


def test_without_time_for_a_model_the_best_baseline_is_the_run(dataset, tmp_path):
    result = auto(dataset.path, tmp_path, minutes=1e-6)

    assert result["model"] == "recent"
    assert {statuses(result)[name] for name in SessionTask.shortlist} == {"skipped"}
    assert "before gng-ode had begun" in result["warnings"][0]
    assert "Only simple rules were compared" in Path(result["report"]).read_text()
    assert recsys.load(tmp_path).recommend(["coffee-01"])["items"][0] == "coffee-01"


def test_a_model_that_runs_out_of_time_is_scored_as_it_is(dataset, tmp_path, monkeypatch):
    late = []
    at_step(monkeypatch, 5, late.append)
    monkeypatch.setattr(
        "recsys.auto.scheduler.CandidateScheduler._seconds_left", lambda _: 0 if late else 60
    )
    endless = {"train.epochs": 10_000, "train.patience": 10_000}

    result = auto(dataset.path, tmp_path, LEARNS | endless)

    assert (result["model"], statuses(result)["gng-ode"]) == ("gng-ode", "stopped")
    assert statuses(result)["narm"] == "skipped"
    assert 5 <= result["steps"] < 40
    assert result["caught_up"]["steps"]
    assert "before gng-ode had finished" in result["warnings"][0]


@pytest.mark.parametrize(
    "loop", [0, slow(1), slow(2)], ids=["candidate", "validation", "catching up"]
)
def test_after_ctrl_c_it_resumes_as_the_same_run(loop, dataset, tmp_path, monkeypatch, one_model):
    settings = LEARNS | {"train.max_steps": 8}
    whole, loops = auto(dataset.path, tmp_path / "whole", settings), []

    def interrupt(_):
        loops.append(None)
        if len(loops) == loop + 1:
            os.kill(os.getpid(), signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        at_step(patch, 2, interrupt)
        auto(dataset.path, tmp_path / "run", settings)
    monkeypatch.setattr(SessionTask, "shortlist", ("narm",))  # as after an upgrade
    resumed = auto(dataset.path, tmp_path / "run", settings)

    assert statuses(resumed) == statuses(whole)
    assert (resumed["test"], resumed["baselines"]) == (whole["test"], whole["baselines"])
    for part in ("candidates/gng-ode", "."):
        assert support.history(tmp_path / "run" / part) == support.history(
            tmp_path / "whole" / part
        )
    assert_same_run(tmp_path / "run/served", tmp_path / "whole/served")
    assert auto(dataset.path, tmp_path / "run", settings) == resumed


def test_another_command_may_not_take_the_folder(shop_run):
    run = Path(shop_run["run"])
    before = (run / "auto.json").read_bytes()

    with pytest.raises(InputError, match=r"its --minutes is 10\.0, not 3"):
        auto(run / "dataset", run, minutes=3)
    with pytest.raises(InputError, match=r"its train\.seed is the default, not 1"):
        auto(run / "dataset", run, {"train.seed": 1})
    with pytest.raises(InputError, match="holds a run of `train auto`"):
        recsys.train(shop_run["model"], run / "dataset", out=run)
    assert (run / "auto.json").read_bytes() == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minutes": 0}, "--minutes must be a number above 0"),
        ({"minutes": float("nan")}, "--minutes must be a number above 0"),
        ({"minutes": "ten"}, "--minutes must be a number above 0"),
        ({"preset": "paper"}, "--preset is for one model"),
        ({"init_from": "elsewhere"}, "--init-from is for one model"),
        ({"settings": {"model.dimm": 4}}, "Did you mean 'model.dim'"),
        ({"settings": {"train.catch_up": False}}, "always catches up"),
        ({"data": orders(10), "log_options": {"valid_fraction": 0}}, "validation split"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(options, message, dataset, tmp_path):
    with pytest.raises(InputError, match=message):
        auto(**{"data": dataset.path, "out": tmp_path / "run"} | options)
    assert not (tmp_path / "run").exists()


def test_minutes_are_only_for_auto():
    with pytest.raises(InputError, match="--minutes is for `train auto`"):
        recsys.train("gng-ode", minutes=1)


def test_the_command_needs_no_test_split_and_says_what_it_chose(cli, tmp_path):
    data = support.prepared(tmp_path / "data", shop(60), task="collaborative", test_fraction=0)
    settings = support.set_options(QUICK | {"train.max_steps": 2})

    outcome = cli("train", "auto", "--data", data.path, "--minutes", 1, *settings)

    assert outcome.status == 0, outcome.err
    assert "Task: collaborative. The dataset was prepared for it." in outcome.out
    report, serve = outcome.out.split("Report: ")[1].splitlines()
    assert "No part of the log was kept" in Path(report).read_text()
    assert serve.endswith(f"recsys serve {Path(report).parent}")


@pytest.mark.slow
def test_two_workers_test_and_serve_as_one_process_does(dataset, tmp_path, monkeypatch, one_model):
    def launch(work, observer, placement, **folders):
        return support.in_group(partial(work, **folders), 2)[0]

    settings = LEARNS | support.NO_DROPOUT
    alone = auto(dataset.path, tmp_path / "alone", settings)
    monkeypatch.setattr("recsys.distributed.cluster.connected", nullcontext)
    monkeypatch.setattr("recsys.distributed.cluster.choose_placement", lambda *_: None)
    monkeypatch.setattr("recsys.distributed.train.launch", launch)

    shared = auto(dataset.path, tmp_path / "shared", settings, workers=2)

    assert shared["model"] == alone["model"]
    assert shared["baselines"] == alone["baselines"]
    assert shared["test"]["ndcg@20"] == pytest.approx(alone["test"]["ndcg@20"], abs=0.005)


def test_the_lead_is_that_of_the_best_baseline_on_the_same_examples(shop_run):
    lead, scores = shop_run["lead"], {k: v["ndcg@20"] for k, v in shop_run["baselines"].items()}

    assert scores[lead["baseline"]] == max(scores.values())
    assert lead["difference"] == pytest.approx(shop_run["test"]["ndcg@20"] - max(scores.values()))
    assert lead["low"] < lead["difference"] < lead["high"]
    assert lead["significant"] == (lead["low"] * lead["high"] > 0)
