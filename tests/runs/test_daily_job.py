"""Warm starts from logs that overlap the parent's, and the datasets that they leave behind."""

import shutil
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.compute as pc
import pytest
import safetensors.torch
import torch

import recsys
from recsys import InputError
from recsys.data import cache
from recsys.data.dataset import Dataset
from recsys.data.synthetic import shop
from recsys.workflows.training_data import find_dataset
from tests.support import NO_SPLITS, SMALL, assert_same_run, at_step, history, log_of

MODELS = {"session": "gng-ode", "collaborative": "gode-cf"}
QUICK = SMALL | {"train.max_steps": 3}


@pytest.fixture(autouse=True)
def datasets(tmp_path, monkeypatch):
    """A function that lists the cache."""
    monkeypatch.setenv("RECSYS_RUNS", str(tmp_path / "runs"))
    return lambda pattern="log-*[0-9a-f]": list((tmp_path / "runs/.datasets").glob(pattern))


def train(model, data, out, **options):
    options = {"settings": QUICK, "device": "cpu", "progress": False} | options
    return recsys.train(model, data, out=out, **options)


def weights(run):
    return safetensors.torch.load_file(run / "model.safetensors")


def two_months():
    first, second = shop(120), shop(120, seed=1)
    later = pc.add(second["timestamp"], pa.scalar(40 * 86_400, pa.duration("s")))
    second = second.set_column(3, "timestamp", later)
    return first, second.set_column(1, "session_id", pc.add(second["session_id"], 1000))


@pytest.fixture(scope="module", params=MODELS)
def parent(request, tmp_path_factory):
    """Its task, and a run on all of the first month."""
    out = tmp_path_factory.mktemp("parent")
    train(MODELS[request.param], two_months()[0], out, log_options=NO_SPLITS)
    return request.param, out


def test_a_cumulative_log_gives_the_run_of_the_new_part_alone(parent, tmp_path):
    (task, run), (first, second) = parent, two_months()
    both = pa.concat_tables([first, second])
    recsys.prepare(both, tmp_path / "both", task=task)
    for name, data in {"alone": second, "log": both, "dataset": tmp_path / "both"}.items():
        result = train(MODELS[task], data, tmp_path / name, init_from=run)
        assert result["steps"] and result["test"]

    assert_same_run(tmp_path / "log", tmp_path / "alone")
    assert_same_run(tmp_path / "dataset", tmp_path / "alone")


def test_with_nothing_new_the_run_is_its_parents_model(parent, tmp_path, caplog):
    (task, run), (first, second) = parent, two_months()
    result = train(MODELS[task], first, same := tmp_path / "same", init_from=run)

    assert result["steps"] == 0 and "is an unchanged copy" in caplog.text
    assert train(MODELS[task], first, same, init_from=run) == result
    with pytest.raises(InputError, match="nothing to train on"):
        train(MODELS[task], same / "dataset", tmp_path / "cold")
    torch.testing.assert_close(weights(same), weights(run), rtol=0, atol=0)
    export = recsys.export(same, tmp_path / "export")["export"]
    request = (
        {"user": "0"} if task == "collaborative" else {"items": first["item_id"][:2].to_pylist()}
    )
    assert recsys.load(export).recommend(**request) == recsys.load(run).recommend(**request)

    for name, start in {"a": same, "b": run}.items():
        train(MODELS[task], second, tmp_path / name, init_from=start)
    assert_same_run(tmp_path / "a", tmp_path / "b")


def test_with_nothing_new_a_test_log_is_still_scored(parent, tmp_path):
    (task, run), (first, second) = parent, two_months()
    result = train(MODELS[task], first, tmp_path / "run", test=second, init_from=run)

    assert result["test"] == recsys.evaluate(run, second)["metrics"]


def test_sessions_that_go_on_are_learned_from_their_new_clicks(tmp_path):
    log = shop(60)
    start = datetime(2024, 1, 1, tzinfo=UTC).timestamp()
    position = pa.array(
        [n - log["session_id"].index(s).as_py() for n, s in enumerate(log["session_id"])]
    )
    log = log.set_column(3, "timestamp", pc.add(position, int(start)))
    train("gng-ode", log, tmp_path / "old", log_options=NO_SPLITS | {"until": start + 3})
    options = {"settings": SMALL | {"train.epochs": 1}, "init_from": tmp_path / "old"}
    train("gng-ode", log, tmp_path / "new", log_options=NO_SPLITS, **options)

    examples = [line["examples"] for line in history(tmp_path / "new")]
    assert sum(examples) == pc.sum(pc.greater_equal(position, 3)).as_py()


def ratings(day, **users):
    """A capital letter is a low rating of that item."""
    rows = [(user, item) for user, items in users.items() for item in items]
    return pa.table(
        {
            "user": [user for user, _ in rows],
            "item": [item.lower() for _, item in rows],
            "rating": [1 if item.isupper() else 5 for _, item in rows],
            "date": [f"2024-03-{day:02}"] * len(rows),
        }
    )


def test_no_low_rating_is_lost(tmp_path):
    days = [
        ratings(1, ann="abX", bob="abcde", eve="AY"),  # x, y and eve are unknown so far.
        ratings(2, ann="C", bob="axy", cat="b"),
        ratings(3, ann="D"),  # Nothing is liked, so there is nothing to learn.
        ratings(4, eve="b"),
    ]
    start, options = None, NO_SPLITS | {"min_rating": 4}
    for number, log in enumerate(days):
        run = train("gode-cf", log, tmp_path / str(number), log_options=options, init_from=start)
        start = recsys.export(run["run"], tmp_path / f"export-{number}")["export"]

    offered = {user: recsys.load(start).recommend(user=user)["items"] for user in ("ann", "eve")}
    assert {user: sorted(items) for user, items in offered.items()} == {
        "ann": [*"ey"],
        "eve": [*"cdex"],
    }


def test_train_takes_a_test_log(cli, tmp_path, dataset):
    (log := tmp_path / "log.csv").write_text("session,item\ns,a\ns,b\n")
    (test := tmp_path / "test.csv").write_text("session,item\nt,a\nt,b\nt,c\n")
    result = cli("train", "recent", "--data", log, "--test", test, "--valid-fraction=0", "--json")

    assert result.json["test_counts"]["examples"] == 2
    with pytest.raises(InputError, match="--test is for a log"):
        recsys.train("recent", dataset.path, test=test)


def count_items(day, out):
    log = log_of(["a", f"new-{day}"])
    return recsys.train(
        "popular", log, test=log_of("aa"), log_options={"valid_fraction": 0}, out=out
    )


def test_the_cache_stays_small_and_each_run_has_its_dataset(datasets, tmp_path):
    (study := tmp_path / "study.yaml").write_text("seeds: 1\nruns: [popular]")
    recsys.experiment(study, log_of(*["ab"] * 9), out=tmp_path / "study")
    results = [count_items(day, tmp_path / str(day)) for day in range(6)]
    export = recsys.export(tmp_path / "0", tmp_path / "export")["export"]

    assert len(datasets()) == 4 and len(datasets("*")) <= 3 * 4
    assert recsys.evaluate(export)["metrics"] == results[0]["test"]
    assert recsys.evaluate(tmp_path / "study/popular/seed-0")["examples"] == 2
    assert recsys.evaluate(tmp_path / "0", tmp_path / "0/dataset")["metrics"] == results[0]["test"]
    assert count_items(0, tmp_path / "0") == results[0]
    assert recsys.evaluate(tmp_path / "0")["metrics"] == results[0]["test"]


def test_the_cache_keeps_what_is_needed_and_has_no_copy(datasets, tmp_path, monkeypatch):
    def fail(model):
        raise OSError("The disk is gone.")

    monkeypatch.setattr(cache, "_SPARE", 1)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="disk is gone"):
        at_step(patch, 2, fail)
        train("gng-ode", shop(30), tmp_path / "unfinished")
    [of_unfinished] = datasets()
    with cache.Hold() as hold:
        of_running = find_dataset(log_of("yz"), NO_SPLITS, ["session"], hold=hold).path
        for day in range(3):
            count_items(day, tmp_path / str(day))
        assert Dataset.open(of_running).has("train")

    monkeypatch.setattr(cache, "_GRACE", 0)
    count_items(2, tmp_path / "2")
    assert of_unfinished.exists() and not of_running.exists()
    shutil.rmtree(tmp_path / "unfinished")
    count_items(2, tmp_path / "2")
    assert not of_unfinished.exists()
