"""Finish the run of a model that was chosen on validation data: test it once, then catch up.

The validation split lies between the training and test splits in time. The winner trains on it
before the test, or it would be staler in the test than it ever is in use.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import torch

from recsys.core.errors import InputError
from recsys.core.loop_observer import LoopObserver
from recsys.core.memory import as_memory_error
from recsys.data.dataset import Dataset
from recsys.data.warm_start.catch_up_data import CatchUpData
from recsys.models.base import Model
from recsys.models.row_shard import RowShard
from recsys.parallel.group import Group
from recsys.runs.carry_over import Source
from recsys.runs.documents import DataFacts
from recsys.runs.model_loading import model_with
from recsys.runs.resume import pending_scores
from recsys.runs.run import Run
from recsys.runs.writer import Writer
from recsys.tasks.bound import BoundTask
from recsys.workflows.catch_up import catch_up, learn_held_out
from recsys.workflows.scores import keep_scores, score_test
from recsys.workflows.train import Validated


@as_memory_error()
def finish_winner(
    group: Group,
    observer: LoopObserver,
    run: Run,
    dataset: Dataset,
    trial: str,
    outcome: Validated,
    token: str,
    warnings: Sequence[str] = (),
) -> dict[str, Any]:
    """Write `run`, or resume it, from the unfinished run in its subfolder `trial`.

    The served model is the same as if `train` had finished that trial.
    """
    trained = replace(run, path=run.path / trial)

    def load(shard: RowShard) -> Model:
        return model_with(trained, trained.checkpoints.weights(outcome.best_step, shard), shard)[0]

    source = Source(trained, load, outcome.best_step, inherits=False)
    with (
        Writer.of(run.path, token) if group.is_leader else nullcontext() as writer,
        torch.random.fork_rng([group.device] if group.device.type == "cuda" else []),
    ):
        scores = group.broadcast(pending_scores(run) if writer else None)
        if scores is None:
            valid = _validation_split(run, dataset)
            examples = valid.manifest.splits["train"].examples
            observer.on_note(f"Learning the {examples:,} examples of the validation split.")
            tested = replace(run, data=_facts_after(run.data, valid))
            fitted, weights_hash = learn_held_out(
                group, observer, source, tested, dataset, valid, writer
            )
            task = BoundTask(dataset, run.settings, group)
            scores = outcome.model_dump() | {"weights_hash": weights_hash}
            scores |= score_test(
                tested, task, fitted.model, observer, valid, keeps_baseline_ranks=True
            )
            del fitted
            scores = keep_scores(tested, task, scores, observer, writer, warnings)
        scores["caught_up"] = catch_up(group, observer, run, dataset, scores, source)
        if writer is None:
            return scores
        writer.check()
        return run.finish(scores)


def _validation_split(run: Run, dataset: Dataset) -> CatchUpData:
    """Return the validation split as training data, without reading the test split."""
    options = dataset.manifest.options | {"test_fraction": None}
    apart = replace(dataset, manifest=dataset.manifest.model_copy(update={"options": options}))
    if (valid := run.task.catch_up_data.of(apart, counts_all=True)) is None:
        raise InputError(
            f"No model can learn from the validation split of {dataset.path}: its items are too "
            "rare. Prepare the log with a higher --valid-fraction, or keep more of its items."
        )
    return valid


def _facts_after(facts: DataFacts, valid: CatchUpData) -> DataFacts:
    """Return the run's `DataFacts`, with times advanced past the validation split."""
    ends = DataFacts.of(valid, None).model_dump(
        include={"last_time", "last_start", "first_held_out"}
    )
    return facts.model_copy(update=ends | {"learned_valid": True})
