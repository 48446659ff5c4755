"""Metrics of a ranking, as fractions."""

import math

import numpy as np

from recsys.data.arrays import Ints
from recsys.evaluation.ranks import CUTOFFS, MISS, Ranking

Metrics = dict[str, float]

SELECTING = {
    task: [f"{name}@{k}" for name in names for k in CUTOFFS]
    for task, names in {
        "session": ("hr", "mrr", "ndcg"),
        "collaborative": ("recall", "ndcg"),
    }.items()
}
"""The metrics of each task that can select a model."""


def accuracy(ranks: Ints, prefix: str = "") -> Metrics:
    """Means come from integer counts, so the order of the examples can't change a digit."""
    if not len(ranks):
        return {}
    places = np.arange(1, max(CUTOFFS) + 1)
    counts = np.bincount(ranks[ranks <= places[-1]], minlength=len(places) + 1)[1:]
    gains = {"hr": np.ones(len(places)), "mrr": 1 / places, "ndcg": 1 / np.log2(places + 1)}
    return {
        f"{prefix}{name}@{k}": float((counts[:k] * gain[:k]).sum() / len(ranks))
        for name, gain in gains.items()
        for k in CUTOFFS
    }


def coverage(ranking: Ranking) -> Metrics:
    """The share of the catalogue that some example ranks within each cutoff."""
    return {f"coverage@{k}": float((ranking.best_rank <= k).mean()) for k in CUTOFFS}


def session_metrics(ranking: Ranking) -> Metrics:
    """Over all targets, and apart for those that repeat an item of their session and new ones."""
    ranks = ranking.examples["rank"].fill_null(MISS).to_numpy()
    repeat = ranking.examples["repeat"].to_numpy()
    return {
        **accuracy(ranks),
        **coverage(ranking),
        "repeat_share": float(repeat.mean()),
        **accuracy(ranks[repeat], "repeat/"),
        **accuracy(ranks[~repeat], "new/"),
    }


def user_metrics(ranking: Ranking) -> Metrics:
    """Means over users, each of whom may have several targets. The sums are exact."""
    ranks = ranking.examples["rank"].fill_null(MISS).to_numpy()
    user = ranking.examples["user"].combine_chunks().dictionary_encode().indices.to_numpy()
    targets, metrics = np.bincount(user), {}
    gains = 1 / np.log2(np.arange(max(CUTOFFS)) + 2)
    for name in ("recall", "ndcg"):
        for k in CUTOFFS:
            hit = (ranks != MISS) & (ranks <= k)
            of_user = targets[user[hit]]
            ideal = gains.cumsum()[np.minimum(of_user, k) - 1]
            shares = 1 / of_user if name == "recall" else gains[ranks[hit] - 1] / ideal
            metrics[f"{name}@{k}"] = math.fsum(shares) / len(targets)
    return metrics | coverage(ranking)
