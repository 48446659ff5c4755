"""Compute a comparison's means, intervals and tests. `docs/evaluation.md` describes them."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from recsys.comparison.groups import Seeds, group
from recsys.comparison.ranked_examples import RankedExamples
from recsys.core.devices import check_device
from recsys.core.errors import InputError, unknown
from recsys.data.arrays import Floats
from recsys.evaluation import significance
from recsys.runs.layout import RESULT
from recsys.runs.run import Run

_log = logging.getLogger(__name__)


def compare_runs(
    runs: Sequence[Run],
    data: Any = None,
    log_options: Mapping[str, Any] | None = None,
    metric: str = "ndcg@20",
    device: str = "auto",
) -> dict[str, Any]:
    if not (runs := list({str(run.path): run for run in runs}.values())):
        raise InputError("There are no runs to compare.")
    check_device(device)
    if metric not in (names := runs[0].task.metric_names()):
        raise unknown("metric", metric, names)
    _log.info("Runs to compare: %d.", len(runs))
    examples = RankedExamples.of(runs, data, log_options, device)
    groups = group(runs)
    groups.sort(key=lambda seeds: -_gains(examples, seeds, metric).mean(axis=0).sum())
    rows = [_facts(seeds) for seeds in groups]
    counts = examples.by_unit(examples.weight)
    for name in names:
        by_seed = [_gains(examples, seeds, name) for seeds in groups]
        gains = [each.mean(axis=0) for each in by_seed]
        sums = np.stack([examples.by_unit(each) for each in gains])
        means, resampled = (
            sums.sum(axis=1) / counts.sum(),
            significance.resampled_means(sums, counts),
        )
        of_seeds = [each.sum(axis=1) / counts.sum() for each in by_seed]
        for row, mean, draws, own in zip(rows, means.tolist(), resampled, of_seeds, strict=True):
            low, high = significance.interval(draws)
            spread = float(own.std(ddof=1)) if len(own) > 1 else None
            row["metrics"][name] = {"mean": mean, "low": low, "high": high, "seed_std": spread}
        if name == metric:
            tests = _against_best(groups, sums, means, resampled, of_seeds)
            for row, test, seeds in zip(rows, tests, groups, strict=True):
                row["against_best"], row["by"] = test, _by_slice(examples, seeds, metric)
    shares = {
        by: {
            name: float(examples.weight[part].sum() / counts.sum()) for name, part in parts.items()
        }
        for by, parts in examples.slices.items()
    }
    return {
        "task": runs[0].settings.task,
        "metric": metric,
        "examples": runs[0].task.count_examples(examples.lists),
        "knows_request_time": examples.knows_request_time,
        f"{runs[0].task.owner}s": len(counts),
        "shares": shares,
        "best": rows[0]["name"],
        "groups": rows,
        "warnings": examples.warnings,
    }


def _gains(examples: RankedExamples, seeds: Seeds, metric: str) -> Floats:
    """Each example's contribution to a metric, `[seeds, examples]`."""
    return np.stack([examples.gains(run, metric) for run in seeds.runs])


def _facts(seeds: Seeds) -> dict[str, Any]:
    times = [run.result()["seconds"] for run in seeds.runs if (run.path / RESULT).exists()]
    return {
        "name": seeds.name,
        "model": seeds.runs[0].settings.name,
        "runs": [str(run.path) for run in seeds.runs],
        "seeds": [run.settings.train.seed for run in seeds.runs],
        "seconds": float(np.mean(times)) if times else None,
        "metrics": {},
    }


def _against_best(
    groups: list[Seeds], sums: Floats, means: Floats, resampled: Floats, of_seeds: list[Floats]
) -> list[dict[str, Any] | None]:
    raw, corrected = significance.p_values_against(sums, 0)
    by_seed = [
        dict(zip((run.settings.train.seed for run in seeds.runs), own, strict=True))
        for seeds, own in zip(groups, of_seeds, strict=True)
    ]
    tests: list[dict[str, Any] | None] = [None]
    for n in range(1, len(groups)):
        low, high = significance.interval(resampled[n] - resampled[0])
        pairs = np.array([(by_seed[0][s], own) for s, own in by_seed[n].items() if s in by_seed[0]])
        tests.append(
            {
                "difference": float(means[n] - means[0]),
                "low": low,
                "high": high,
                "p": float(raw[n]),
                "p_corrected": float(corrected[n]),
                "significant": bool(corrected[n] < significance.LEVEL),
                "p_seeds": significance.paired_p(*pairs.T) if len(pairs) > 1 else None,
            }
        )
    return tests


def _by_slice(examples: RankedExamples, seeds: Seeds, metric: str) -> dict[str, dict[str, float]]:
    return {
        by: {
            name: float(np.mean([examples.mean_of(run, metric, by, name) for run in seeds.runs]))
            for name in parts
        }
        for by, parts in examples.slices.items()
    }
