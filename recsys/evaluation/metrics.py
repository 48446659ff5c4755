"""Metrics of a ranking, as fractions."""

import numpy as np

from recsys.data.arrays import Ints
from recsys.evaluation.ranks import CUTOFFS, MISS, Ranking

Metrics = dict[str, float]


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
