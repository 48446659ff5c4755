"""The winner's margin over the best baseline on the test split, with a confidence interval."""

from dataclasses import replace
from typing import Any

import numpy as np

from recsys.comparison.ranked_examples import RankedExamples, stored_ranks
from recsys.evaluation import significance
from recsys.runs.layout import BASELINE_RANKS, RANKS
from recsys.runs.run import Run
from recsys.storage.parquet import read_table
from recsys.workflows.scores import best_baseline


def lead_of(run: Run) -> dict[str, Any] | None:
    """The difference in the run's metric, with its paired 95% interval. None without ranks."""
    if not all((run.path / name).exists() for name in (RANKS, BASELINE_RANKS)):
        return None
    metric, rival = run.settings.eval.metric, replace(run, path=run.path / BASELINE_RANKS)
    ranked = RankedExamples.of_tables([run, rival], [stored_ranks(run), read_table(rival.path)])
    differences = ranked.by_unit(ranked.gains(run, metric) - ranked.gains(rival, metric))
    counts = ranked.by_unit(ranked.weight)
    [resampled] = significance.resampled_means(differences[np.newaxis], counts)
    low, high = significance.interval(resampled)
    return {
        "baseline": best_baseline(run.result()["baselines"], metric),
        "difference": float(differences.sum() / counts.sum()),
        "low": low,
        "high": high,
        "significant": len(counts) >= significance.FEWEST_UNITS and not low <= 0 <= high,
    }
