from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
import torch

import recsys
from recsys.data.synthetic import shop
from recsys.evaluation.metrics import user_metrics
from recsys.evaluation.ranker import Ranker
from recsys.evaluation.users import rank_users
from recsys.runs.model_loading import load_model
from recsys.runs.run import Run
from tests.support import BENCHMARKS, log_of_users, needs_benchmarks, prepared, train, users_in


@pytest.fixture(scope="module")
def by_time(tmp_path_factory):
    """With several targets for a user, and with unknown users and items."""
    return prepared(tmp_path_factory.mktemp("time"), shop(200), task="collaborative", split="time")


def rank(dataset, table, split="test", batch_size=7, **options):
    options = {"max_examples": None, "rank": 0, "workers": 1} | options
    ranker = Ranker(lambda given: torch.from_numpy(table[given.users]), table.shape[1], batch_size)
    return rank_users(ranker, dataset.vocabularies, dataset, split, **options)


@pytest.mark.parametrize(("split", "hidden"), [("valid", ["train"]), ("test", ["train", "valid"])])
def test_metrics_equal_a_loop_over_users(by_time, split, hidden):
    users, items = (v.ids.to_pylist() for v in (by_time.vocabularies.users, by_time.vocabulary))
    table = np.random.default_rng(1).random((len(users), len(items)))
    seen, recalls, ndcgs = users_in(by_time, *hidden), [], []
    gains = 1 / np.log2(np.arange(20) + 2)
    for user, targets in users_in(by_time, split).items():
        order = np.argsort(-table[users.index(user)]) if user in users else []
        best = [items[n] for n in order if items[n] not in seen[user]][:20]
        hits = [place for place, item in enumerate(best) if item in targets]
        recalls.append(len(hits) / len(targets))
        ndcgs.append(gains[hits].sum() / gains[: len(targets)].sum())

    ranking = rank(by_time, table, split)
    assert user_metrics(ranking)["recall@20"] == pytest.approx(np.mean(recalls))
    assert user_metrics(ranking)["ndcg@20"] == pytest.approx(np.mean(ndcgs))
    assert ranking.counts()["examples"] == by_time.manifest.splits[split].examples
    assert ranking.counts()["unknown_users"] and max(recalls) > 0


def test_one_score_for_all_items_hits_nothing(by_time):
    table = np.ones((by_time.manifest.users, by_time.manifest.items))

    assert user_metrics(rank(by_time, table))["recall@20"] == 0


def test_batches_and_workers_change_no_digit(by_time):
    table = np.random.default_rng(0).random((by_time.manifest.users, by_time.manifest.items))
    parts = [rank(by_time, table, rank=n, workers=64, batch_size=1) for n in range(64)]

    assert user_metrics(parts[0].join(parts)) == user_metrics(rank(by_time, table))


def test_no_held_out_interaction_is_in_the_graph(users_dataset, users_trained):
    model, vocabularies = load_model(Run.open(Path(users_trained["run"])))
    graph = model.graph.matrix(torch.device("cpu")) @ torch.eye(model.graph.nodes)
    user, item = graph[: model.users, model.users :].nonzero().T.numpy()
    edges = set(zip(vocabularies.users.decode(user), vocabularies.items.decode(item), strict=True))

    train_, valid, test = (
        {(user, item) for user, items in users_in(users_dataset, split).items() for item in items}
        for split in ("train", "valid", "test")
    )
    assert edges == train_ and valid and test and not edges & (valid | test)


def test_another_dataset_is_matched_by_ids(tmp_path):
    users = {"u": "abcd", "v": "bcde", "w": "eabc"}
    train(prepared(tmp_path / "a", log_of_users(**users), task="collaborative"), tmp_path / "run")
    prepared(tmp_path / "b", log_of_users(a="0123", new="abcd", **users), task="collaborative")

    result = recsys.evaluate(tmp_path / "run", tmp_path / "b")
    assert (result["examples"], result["unknown_targets"], result["unknown_users"]) == (2, 1, 1)
    assert result["already_learned"] == 3  # The run has caught up on the test items of its users.
    assert result["metrics"]["recall@20"] == 1 / 2
    assert pq.read_table(tmp_path / "run" / "ranks-test.parquet")["item"].to_pylist() == list("dec")


@needs_benchmarks
def test_ease_scores_its_known_figures_on_office(tmp_path):
    recsys.prepare(BENCHMARKS / "amazon" / "Office_Products.txt", tmp_path, format="sequences")
    test = recsys.train("ease", tmp_path, settings={"model.penalty": 50}, progress=False)["test"]

    assert (test["recall@20"], test["ndcg@20"]) == pytest.approx((0.0585, 0.0267), abs=2e-4)
