"""Hit rate, MRR, NDCG, recall and coverage. Sums are exact, so the examples' order can't matter."""

import math
from collections import Counter
from collections.abc import Callable

from recsys.evaluation.ranks import CUTOFFS, MISS, Ranking, Tally

Metrics = dict[str, float]

GAINS: dict[str, Callable[[int], float]] = {
    "hr": lambda rank: 1,
    "mrr": lambda rank: 1 / rank,
    "ndcg": lambda rank: 1 / math.log2(rank + 1),
}


def tag(group: str, name: str) -> str:
    """Return a metric's name for TensorBoard or MLflow, neither of which takes "@"."""
    return f"{group}/{name.replace('@', '_at_')}"


def accuracy(tally: Tally, prefix: str = "") -> Metrics:
    return {
        f"{prefix}{name}@{k}": math.fsum(n * gain(rank) for _, rank, n in _hits(tally, k))
        / tally.total()
        for name, gain in GAINS.items()
        for k in CUTOFFS
        if tally
    }


def coverage(ranking: Ranking) -> Metrics:
    """The share of the catalogue that some example ranks within each cutoff."""
    return {f"coverage@{k}": float((ranking.best_rank <= k).mean()) for k in CUTOFFS}


def session_metrics(ranking: Ranking) -> Metrics:
    """Compute the metrics of all targets, then of repeated items and of new ones separately."""
    repeats = Counter({key: n for key, n in ranking.tally.items() if key[0]})
    return {
        **accuracy(ranking.tally),
        **coverage(ranking),
        "repeat_share": repeats.total() / ranking.tally.total(),
        **accuracy(repeats, "repeat/"),
        **accuracy(ranking.tally - repeats, "new/"),
    }


def user_metrics(ranking: Ranking) -> Metrics:
    """Compute recall and NDCG as means over users, each of whom may have several targets."""
    tally, gain = ranking.tally, GAINS["ndcg"]
    users = round(math.fsum(n / targets for (targets, _), n in tally.items()))
    shares: dict[str, Callable[[int, int, int], float]] = {
        "recall": lambda targets, rank, k: 1 / targets,
        "ndcg": lambda targets, rank, k: gain(rank) / sum(map(gain, range(1, min(targets, k) + 1))),
    }
    return {
        f"{name}@{k}": math.fsum(
            n * share(targets, rank, k) for targets, rank, n in _hits(tally, k)
        )
        / users
        for name, share in shares.items()
        for k in CUTOFFS
    } | coverage(ranking)


def _hits(tally: Tally, k: int) -> list[tuple[int, int, int]]:
    """List (group, rank, number of examples) for the ranks up to `k`."""
    return [(group, rank, n) for (group, rank), n in tally.items() if rank != MISS and rank <= k]
