"""Which task `train auto` takes a log for."""

import numpy as np
import pyarrow as pa
import pytest

from recsys.auto.task import choose_task
from recsys.data.synthetic import orders, shop
from recsys.ingest.logs.returning import count_returning
from recsys.workflows.dataset_source import DatasetSource
from tests.support import log_of_users

HOUR, START = 3600, 1_700_000_007


def visitors(returning, once, anonymous=0):
    """Each visitor has two rows: a day apart, a minute apart, or that without a user."""
    kinds = [("r", 24 * HOUR)] * returning + [("o", 60)] * once + [(None, 60)] * anonymous
    rows = [
        (kind and f"{kind}{n}", f"s{n}-{later > 60}", f"i{n % 7}", START + n * HOUR + later)
        for n, (kind, pause) in enumerate(kinds)
        for later in (0, pause)
    ]
    return pa.table(list(map(list, zip(*rows, strict=True))), ["user", "session", "item", "time"])


@pytest.mark.parametrize(
    ("log", "task", "reason"),
    [
        (visitors(6, 4), "history", "60% of the log's rows are of users who came back"),
        (visitors(4, 6), "session", "Only 40%"),
        (visitors(4, 0, anonymous=6), "session", "Only 40%"),
        (visitors(1, 0), "session", "Fewer than two"),
        (visitors(6, 4).drop_columns("user"), "session", "No column"),
        (visitors(6, 4).drop_columns("time"), "session", "no times"),
        (log_of_users(ann="abc", bob="bcd"), "history", "who have several"),
    ],
)
def test_a_log_is_histories_if_most_of_it_is_of_users_who_come_back(log, task, reason):
    choice = choose_task(log, None, None)

    assert choice.task == task
    assert reason in choice.reason


def test_only_the_rows_that_the_options_select_count():
    log = visitors(30, 20)  # Those who come once are the latest.
    log = log.append_column("event", pa.array(["view"] * 50 + ["buy"] * 50))

    assert choose_task(log, None, None).task == "history"
    assert choose_task(log, {"since": START + 25 * HOUR}, None).task == "session"
    assert choose_task(log, {"events": "buy"}, None).reason.startswith("Only 20%")


def test_a_file_of_sessions_without_columns_is_sessions(tmp_path):
    (file := tmp_path / "train.txt").write_text("1,2,3\n2,3,4\n4,1\n")

    assert choose_task(file, {"format": "gng-ode"}, None).task == "session"


@pytest.mark.parametrize("seed", range(3))
def test_the_share_of_returning_users_is_that_of_a_plain_count(seed):
    random = np.random.default_rng(seed)
    user, time = random.integers(60, size=150), START + random.integers(2 * HOUR, size=150)
    has_item = random.random(150) < 0.8  # The others are events such as a search.
    log = pa.table({"user": user + 1, "item": pa.array(user % 9, mask=~has_item), "time": time})
    times = [np.sort(time[has_item & (user == each)]) for each in range(60)]
    usable = [each for each in times if len(each) > 1]
    returning = [each for each in usable if np.diff(each).max() > HOUR / 2]

    recipe = DatasetSource.of(log, None, {"task": "history"})
    found = count_returning(recipe.log, recipe.options)

    assert found.users == len(returning)
    assert found.share == pytest.approx(sum(map(len, returning)) / sum(map(len, usable)))


def test_options_and_a_dataset_decide_before_the_log_does(users_dataset):
    def task(data, **options):
        return choose_task(data, options, None).task

    assert task(orders(20)) == "history"
    assert task(orders(20), task="collaborative") == "collaborative"
    assert task(orders(20), gap="1h") == "session"
    assert task(shop(20).drop_columns("user_id"), k_core=2) == "history"
    assert task(users_dataset.path) == "collaborative"
    assert task(None) == "session"
