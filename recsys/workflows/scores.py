"""Score a trained model on the test split, beside the free baselines, and store the figures."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

from recsys.core.loop_observer import LoopObserver
from recsys.data.dataset import Dataset
from recsys.models.base import Model
from recsys.runs.layout import RANKS
from recsys.runs.run import Run
from recsys.runs.writer import Writer
from recsys.settings.resolve import resolve
from recsys.storage.parquet import parquet_parts
from recsys.tasks.bound import BoundTask

_FEW = 200  # sessions or users of a test split


def score_test(
    run: Run, task: BoundTask, model: Model, observer: LoopObserver, learned: Dataset | None = None
) -> dict[str, Any]:
    """Return a result's `test`, `test_counts` and `baselines`.

    If the model has `learned` more than the task's training split, so do the baselines.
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
    baselines = {}
    for name in task.kind.baselines:
        if name != run.settings.name:
            usual = resolve(run.settings.task, name, None, {}, has_validation=True)
            baseline = fitting.new_model(usual)
            baselines[name] = task.metrics(task.rank(baseline, "test", stored=stored))
    return {"test": task.metrics(ranking), "test_counts": ranking.counts(), "baselines": baselines}


def keep_scores(
    run: Run,
    task: BoundTask,
    figures: dict[str, Any],
    observer: LoopObserver,
    writer: Writer | None,
    warnings: Sequence[str],
) -> dict[str, Any]:
    """Make a result of a model's `figures`, and store it until the run has caught up."""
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
    figures = {name: metrics[metric] for name, metrics in scores["baselines"].items()}
    best = max(figures, key=figures.__getitem__, default=None)
    if best is None or figures[best] <= scores["test"][metric]:
        return None
    return (
        f"the free baseline {best} beats {scores['model']} on the test split: its {metric} is "
        f"{figures[best]:.2%}, against {scores['test'][metric]:.2%}."
    )
