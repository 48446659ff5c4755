"""Score a trained model and the training-free baselines on the test split."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import pyarrow as pa

from recsys.core.loop_observer import LoopObserver
from recsys.data.dataset import Dataset
from recsys.evaluation.metrics import Metrics
from recsys.models.base import Model
from recsys.runs.layout import BASELINE_RANKS, RANKS
from recsys.runs.run import Run
from recsys.runs.writer import Writer
from recsys.settings.resolve import resolve
from recsys.storage.parquet import parquet_parts, write_table
from recsys.tasks.bound import BoundTask

_FEW = 200  # Warn if the test split has fewer sessions or users than this.


def score_test(
    run: Run,
    task: BoundTask,
    model: Model,
    observer: LoopObserver,
    learned: Dataset | None = None,
    *,
    keeps_baseline_ranks: bool = False,
) -> dict[str, Any]:
    """Return a result's `test`, `test_counts` and `baselines`.

    If the model also trained on the dataset `learned`, the baselines are fitted on that too.
    """
    if not task.dataset.has("test"):
        return {"test": None, "test_counts": None, "baselines": {}}
    observer.on_note("Scoring the test split.")
    stored, fitting = None, task
    if learned is not None:
        stored, fitting = run.stored, BoundTask(learned, run.settings, task.group)
    ranks = parquet_parts(run.path / RANKS)
    with ranks if task.group.is_leader else nullcontext(lambda _: None) as write:
        ranking = task.rank(model, "test", stored=stored, write=write)
    baselines, tables = {}, {name: list[pa.Table]() for name in task.kind.baselines}
    for name in task.kind.baselines:
        if name != run.settings.name:
            usual = resolve(run.settings.task, name, None, {}, has_validation=True)
            baseline = fitting.new_model(usual)
            keep = tables[name].append if keeps_baseline_ranks else None
            baselines[name] = task.metrics(task.rank(baseline, "test", stored=stored, write=keep))
    best = best_baseline(baselines, run.settings.eval.metric)
    if best and tables[best] and task.group.is_leader:
        write_table(run.path / BASELINE_RANKS, pa.concat_tables(tables[best]))
    return {"test": task.metrics(ranking), "test_counts": ranking.counts(), "baselines": baselines}


def best_baseline(baselines: Mapping[str, Metrics], metric: str) -> str | None:
    return max(baselines, key=lambda name: baselines[name][metric], default=None)


def keep_scores(
    run: Run,
    task: BoundTask,
    figures: dict[str, Any],
    observer: LoopObserver,
    writer: Writer | None,
    warnings: Sequence[str],
) -> dict[str, Any]:
    """Build the result from a model's `figures`, and store it for use after catching up."""
    scores = {"model": run.settings.name, **figures, "warnings": (kept := list(warnings))}
    scores["knows_request_time"] = run.data.knows_request_time
    scores["parent"] = run.parent and run.parent.model_dump(include={"path", "items", "users"})
    remarks = _too_few(run, task), _lost_to_a_baseline(scores, run.settings.eval.metric)
    for text in filter(None, remarks):
        observer.on_warning(text)
        kept.append(text)
    if writer:
        writer.wait()
        writer.check()
        run.keep_scores(scores)
    return scores


def _too_few(run: Run, task: BoundTask) -> str | None:
    """A warning if a warm start's test split is tiny, as after a quiet day."""
    count = task.dataset.manifest.splits["test"].sequences
    if not run.parent or not 0 < count < _FEW:
        return None
    return (
        f"the test split has too few {run.task.owner}s for precise figures: {count}. For better "
        "ones, evaluate the model on the next log."
    )


def _lost_to_a_baseline(scores: dict[str, Any], metric: str) -> str | None:
    best = best_baseline(scores["baselines"], metric)
    if best is None or (theirs := scores["baselines"][best][metric]) <= scores["test"][metric]:
        return None
    return (
        f"the simple baseline {best} beats {scores['model']} on the test split: its {metric} is "
        f"{theirs:.2%}, against {scores['test'][metric]:.2%}."
    )
