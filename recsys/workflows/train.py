"""Train a run, score it against the baselines, and fine-tune it on the held-out splits."""

from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import torch
from pydantic import BaseModel

from recsys.core.errors import InputError
from recsys.core.loop_observer import LoopObserver
from recsys.core.memory import as_memory_error, release_freed_memory
from recsys.data.dataset import Dataset
from recsys.evaluation.metrics import Metrics
from recsys.parallel.group import Group
from recsys.runs.resume import pending_scores
from recsys.runs.run import Run
from recsys.runs.writer import Writer, claim
from recsys.tasks.bound import BoundTask, check_backend
from recsys.training.fitting import FitResult, fit, save_model
from recsys.workflows.catch_up import catch_up
from recsys.workflows.memory import check_memory
from recsys.workflows.scores import keep_scores, score_test


class Validated(BaseModel):
    """The outcome of a run that has trained, and has not read the test split."""

    steps: int
    best_step: int
    seconds: float
    valid: Metrics  # on a sample of `eval.max_examples`


def claim_run(run: Run, dataset: Dataset) -> str:
    """Become the run folder's only writer. Raises if it is already past the last step."""
    if steps := run.checkpoints.steps():  # The parent's histories may give more examples.
        dataset = run.extend(dataset)
    last_step = BoundTask(dataset, run.settings, Group(torch.device("cpu"))).last_step
    if steps and steps[-1] > last_step:
        raise InputError(
            f"{run.path} has already taken {steps[-1]:,} steps, and train.epochs and "
            f"train.max_steps now end it at {last_step:,}. Choose another --out."
        )
    return claim(run.path)


@as_memory_error()
def train_run(
    group: Group,
    observer: LoopObserver,
    run: Run,
    dataset: Dataset,
    token: str,
    tests: bool = True,
    serves: bool = False,
    warnings: Sequence[str] = (),
) -> dict[str, Any]:
    """Start or resume a run, and train it to its end. `token` is from `claim_run`.

    Without `tests`, leave the run unfinished and return the fields of `Validated`. With `serves`,
    the scored model then catches up on the held-out splits. `warnings` are stored in the result.
    """
    task = BoundTask(dataset := run.extend(dataset), run.settings, group, run.counts)
    if not any(group.broadcast(run.checkpoints.steps())):
        # On resuming, dead workers may still hold memory, so check only a new run.
        check_backend(task)
        check_memory(task, catches_up=serves and run.settings.train.catch_up)
    with (
        Writer.of(run.path, token) if group.is_leader else nullcontext() as writer,
        torch.random.fork_rng([group.device] if group.device.type == "cuda" else []),
    ):
        scores = group.broadcast(pending_scores(run) if writer else None)
        if scores is None or not tests:
            if writer:
                run.begin(dataset)
            observer.on_note("Setting up the model from the training split.")
            fitted = fit(task, observer, run, writer)
            if not tests:
                return _validated(task, fitted).model_dump()
            figures = _save_and_score(run, task, fitted, observer, writer)
            scores = keep_scores(run, task, figures, observer, writer, warnings)
            del fitted
            release_freed_memory()
        if serves and run.settings.train.catch_up:
            scores["caught_up"] = catch_up(group, observer, run, dataset, scores)
        if writer is None:
            return scores
        writer.check()
        return run.finish(scores)


def _save_and_score(
    run: Run, task: BoundTask, fitted: FitResult, observer: LoopObserver, writer: Writer | None
) -> dict[str, Any]:
    """Save the model, and score the held-out splits whole. The loop may have taken a sample."""
    weights_hash = save_model(task, fitted.model, run, writer)
    dataset, limit, valid = task.dataset, run.settings.eval.max_examples, fitted.valid
    sampled = limit is not None and limit < dataset.manifest.splits["valid"].examples
    if dataset.has("valid") and (valid is None or sampled):
        observer.on_note("Scoring the whole validation split.")
        valid = task.metrics(task.rank(fitted.model, "valid"))
    figures = {"steps": fitted.steps, "best_step": fitted.best_step, "seconds": fitted.seconds}
    tested = score_test(run, task, fitted.model, observer)
    return {**figures, "valid": valid, **tested, "weights_hash": weights_hash}


def _validated(task: BoundTask, fitted: FitResult) -> Validated:
    """Return a run's validation outcome, scoring the usual sample if the loop didn't."""
    sample = task.settings.eval.max_examples
    valid = fitted.valid or task.metrics(task.rank(fitted.model, "valid", max_examples=sample))
    return Validated(
        steps=fitted.steps, best_step=fitted.best_step, seconds=fitted.seconds, valid=valid
    )
