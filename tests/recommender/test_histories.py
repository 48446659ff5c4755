"""Requests to a run of the history task, and its exports."""

import json
import pickle
import shutil
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recsys
from recsys import InputError
from recsys.data.times import SECOND, parse_time
from recsys.recommender.many_lists import UserRange
from recsys.recommender.scorer import Scorer
from recsys.runs.run import Run
from tests.support import NO_SPLITS, log_of_users, prepared

START, DAY = 1_700_000_000, 86_400
END = START + 40 * DAY
SCORED = {"train.catch_up": False}


def log_of(rows):
    return pa.table(dict(zip(("user", "item", "time"), zip(*rows, strict=True), strict=True)))


def synthetic_rows():
    """Six customers' baskets of two. The last days have items and a user that training lacks."""
    random, rows = np.random.default_rng(0), []
    for day in range(36):
        items = random.choice(12, 2, replace=False)
        rows += [(f"u{day % 6}", f"i{item}", START + day * DAY) for item in items]
    late = [("late", "novel"), ("u0", "novel"), ("late", "novel"), ("late", "i3"), ("u0", "novel")]
    return rows + [(*row, START + day * DAY) for day, row in enumerate(late, 36)]


ROWS = synthetic_rows()


def trained_on(log, folder, name="frequent", settings=None, **options):
    options, settings = options | {"task": "history"}, SCORED | (settings or {})
    recsys.train(name, log, log_options=options, out=folder, settings=settings, progress=False)
    return folder


def lists_in(file):
    lists = {}
    for row in pq.read_table(file).to_pylist():
        lists.setdefault(row["user"], []).append(row["item"])
    return lists


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return prepared(tmp_path_factory.mktemp("histories"), log_of(ROWS), task="history")


@pytest.fixture(scope="module")
def run(data, tmp_path_factory):
    return trained_on(data.path, tmp_path_factory.mktemp("frequent"))


@pytest.fixture(scope="module")
def neighbours(data, tmp_path_factory):
    return trained_on(data.path, tmp_path_factory.mktemp("neighbours"), "tifu-knn")


@pytest.fixture(scope="module")
def neural(data, tmp_path_factory):
    """Of a model that reads the time of asking."""
    settings = {"model.dim": 8, "train.max_steps": 1, "train.precision": "fp32"}
    return trained_on(data.path, tmp_path_factory.mktemp("neural"), "tisasrec", settings)


@pytest.fixture(scope="module")
def ode(data, tmp_path_factory):
    settings = {"model.dim": 8, "train.max_steps": 1}
    return trained_on(data.path, tmp_path_factory.mktemp("ode"), "gng-ode", settings)


@pytest.fixture(scope="module")
def model(run):
    return recsys.load(run)


@pytest.fixture(scope="module")
def by_steps(tmp_path_factory):
    rows = [("ann", item, START + n // 2) for n, item in enumerate("abcd")] + [("bob", "e", START)]
    folder = tmp_path_factory.mktemp("steps")
    return recsys.load(trained_on(log_of(rows), folder, split="leave-one-out", **NO_SPLITS))


@pytest.fixture
def asked(monkeypatch):
    """The visits of each history that has been scored, as lists of ids, and each time of asking."""
    found, queries = [], Scorer.queries

    def record(self, requests):
        batch = queries(self, requests)
        ids, pool = (
            self.vocabularies.items.ids.to_pylist() + batch.unknown.to_pylist(),
            batch.examples,
        )
        for start, stop, at in zip(pool.start, pool.stop, pool.at, strict=True):
            visits = np.split(pool.items[start:stop], np.flatnonzero(pool.begins[start:stop])[1:])
            found.append(([sorted(ids[n] for n in visit) for visit in visits], at // SECOND))
        return batch

    monkeypatch.setattr(Scorer, "queries", record)
    return found


def test_a_run_stores_every_users_whole_timeline(run):
    stored = Run.open(run).stored
    timelines = stored.timelines()

    users, items = stored.all_users.decode(timelines.row_users()), timelines.items
    rows = zip(users, stored.all_items.decode(items), timelines.times // SECOND, strict=True)
    assert sorted(rows) == sorted(ROWS) and "novel" not in stored.vocabularies.items


def test_a_separate_test_log_is_not_stored(tmp_path):
    test = log_of([("u0", "secret", END + DAY), ("tester", "i1", END + DAY)])
    recsys.prepare(log_of(ROWS), tmp_path / "data", test=test, task="history")
    recsys.train("popular", tmp_path / "data", out=tmp_path / "run", progress=False)

    for stored in (Run.open(tmp_path / "run").stored, Run.open(tmp_path / "run").served().stored):
        assert len(stored.timelines().items) == len(ROWS)
        assert "secret" not in stored.all_items and "tester" not in stored.all_users


@pytest.mark.parametrize("name", ["run", "neighbours", "neural", "ode"])
def test_a_request_at_a_held_out_visits_time_ranks_as_evaluation_did(name, request):
    folder = request.getfixturevalue(name)
    model, ranks = recsys.load(folder), pq.read_table(folder / "ranks-test.parquet")

    for target in ranks.to_pylist():
        times = sorted({time for user, _, time in ROWS if user == target["user"]})
        result = model.recommend(user=target["user"], at=times[target["position"]], k=100)
        scores = dict(zip(result["items"], result["scores"], strict=True))
        own = scores.get(target["item"])
        rank = None if own is None else sum(score >= own for score in scores.values())
        assert rank == target["rank"]
    assert {"novel", "i3"} <= set(ranks["item"].to_pylist())


@pytest.mark.parametrize(
    ("arguments", "visits", "at"),
    [
        ({}, [["novel"], ["novel"], ["i3"]], END + 1),
        ({"at": END - DAY}, [["novel"], ["novel"]], END - DAY),
        ({"items": ["x", "i1", "x"]}, [["novel"], ["novel"], ["i3"], ["i1", "x"]], END + 1),
        ({"items": ["i1"], "at": START}, [["i1"]], START),
        ({"items": []}, [["novel"], ["novel"], ["i3"]], END + 1),
        (
            {"items": ["novel", "i2", "i1"], "times": [END - 2 * DAY, END - DAY, END + DAY]},
            [["novel"], ["novel"], ["i2", "i3"], ["i1"]],
            END + DAY + 1,
        ),
    ],
)
def test_a_requests_items_join_the_stored_history(model, asked, arguments, visits, at):
    result = model.recommend(user="late", **arguments)

    assert asked == [(visits, at)]
    assert parse_time(result["at"]) == at * SECOND and result["knows_request_time"]
    assert result == model.recommend(user="late", **arguments | {"at": result["at"]})


def test_a_current_history_is_asked_about_now(model, monkeypatch):
    monkeypatch.setattr(time, "time_ns", lambda: (END + 50 * DAY) * 10**9)
    recent = model.recommend(["i1"], user="u0", times=[END + 21 * DAY])
    assert parse_time(recent["at"]) == (END + 50 * DAY) * SECOND
    assert parse_time(model.recommend(user="u0")["at"]) == (END + 1) * SECOND

    monkeypatch.setattr(time, "time_ns", lambda: (END + 29 * DAY) * 10**9)
    assert parse_time(model.recommend(user="u0")["at"]) == (END + 29 * DAY) * SECOND


def test_an_unknown_user_with_items_is_a_new_one(model):
    alone, named = model.recommend(["x", "i1"]), model.recommend(["x", "i1"], user="nobody")

    assert set(alone["items"][:2]) == {"x", "i1"} and alone["unknown_items"] == ["x"]
    assert named["items"] == alone["items"] and not alone["warnings"]
    assert "'nobody'" in named["warnings"][0] and "new user" in named["warnings"][0]


def test_a_model_that_skips_unknown_items_scores_a_stored_history_of_only_those(data, tmp_path):
    model = recsys.load(trained_on(data.path, tmp_path / "run", "popular"))
    log, at = log_of([("late", "x", END)]), START + 38 * DAY
    result = model.recommend_all(tmp_path / "top.parquet", log=log, at=at)

    assert result["trending"] == 0 and "knows none of the log's items" in result["warnings"][-1]
    assert lists_in(tmp_path / "top.parquet") == {"late": model.recommend(["i1"])["items"]}


def test_filters_apply_to_the_whole_history_and_to_unknown_items(model):
    own = {item for user, item, _ in ROWS if user == "u0"} | {"i0"}
    every = set(model.recommend(["i0"], user="u0", k=100)["items"])

    assert own < every
    assert set(model.recommend(["i0"], user="u0", exclude_seen=True)["items"]) == every - own
    assert model.recommend(user="late", exclude=["novel"])["items"][0] == "i3"
    assert model.recommend(user="late", only=["novel", "i1"])["items"] == ["novel", "i1"]


@pytest.mark.parametrize(("at", "skipped"), [(None, 0), (START + 3 * DAY, 4)])
def test_the_file_has_the_list_of_every_user_with_a_history(run, model, cli, tmp_path, at, skipped):
    options = ("--output", tmp_path / "top.parquet", "--no-fallback", *(["--at", at] if at else []))
    result = cli("recommend", run, *options, "--json").json

    users = {user for user, _, time in ROWS if time < (at or END + 1)}
    assert (result["users"], result["skipped"]) == (len(users), skipped)
    assert parse_time(result["at"]) == (at or END + 1) * SECOND
    assert lists_in(tmp_path / "top.parquet") == {
        user: model.recommend(user=user, at=result["at"])["items"] for user in users
    }
    assert f"Request time: {result['at']}" in cli("recommend", run, *options).out


def test_a_logs_rows_join_its_users_stored_ones(model, asked, tmp_path):
    later = [("late", "x", END + DAY), ("late", "i1", END + DAY + 60), ("new", "i2", END)]
    for rows in (later, [row for row in ROWS if row[0] == "late"] + later):
        orders = [None] * (len(rows) - 3) + ["A", "A", "B"]
        log = log_of(rows).append_column("order_id", pa.array(orders))
        result = model.recommend_all(tmp_path / "top.parquet", log=log, k=2)

        at = END + DAY + 61
        assert asked[-2:] == [([["novel"], ["novel"], ["i3"], ["i1", "x"]], at), ([["i2"]], at)]
        assert (result["users"], parse_time(result["at"])) == (2, at * SECOND)
    assert lists_in(tmp_path / "top.parquet")["late"] == ["novel", "i1"]

    result = model.recommend_all(tmp_path / "top.parquet", log=log, at=END)
    assert (result["users"], result["trending"]) == (2, 1) and len(asked[-2][0]) == 3


def test_a_log_without_times_has_just_happened(model, asked, tmp_path):
    result = model.recommend_all(tmp_path / "top.parquet", log=log_of_users(late=["i2", "i1"]))

    assert asked == [([["novel"], ["novel"], ["i3"], ["i1", "i2"]], END + 1)]
    assert "no times" in result["warnings"][0]


def test_a_part_carries_only_its_own_users_rows(model, monkeypatch, tmp_path):
    parts, lists = [], Scorer.lists

    def as_on_a_worker(self, part, **options):
        parts.append(pickle.loads(pickle.dumps(part)))
        return lists(self, parts[-1], **options)

    model.recommend_all(tmp_path / "whole.parquet")
    monkeypatch.setattr("recsys.recommender.many_lists._LISTS", 1)
    monkeypatch.setattr(Scorer, "lists", as_on_a_worker)
    model.recommend_all(tmp_path / "parts.parquet")

    assert lists_in(tmp_path / "parts.parquet") == lists_in(tmp_path / "whole.parquet")
    for part in parts:
        own = [item for user, item, _ in ROWS if user == part.ids[0].as_py()]
        assert len(part.queries.examples.items) == len(own)
        assert part.queries.unknown.to_pylist() == ["novel"] * ("novel" in own)


@pytest.mark.parametrize("name", ["lists.csv", "lists.parquet"])
def test_workers_build_the_stored_users_queries_and_write_the_same_file(
    model, monkeypatch, tmp_path, name
):
    def on_workers(load, score, parts, run, workers):
        load, score, parts = pickle.loads(pickle.dumps((load, score, list(parts))))
        assert len(parts) > 1 and all(isinstance(part, UserRange) for part in parts)
        return (pickle.loads(pickle.dumps(score(load(run, "cpu"), part))) for part in parts)

    monkeypatch.setattr("recsys.recommender.many_lists._LISTS", 2)
    monkeypatch.setattr("recsys.distributed.scoring.map_parts", on_workers)
    alone, written = model.recommend_all(tmp_path / name), (tmp_path / name).read_bytes()

    assert model.recommend_all(tmp_path / name, workers=2) == alone
    assert (tmp_path / name).read_bytes() == written


def test_under_leave_one_out_each_item_is_a_step(by_steps, asked, tmp_path):
    result = by_steps.recommend(["e", "a", "e"], user="ann")
    rows = [("ann", "d", START + 1), ("ann", "e", START + 5), ("ann", "a", START + 9)]
    log = log_of(rows).append_column("order_id", [["A"] * 3])
    by_steps.recommend_all(tmp_path / "top.parquet", log=log)

    assert [visits for visits, _ in asked] == [[*map(list, "abcdeae")], [*map(list, "abcdea")]]
    assert (result["at"], result["knows_request_time"]) == (None, False)
    with pytest.raises(InputError, match=r"doesn't know the request's time.* leave-one-out"):
        by_steps.recommend(user="ann", at=END)
    with pytest.raises(InputError, match="doesn't know the request's time"):
        by_steps.recommend_all(tmp_path / "top.parquet", at=END)


def test_a_run_without_times_takes_none(asked, tmp_path):
    model = recsys.load(trained_on(log_of_users(ann="abca", bob="bc"), tmp_path / "run"))
    model.recommend(["b", "a"], user="bob")
    model.recommend_all(tmp_path / "top.parquet", log=log_of_users(ann="abcab", bob="a"))

    assert ["".join(item for [item] in visits) for visits, _ in asked] == ["bcba", "abcab", "bca"]
    for arguments in ({"at": END}, {"times": [END]}):
        with pytest.raises(InputError, match="a log without times"):
            model.recommend(["a"], **arguments)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--user", "nobody"], "For a new user, give the items with --items"),
        (["--user", "late", "--at", START], "'late' has no history before 2023-11-14T22:13:20Z"),
        (["--user", "late", "--times", START], "--times needs --items"),
        (["--user", "late", "--at", "soon"], "'soon' is not a time"),
        (["--items", "i1", "--times", END, "--at", END], "ask a moment later"),
        (["--items", "i1", "--times", END, "--at", START], "before the last"),
        (["--at", END], "Give some with --items"),
        (["--output", "top.csv", "--at", START], "No user has a row before"),
    ],
)
def test_a_bad_request_is_explained(run, cli, options, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = cli("recommend", run, "--no-fallback", *options)

    assert outcome.status == 2 and cause in outcome.err


def test_a_time_of_asking_long_after_the_log_draws_a_warning(model, tmp_path):
    soon, late = (model.recommend(user="u0", at=END + days * DAY) for days in (80, 801))
    in_a_file = model.recommend_all(tmp_path / "top.csv", at=END + 801 * DAY)

    assert not soon["warnings"] and "800 days after the end" in late["warnings"][0]
    assert in_a_file["warnings"] == late["warnings"]


def test_new_users_are_encoded_as_they_are_scored(neural):
    model, users, times = recsys.load(neural), [["i1", "x"], ["y", "i2"]], [None, [START, END]]
    encoded = model.encode(users, times=times, at=[END + DAY, None])

    expected = model.recommend(users[0], at=END + DAY), model.recommend(users[1], times=times[1])
    for own, repeats, result in zip(users, encoded["repeats"], expected, strict=True):
        scores = dict(zip(result["items"], result["scores"], strict=True))
        assert repeats == pytest.approx({item: scores[item] for item in own}, abs=1e-5)


def test_a_model_without_vectors_doesnt_encode(model):
    with pytest.raises(InputError, match="has no vectors"):
        model.encode([["i1"], ["i2", "x"]], times=[None, [START, END]])


@pytest.mark.parametrize(
    ("column", "lists", "cause"),
    [
        ("id", lambda rows: [None, *rows[1:]], "lacks its users' ids"),
        ("items", lambda rows: [[99] * len(own) for own in rows], "doesn't exist"),
        ("times", lambda rows: [own[1:] for own in rows], "differ in length"),
        ("times", lambda rows: [own[::-1] for own in rows], "go backwards"),
        ("begins", lambda rows: [[False] * len(own) for own in rows], "without a visit"),
    ],
)
def test_damaged_timelines_are_refused(run, tmp_path, column, lists, cause):
    shutil.copytree(run, tmp_path / "run")
    table = pq.read_table(file := tmp_path / "run" / "users.parquet").to_pydict()
    pq.write_table(pa.table(table | {column: lists(table[column])}), file)

    with pytest.raises(InputError, match=f"users.parquet: .*{cause}"):
        recsys.load(tmp_path / "run").recommend(user="late")


def test_an_export_recommends_as_its_run_does_on_any_day(run, model, monkeypatch, tmp_path):
    recsys.export(run, tmp_path / "export")
    export = recsys.load(tmp_path / "export")
    model.recommend_all(tmp_path / "run.parquet"), export.recommend_all(tmp_path / "export.parquet")
    assert lists_in(tmp_path / "export.parquet") == lists_in(tmp_path / "run.parquet")

    monkeypatch.setattr(time, "time_ns", lambda: (END + DAY) * 10**9)
    samples = list(map(json.loads, (tmp_path / "export/samples.jsonl").read_text().splitlines()))
    assert all(export.recommend(**each["request"]) == each["expected"] for each in samples)
    assert {"user", "items", "times", "at"} in [each["request"].keys() for each in samples]


def test_the_export_of_a_warm_start_has_the_parents_histories_too(neural, asked, tmp_path):
    log = log_of([("late", "x", END + DAY), ("late", "i1", END + 2 * DAY)])
    settings = {"model.dim": 8, "train.max_steps": 1, "train.precision": "fp32"}
    run = recsys.train("tisasrec", log, out=tmp_path / "run", settings=settings, init_from=neural)
    recsys.export(run["run"], tmp_path / "export")
    export = recsys.load(tmp_path / "export")

    assert export.recommend(user="late") == recsys.load(run["run"]).recommend(user="late")
    assert asked[-1] == ([["novel"], ["novel"], ["i3"], ["x"], ["i1"]], END + 2 * DAY + 1)
    assert export.recommend_all(tmp_path / "top.parquet")["users"] == 7


def test_a_warm_start_keeps_its_parents_task(neural, dataset):
    with pytest.raises(InputError, match="is a session dataset, and this is a history run"):
        recsys.train("tisasrec", dataset.path, init_from=neural)


@pytest.mark.slow
def test_an_export_loads_without_duckdb_and_ray(run, tmp_path):
    recsys.export(run, tmp_path)
    program = """if True:
        import sys, recsys
        model = recsys.load(".")
        best = model.recommend(["x"], user="late")["items"][0]
        print(best, model.recommend_all("a.csv")["users"])
        assert not {"ray", "duckdb"} & sys.modules.keys()"""

    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path) == b"novel 7\n"
