"""Actions in requests: kinds of interest reach the model, and barred items are never offered."""

import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import recsys
from recsys import InputError
from recsys.data.actions import ACTIONS
from recsys.recommender.scorer import Scorer
from tests.support import NO_SPLITS

START = 1_700_000_000
KINDS = ("view", "view", "view", "buy", "shown")
MODELS = {"session": "recent", "history": "frequent", "collaborative": "popular"}


def log_of(rows, *, times=True):
    """A log from (user, item, event, second)."""
    user, item, event, second = zip(*rows, strict=True)
    columns = {"user": user, "item": item, "event": event}
    return pa.table(columns | ({"time": [START + each for each in second]} if times else {}))


def random_rows(seed, users, items, first, count):
    random = np.random.default_rng(seed)
    return [
        (
            f"u{random.integers(users)}",
            f"i{random.integers(items)}",
            random.choice(KINDS),
            first + n,
        )
        for n in range(count)
    ]


ROWS = [("all", f"i{n}", "view", n) for n in range(12)] + random_rows(0, 6, 12, 20, 80)
ROWS += [("critic", "i3", "shown", 200), ("u0", "i4", "shown", 300)]


def trained(folder, task, **options):
    settings = NO_SPLITS | {"task": task}
    log = log_of(ROWS, **options)
    return recsys.train(MODELS[task], log, out=folder, log_options=settings, progress=False)["run"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    runs = {task: trained(tmp_path_factory.mktemp(task), task) for task in MODELS}
    return runs | {"no times": trained(tmp_path_factory.mktemp("steps"), "history", times=False)}


def barred_in(rows, user):
    last = {item: event for owner, item, event, _ in rows if owner == user}
    return {item for item, event in last.items() if event == "shown"}


@pytest.mark.parametrize("name", [*MODELS, "no times"])
def test_a_list_has_every_item_but_the_barred_ones(runs, name, tmp_path):
    model, later = recsys.load(runs[name]), random_rows(1, 9, 15, 400, 90)
    later += [("critic", "i1", "view", 500), ("idle", "i1", "shown", 501)]
    model.recommend_all(tmp_path / "lists.parquet", log=log_of(later, times=name != "no times"))
    lists = pq.read_table(tmp_path / "lists.parquet").to_pandas()
    owners = lists.iloc[:, 0].str.removesuffix("#1")
    every = later if name == "session" else ROWS + later

    assert set(lists["item"][owners == "idle"]) == {f"i{n}" for n in range(12)} - {"i1"}
    for user in {row[0] for row in later} - {"idle"}:
        own = {item for owner, item, event, _ in every if owner == user and event != "shown"}
        known = {f"i{n}" for n in range(12) if name != "session"}  # `recent` offers no others.
        expected = (known - own if name == "collaborative" else known | own) - barred_in(
            every, user
        )
        _, items, actions, _ = zip(*(row for row in later if row[0] == user), strict=True)
        if name == "collaborative":
            actions = [action if action == "shown" else None for action in actions]
        single = model.recommend(items, actions=actions, user=None if name == "session" else user)
        assert set(single["items"]) == set(lists["item"][owners == user]) == expected


@pytest.mark.parametrize("name", ["history", "no times", "collaborative"])
def test_stored_bars_hold_for_a_user(runs, name):
    model = recsys.load(runs[name])
    for user in (f"u{n}" for n in range(6)):
        offered, barred = set(model.recommend(user=user)["items"]), barred_in(ROWS, user)
        assert not offered & barred
        assert name == "collaborative" or len(offered | barred) == 12


def test_a_bar_does_not_hold_before_its_time(runs):
    model = recsys.load(runs["history"])

    assert "i1" in model.recommend(user="all")["items"]
    assert "i4" not in model.recommend(user="u0")["items"]
    assert (
        "i4"
        in model.recommend(user="u0", at=START + 21 + min(r[3] for r in ROWS if r[0] == "u0"))[
            "items"
        ]
    )


@pytest.mark.parametrize("task", ["session", "history"])
def test_a_model_reads_the_kinds_of_interest_and_no_barring_event(
    runs, task, monkeypatch, tmp_path
):
    found, queries = [], Scorer.queries

    def record(self, requests):
        found.append((batch := queries(self, requests)).own_clicks().values[ACTIONS].tolist())
        return batch

    monkeypatch.setattr(Scorer, "queries", record)
    model, items, actions = recsys.load(runs[task]), ["i1", "i2", "i3"], ["BUY", "shown", "view"]
    model.recommend(items, actions=actions, times=[START + n for n in range(3)])
    model.recommend_all(
        tmp_path / "a.csv", log=log_of(zip("xxx", items, actions, range(3), strict=True))
    )
    model.recommend(items[:2])

    assert found == [[1, 0], [1, 0], [0, 0]]


@pytest.mark.parametrize(
    ("task", "given", "message"),
    [
        ("session", {"actions": ["view"]}, "2 items but 1 actions"),
        ("session", {"actions": "ab"}, "as a list"),
        ("session", {"actions": ["view", "veiw"]}, "Unknown action 'veiw'"),
        (
            "session",
            {"actions": ["shown", "dislike"], "fallback": False},
            "no item's action is a sign of interest",
        ),
        ("history", {"items": None, "user": "u0", "actions": []}, "actions= needs items="),
        ("collaborative", {"actions": ["view", "cart"]}, "can't use the action 'cart'"),
    ],
)
def test_actions_that_are_refused(runs, task, given, message):
    with pytest.raises(InputError, match=message):
        recsys.load(runs[task]).recommend(**{"items": ["i1", "i2"]} | given)


@pytest.mark.parametrize("actions", [["buy", "buy"], ["disliked", "buy"]])
def test_a_run_without_actions_takes_one_name_for_interest_and_says_so(runs, actions):
    found = recsys.load(runs["collaborative"]).recommend(["i1", "i2"], actions=actions)

    assert found["source"] == "model" and "'buy' only shows interest" in found["warnings"][-1]


def test_the_command_takes_actions(runs, cli):
    given = "--items", "i1,i2", "--actions", "view,disliked", "--json"

    assert {"i1", "i2"} & {*cli("recommend", runs["session"], *given).json["items"]} == {"i1"}


def test_an_impression_that_barred_nothing_in_training_bars_nothing_in_a_later_log(tmp_path):
    rows = [
        (f"u{user}", f"i{item}", event, 100 * user + 10 * item + step)
        for user in range(10)
        for item in range(3)
        for step, event in enumerate(["shown", "view", "shown"])
    ]
    options = {"log_options": NO_SPLITS | {"task": "history"}, "progress": False}
    model = recsys.load(
        recsys.train("frequent", log_of(rows), out=tmp_path / "run", **options)["run"]
    )

    assert model.recommend_all(tmp_path / "lists.parquet", log=log_of(rows[:9]))["rows"] == 3


@pytest.mark.parametrize("event", ["view", "shown"])
def test_a_row_that_is_dated_in_the_future_does_not_move_the_request_time(tmp_path, event):
    future = int(time.time()) - START + 200 * 86400
    options = {"log_options": NO_SPLITS | {"task": "history"}, "progress": False}
    log = log_of([*ROWS, ("u1", "i1", event, future)])
    model = recsys.load(recsys.train("frequent", log, out=tmp_path, **options)["run"])

    found = model.recommend(user="u1")

    assert found["at"].startswith("2023-11-14")
    assert event == "view" or "i1" not in found["items"]
    assert model.recommend_all(tmp_path / "lists.parquet", log=log)["at"] == found["at"]
