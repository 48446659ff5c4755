"""Catching up: after scoring, fine-tune on the held-out splits to get the model that is served."""

import math
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import torch

from recsys.core.loop_observer import LoopObserver
from recsys.core.memory import release_freed_memory
from recsys.data.dataset import Dataset
from recsys.data.warm_start.catch_up_data import CatchUpData
from recsys.models.base import Model
from recsys.models.row_shard import RowShard
from recsys.parallel.group import Group
from recsys.runs.carry_over import Source, UnlistedTableError, carried_over, save_start
from recsys.runs.checkpoints import Saver
from recsys.runs.layout import SERVED
from recsys.runs.model_loading import model_with
from recsys.runs.run import Run
from recsys.runs.weight_files import WEIGHTS, read_weights
from recsys.runs.writer import Writer, claim
from recsys.settings.resolve import warm_schedule
from recsys.settings.run_settings import Settings
from recsys.storage import files
from recsys.tasks.bound import BoundTask
from recsys.training.fitting import FitResult, fit, save_model


def catch_up(
    group: Group,
    observer: LoopObserver,
    run: Run,
    dataset: Dataset,
    scores: dict[str, Any],
    source: Source | None = None,
) -> dict[str, Any] | None:
    """Fine-tune the scored model on the held-out splits, or resume doing so.

    Returns the numbers of examples, steps and new items, or None if nothing was held out. `dataset`
    has the run's vocabulary, and `scores` is the scored model's result. Training starts from
    `source`, by default the scored model.
    """
    # After a warm start, the parent's counts exist only in the scored model, so they are inherited
    # instead of recounted.
    held_out = run.task.catch_up_data.of(dataset, counts_all=run.parent is None)
    if held_out is None:
        return None
    examples = held_out.manifest.splits["train"].examples
    observer.on_note(f"Catching up: training on the {examples:,} held-out examples too.")
    observer.on_catch_up()
    facts = Run.of(run.path, run.settings, held_out, run.parent).data
    served = replace(run, part=SERVED, data=facts, parent=None)

    def load(shard: RowShard) -> Model:
        weights = read_weights(run.path / WEIGHTS, scores["weights_hash"], shard)
        return model_with(run, weights, shard)[0]

    source = source or Source(run, load, scores["best_step"], inherits=not held_out.counts_all)
    try:
        return _write_served(group, observer, source, served, dataset, held_out, scores)
    except UnlistedTableError as error:
        observer.on_warning(f"the model can't catch up on the held-out data. {error}")
        if group.is_leader:
            files.remove(served.folder)
        return None


def _write_served(
    group: Group,
    observer: LoopObserver,
    source: Source,
    served: Run,
    dataset: Dataset,
    held_out: CatchUpData,
    scores: dict[str, Any],
) -> dict[str, Any]:
    """Write the finished model `served`, and return what it has learned."""
    with (
        Writer.of(served.folder, claim(served.folder))
        if group.is_leader
        else nullcontext() as writer
    ):
        fitted, weights_hash = learn_held_out(
            group, observer, source, served, dataset, held_out, writer
        )
        examples = held_out.manifest.splits["train"].examples
        new_items = held_out.manifest.items - dataset.manifest.items
        learned = {"examples": examples, "steps": fitted.steps, "new_items": new_items}
        if writer:
            writer.wait()
            served.finish(scores | {"caught_up": learned, "weights_hash": weights_hash})
    return learned


def learn_held_out(
    group: Group,
    observer: LoopObserver,
    source: Source,
    target: Run,
    dataset: Dataset,
    held_out: CatchUpData,
    writer: Writer | None,
) -> tuple[FitResult, str]:
    """Fine-tune `source` on `held_out`, and save it as `target`. Also returns its weights' hash."""
    training = replace(target, settings=_settings(source.run, dataset, held_out, source.step))
    task = BoundTask(held_out, training.settings, group, target.counts)
    if writer:
        target.begin(held_out)
    if target.settings.model_type.has_loss() and not group.broadcast(target.checkpoints.steps()):
        failure = None
        try:
            _carry_over(source, training, task, writer)
        except UnlistedTableError as error:
            failure = error
        if failure := group.broadcast(failure):  # The other workers must not wait for the leader.
            raise failure
    fitted = fit(task, observer, training, writer)
    return fitted, save_model(task, fitted.model, target, writer)


def _carry_over(source: Source, run: Run, task: BoundTask, writer: Writer | None) -> None:
    """Save `source` as the checkpoint of step 0.

    Only the leader does, unless tables are sharded.
    """
    if not task.strategy.shard.names:
        if writer is None:
            return
        task = BoundTask(task.dataset, task.settings, Group(torch.device("cpu")), run.counts)
    save_start(run, Saver(writer, task.group, task.strategy.shard), *carried_over(source, task))
    release_freed_memory()
    if writer:
        writer.wait()


def _settings(run: Run, dataset: Dataset, held_out: CatchUpData, best_step: int) -> Settings:
    """Return the settings for catching up: a warm start's, capped at the run's own epochs."""
    settings, train = run.settings, run.settings.train
    warm = warm_schedule(settings)
    before, now = (
        math.ceil(each.manifest.splits["train"].examples / train.batch_size)
        for each in (dataset, held_out)
    )
    passes = min(best_step / before, warm["train.epochs"]) or 1
    return settings.updated(
        {
            "train.lr": train.lr if run.parent else warm["train.lr"],
            "train.warmup_steps": warm["train.warmup_steps"],
            "train.schedule": "linear",
            "train.epochs": math.ceil(passes),
            "train.max_steps": math.ceil(passes * now),
        }
    )
