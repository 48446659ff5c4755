"""Confidence intervals and significance tests for comparing runs.

The sampling units are whole sessions or users, since the examples of one aren't independent.
"""

import numpy as np
from scipy import stats

from recsys.data.arrays import Floats

LEVEL = 0.05
FEWEST_UNITS = 20
"""With fewer sessions or users, an interval says too little to compare models by."""

_RESAMPLES = 2000
_MAX_UNITS = 10_000  # More units are merged at random into this many, which stay independent.


def resampled_means(sums: Floats, counts: Floats) -> Floats:
    """Bootstrap each run's mean, `[runs, resamples]`. All runs share the resamples, to be paired.

    `sums`, `[runs, units]`, adds up the metric over the `counts` examples of each unit.
    """
    random, table = np.random.default_rng(0), np.vstack([counts, sums])
    if len(counts) > _MAX_UNITS:
        pool = random.permutation(len(counts)) % _MAX_UNITS
        table = np.stack([np.bincount(pool, row) for row in table])
    units = table.shape[1]
    draws = (
        np.bincount(random.integers(units, size=units), minlength=units) for _ in range(_RESAMPLES)
    )
    totals = np.stack([table @ times for times in draws], axis=1)
    return totals[1:] / totals[0]


def interval(resampled: Floats) -> tuple[float, float]:
    low, high = np.quantile(resampled, [LEVEL / 2, 1 - LEVEL / 2]).tolist()
    return low, high


def paired_p(one: Floats, other: Floats) -> float:
    """Return the two-sided paired t-test's p-value: 1 if nothing differs, or with only one pair."""
    differences = one - other
    if len(differences) < 2 or not np.abs(differences).max() > 1e-12:
        return 1.0
    error = max(differences.std(ddof=1) / np.sqrt(len(differences)), 1e-300)
    return float(2 * stats.t.sf(abs(differences.mean()) / error, len(differences) - 1))


def p_values_against(sums: Floats, best: int) -> tuple[Floats, Floats]:
    """Test each row against the row `best`. Returns the raw and the Holm-corrected p-values.

    The correction counts all pairs of rows, since the best was picked on these same data.
    """
    ones, others = np.triu_indices(len(sums), 1)
    raw = np.array([paired_p(sums[i], sums[j]) for i, j in zip(ones, others, strict=True)])
    order, corrected = np.argsort(raw), np.empty_like(raw)
    corrected[order] = np.maximum.accumulate(raw[order] * np.arange(len(raw), 0, -1)).clip(max=1)
    both = np.ones((2, len(sums), len(sums)))
    both[:, ones, others] = both[:, others, ones] = raw, corrected
    return both[0, best], both[1, best]
