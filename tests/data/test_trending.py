import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import recsys
from recsys.data import trending
from recsys.data.warm_start import latest_clicks
from tests.support import log_of, prepared, train


def with_a_new_season():
    """For 9,000 clicks only `old-` items sell, and for the last 3,000 only `new-` ones."""
    random, click = np.random.default_rng(0), np.arange(12_000)
    items = [f"{'old' if n < 9_000 else 'new'}-{random.integers(30)}" for n in click]
    session, times = click // 3, 1_700_000_000 + 60 * click
    return pa.table({"user": session % 1000, "session": session, "item": items, "time": times})


@pytest.mark.parametrize("task", ["session", "collaborative"])
def test_it_follows_a_change_of_season_and_a_model_that_it_beats_is_told(task, tmp_path):
    options = {"task": task, "valid_fraction": 0, "test_fraction": 0.1}
    dataset = prepared(tmp_path / "data", with_a_new_season(), **options)
    result = recsys.train("popular", dataset.path, out=tmp_path / "run", progress=False)
    run = recsys.train("trending", dataset.path, out=tmp_path / "trending", progress=False)["run"]

    assert result["baselines"]["trending"]["ndcg@20"] > 0.2 > result["test"]["ndcg@20"]
    assert [each[:34] for each in result["warnings"]] == ["the simple baseline trending beats"]
    assert {item[:3] for item in recsys.load(run).recommend(["old-1"])["items"]} == {"new"}


def test_without_times_it_is_popular(tmp_path):
    log = log_of(*(["a", "b", "c"][: 2 + n % 2] for n in range(40)))
    baselines = train(prepared(tmp_path / "data", log), tmp_path / "run")["baselines"]

    assert baselines["trending"] == baselines["popular"]


@given(st.lists(st.lists(st.integers(0, 10**6), max_size=9), max_size=9))
def test_it_keeps_the_latest_clicks_in_order(parts):
    times = [np.array(part, np.int64) for part in parts]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(trending, "_LATEST", 5)
        found = trending._latest_items((each + 1, each) for each in times)

    assert found.tolist() == sorted(time + 1 for part in parts for time in part)[-5:]


@given(st.lists(st.lists(st.tuples(st.integers(0, 3), st.sampled_from("abcd")), max_size=9)))
def test_a_run_remembers_the_latest_clicks_by_time_and_then_by_id(parts):
    rows = [[{"time": time, "item": item} for time, item in part] for part in parts]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(latest_clicks, "REMEMBERED", 3)
        found = latest_clicks.latest(pa.Table.from_pylist(r, latest_clicks.CLICKS) for r in rows)

    expected = sorted(click for part in parts for click in part)[-3:]
    assert [(row["time"], row["item"]) for row in found.to_pylist()] == expected
