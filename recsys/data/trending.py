"""Score items by how popular they have been lately."""

from collections.abc import Iterable, Iterator

import numpy as np

from recsys.data.arrays import Floats, Ints, inverse, stable_order_of_reals

_LATEST = 2_000_000  # clicks that count
_HALVINGS = 12  # of the half-life, from the whole log's length down
_FORECAST = 0.1  # the share of the latest clicks by which the half-life is chosen
_LIST = 20
_RISE_FORECAST = 0.05
_RISE_HALF_LIVES = 0.2, 0.1, 0.05, 0.025  # as shares of the clicks
_RISE_PRIORS = 1e9, 32, 8, 4, 2, 1, 0.5  # in clicks; the first makes every rise 0


def trending_scores(timed_items: Iterable[tuple[Ints, Ints]], popularity: Ints) -> Floats:
    """Rank items by their clicks, each of which counts half as much after every half-life.

    The half-life is the one whose top 20 best predicts the last clicks. It is a number of clicks,
    so a quiet week or a wrong date changes little. Without times, the scores are the `popularity`.
    """
    clicks, items = _latest_items(timed_items), len(popularity)
    if not (future := int(_FORECAST * len(clicks))):
        return popularity.astype(np.float64)
    coming = np.bincount(clicks[-future:], minlength=items)

    def hits(half_life: float) -> int:
        counts = _decayed(clicks[:-future], half_life, items)
        return int(coming[np.argsort(-counts, kind="stable")[:_LIST]].sum())

    half_life = max((len(clicks) / 2**n for n in range(_HALVINGS)), key=hits)
    order = np.lexsort((popularity, _decayed(clicks, half_life, items)))  # Popularity breaks ties.
    return (inverse(order) + 1) / items


def rises(timed_items: Iterable[tuple[Ints, Ints]]) -> tuple[Ints, Floats]:
    """Return recently clicked items, each with log(recent clicks / clicks at a steady rate).

    Both counts are smoothed by a prior. The prior and the half-life are chosen to best predict the
    last clicks, so all values are near 0 if popularity is stable.
    """
    items, clicks = np.unique(_latest_items(timed_items), return_inverse=True)
    if not (future := int(_RISE_FORECAST * len(clicks))):
        return items, np.zeros(len(items))
    past = clicks[:-future]
    counts = np.bincount(past, minlength=len(items))
    coming = np.bincount(clicks[-future:], minlength=len(items)) * (counts > 0)

    def ratios(clicks: Ints, half_life: float, priors: Iterable[float]) -> Iterator[Floats]:
        recent = _decayed(clicks, half_life * len(clicks), len(items))
        steady = np.bincount(clicks, minlength=len(items)) * recent.sum() / len(clicks)
        return ((recent + prior) / (steady + prior) for prior in priors)

    def likelihood(ratio: Floats) -> float:
        return float(coming @ np.log(ratio / (counts @ ratio)))

    fits = {
        (half_life, prior): likelihood(ratio)
        for half_life in _RISE_HALF_LIVES
        for prior, ratio in zip(_RISE_PRIORS, ratios(past, half_life, _RISE_PRIORS), strict=True)
    }
    half_life, prior = max(fits, key=fits.__getitem__)
    return items, np.log(next(ratios(clicks, half_life, [prior])))


def _decayed(clicks: Ints, half_life: float, items: int) -> np.ndarray:
    """Count each item's clicks with exponential decay. `half_life` is a number of clicks."""
    return np.bincount(clicks, np.exp2(np.arange(1 - len(clicks), 1) / half_life), items)


def _latest_items(timed_items: Iterable[tuple[Ints, Ints]]) -> Ints:
    """The items of the `_LATEST` clicks, in time order. Memory holds twice as many at most."""
    parts = [np.zeros((2, 0), np.int64)]

    def latest() -> Ints:
        """The latest clicks, as they came. Of those of one time, the last to come are kept."""
        clicks = np.hstack(parts)
        if (times := clicks[1]).size <= _LATEST:
            return clicks
        oldest = np.partition(times, -_LATEST)[-_LATEST]
        is_kept = times > oldest
        is_kept[np.flatnonzero(times == oldest)[is_kept.sum() - _LATEST :]] = True
        return clicks[:, is_kept]

    held = 0
    for items, times in timed_items:
        parts.append(np.stack([items, times]))
        if (held := held + len(items)) > 2 * _LATEST:
            parts[:], held = [latest()], _LATEST
    items, times = latest()
    return items[stable_order_of_reals(times.astype(np.float64))]
