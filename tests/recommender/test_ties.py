"""Items with equal scores come in one order."""

import numpy as np
import pyarrow.parquet as pq
import pytest

import recsys
from tests.support import NO_SPLITS, ROOT, log_of_users, prepared

CASE = ROOT / "tests" / "cases" / "tied-scores.csv"


def test_a_short_list_starts_a_longer_one(tmp_path):
    options = {"task": "collaborative"} | NO_SPLITS
    run = recsys.train("popular", CASE, log_options=options, out=tmp_path / "run")["run"]
    model = recsys.load(run)

    everything = model.recommend(user="u0", k=10**6)
    assert len(set(everything["scores"][:10])) < 10
    for k in range(1, 30):
        assert model.recommend(user="u0", k=k)["items"] == everything["items"][:k]


@pytest.mark.parametrize("name", ["popular", "item-knn"])
@pytest.mark.parametrize("batch", [3, 256])
def test_a_file_has_the_lists_of_single_requests_in_any_batch(name, batch, tmp_path):
    random = np.random.default_rng(0)
    users = {f"u{n}": random.choice(60, 2, replace=False) for n in range(40)}
    data = prepared(tmp_path / "data", log_of_users(**users), task="collaborative", **NO_SPLITS)
    settings = {"eval.batch_size": batch}
    model = recsys.load(
        recsys.train(name, data.path, out=tmp_path / "run", settings=settings)["run"]
    )

    model.recommend_all(tmp_path / "lists.parquet", k=5)
    rows = pq.read_table(tmp_path / "lists.parquet").to_pylist()
    for user in users:
        expected = model.recommend(user=user, k=30)["items"][:5]
        assert [row["item"] for row in rows if row["user"] == user] == expected
