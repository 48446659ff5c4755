"""What each worker does with a run folder: train it to its end, or score its model."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch

from recsys import files
from recsys.data.dataset import Dataset, SplitName
from recsys.data.times import format_time
from recsys.errors import InputError
from recsys.evaluation.metrics import Metrics
from recsys.models.base import Model
from recsys.training.checkpoints import WEIGHTS, write_weights
from recsys.training.group import Group
from recsys.training.hardware import as_memory_error
from recsys.training.loop import Loop
from recsys.training.loop_observer import LoopObserver, Observers
from recsys.training.memory import check_memory
from recsys.training.recorders import TENSORBOARD, History, TensorBoard
from recsys.training.resume import latest_sound
from recsys.training.run import RANKS, Run
from recsys.training.settings import resolve
from recsys.training.tasks import Task, task_for
from recsys.training.writer import HISTORY, Writer, claim


def claim_run(run: Run, dataset: Dataset) -> str:
    """Take the folder from any other writer, unless that would make the run shorter than it is."""
    last_step = task_for(dataset, run.settings, Group(torch.device("cpu"))).last_step
    if (steps := run.checkpoints.steps()) and steps[-1] > last_step:
        raise InputError(
            f"{run.path} has already taken {steps[-1]:,} steps, and train.epochs and "
            f"train.max_steps now end it at {last_step:,}. Choose another --out."
        )
    return claim(run.path)


@as_memory_error()
def train_run(
    group: Group, observer: LoopObserver, run: Run, dataset: Dataset, token: str, tests: bool = True
) -> dict[str, Any]:
    """Begin or resume a run, and carry it to its end. `token` is from `claim_run`.

    Unless it `tests`, the run is left unfinished once it is trained and validated.
    """
    task = task_for(dataset := run.extend(dataset), run.settings, group)
    if not any(group.gather(run.checkpoints.steps())[0]):  # Lost workers may still hold memory.
        check_memory(task)
    with (
        Writer.of(run.path, token) if group.leads else nullcontext() as writer,
        torch.random.fork_rng([group.device] if group.device.type == "cuda" else []),
    ):
        if writer:
            run.begin(dataset)
        observer.on_note("Setting the model up from the training split.")
        began = time.monotonic()
        checkpoint = latest_sound(run.checkpoints, group, observer)
        model = task.new_model(resumes=bool(checkpoint), note=observer.on_note)
        taken, best_step, valid, seconds = 0, 0, None, time.monotonic() - began
        if model.has_loss():
            loop = Loop(run, task, model, Observers(observer, *_recorders(writer)), writer)
            loop.begin(checkpoint)
            del checkpoint  # It is as large as the model and its optimiser.
            loop.train()
            best_step, valid = loop.select()
            taken, seconds = loop.progress.step, loop.progress.seconds
        if not tests:
            return {"steps": taken, "valid": valid or task.metrics(task.rank(model, "valid"))}
        weights_hash = _save_model(model, run, writer)
        result = {"model": run.settings.name, "steps": taken, "best_step": best_step}
        result |= {"seconds": seconds, **_score(run, task, model, valid, observer)}
        result["parent"] = run.parent and run.parent.model_dump(include={"path", "items", "users"})
        if writer is None:
            return result
        writer.wait()
        writer.check()
        return run.finish(result, weights_hash)


@as_memory_error()
def evaluate_run(
    group: Group,
    observer: LoopObserver,
    run: Run,
    dataset: Dataset,
    split: SplitName,
    write: Callable[[Any], None] | None = None,
) -> dict[str, Any]:
    if not dataset.has(split):
        advice = " Give a log with --data." * (split == "test")
        raise InputError(f"The {split} split of {dataset.path} is empty.{advice}")
    is_own = dataset.manifest.content_hash == run.data.content_hash
    task = task_for(run.extend(dataset) if is_own else dataset, run.settings, group)
    model, vocabularies = run.load_model()
    if run.data.median_gap and dataset.manifest.has_times != run.data.has_times:
        observer.on_note("Warning: only one of this dataset and the model's has times.")
    span, last = dataset.manifest.splits[split].times, run.data.last_time
    if not is_own and span and last and span[0] < last:
        observer.on_note(
            f"Warning: this data starts at {format_time(span[0])}, and the model trained on clicks "
            f"up to {format_time(last)}. Any that it trained on will flatter it."
        )
    observer.on_note(f"Scoring the {split} split.")
    ranking = task.rank(model.to(group.device), split, vocabularies=vocabularies, write=write)
    metrics = task.metrics(ranking)
    return {"model": run.settings.name, "split": split, **ranking.counts(), "metrics": metrics}


def _recorders(writer: Writer | None) -> list[LoopObserver]:
    if writer is None:
        return []
    return [History(writer.working / HISTORY), TensorBoard(writer.working / TENSORBOARD), writer]


def _save_model(model: Model, run: Run, writer: Writer | None) -> str:
    """The leader returns the file's hash."""
    weights = model.state_dict()  # The leader may need every worker's columns.
    if writer is None:
        return ""
    with writer.replacing(run.path / WEIGHTS) as partial:
        return write_weights(weights, partial)


def _score(
    run: Run, task: Task, model: Model, valid: Metrics | None, observer: LoopObserver
) -> dict[str, Any]:
    """Score the held-out splits whole. `valid` is what the loop measured, maybe on a sample."""
    dataset, limit = task.dataset, run.settings.eval.max_examples
    sampled = limit is not None and limit < dataset.manifest.splits["valid"].examples
    if dataset.has("valid") and (valid is None or sampled):
        observer.on_note("Scoring the whole validation split.")
        valid = task.metrics(task.rank(model, "valid"))
    scores: dict[str, Any] = {"valid": valid, "test": None, "test_counts": None, "baselines": {}}
    if dataset.has("test"):
        observer.on_note("Scoring the test split.")
        ranks = files.parquet_parts(run.path / RANKS)
        with ranks if task.group.leads else nullcontext(lambda _: None) as write:
            ranking = task.rank(model, "test", write=write)
        scores |= {"test": task.metrics(ranking), "test_counts": ranking.counts()}
        for name in task.baselines:
            if name != run.settings.name:
                usual = resolve(run.settings.task, name, None, {}, has_validation=True)
                baseline = task.new_model(usual)
                scores["baselines"][name] = task.metrics(task.rank(baseline, "test"))
    return scores
