import numpy as np
import pytest
from scipy import stats

from recsys.evaluation.significance import (
    LEVEL,
    interval,
    p_values_against,
    paired_p,
    resampled_means,
)


def synthetic_sums(random, models, lift=0.0, sessions=300):
    """Reciprocal ranks, summed by session. A model suits some sessions, so examples go together."""
    lengths = random.geometric(0.15, sessions)
    session = np.repeat(np.arange(sessions), lengths)
    ease = random.normal(size=sessions) + random.normal(size=(models, sessions))
    ease[0] += lift
    ranks = np.ceil(np.exp(2 - ease[:, session] + random.normal(size=(models, len(session)))))
    gains = np.where(ranks <= 20, 1 / ranks, 0)
    return np.stack([np.bincount(session, each) for each in gains]), lengths, gains


def test_with_no_true_difference_the_paired_test_rejects_one_time_in_twenty():
    random = np.random.default_rng(0)
    draws = [synthetic_sums(random, 2) for _ in range(2000)]

    by_session = np.mean([paired_p(*sums) < LEVEL for sums, _, _ in draws])
    by_example = np.mean([paired_p(*gains) < LEVEL for _, _, gains in draws])
    print(f"Rejected: {by_session:.1%} by session, {by_example:.1%} by example.")
    assert 0.04 < by_session < 0.06 and by_example > 0.25


def test_among_equals_the_best_is_rarely_called_better_than_any():
    random, alarms = np.random.default_rng(0), []
    for _ in range(300):
        sums = synthetic_sums(random, 6)[0]
        alarms.append(p_values_against(sums, sums.sum(axis=1).argmax())[1].min() < LEVEL)

    assert np.mean(alarms) < 0.07


def test_a_true_difference_is_found_and_holm_multiplies_by_the_pairs_left():
    sums = synthetic_sums(np.random.default_rng(0), 3, lift=0.6)[0]
    raw, corrected = p_values_against(sums, 0)

    assert raw[1] == pytest.approx(stats.ttest_rel(sums[0], sums[1]).pvalue)
    first, second = np.sort(raw[1:])
    assert sorted(corrected[1:]) == pytest.approx([3 * first, max(3 * first, 2 * second)])
    assert corrected[1:].max() < LEVEL and paired_p(sums[0], sums[0]) == 1


@pytest.mark.parametrize("sessions", [300, 30_000])
def test_an_interval_is_as_wide_as_the_mean_varies(sessions):
    sums, lengths, _ = synthetic_sums(np.random.default_rng(0), 1, sessions=sessions)
    mean = sums.sum() / lengths.sum()
    error = np.sqrt(np.square(sums - mean * lengths).sum()) / lengths.sum()

    low, high = interval(resampled_means(sums, lengths)[0])

    assert (mean - low, high - mean) == pytest.approx((1.96 * error,) * 2, rel=0.15)
