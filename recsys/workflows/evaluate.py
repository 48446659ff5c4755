"""Score a run's model on one split of a dataset."""

from collections.abc import Callable, Sequence
from typing import Any

from recsys.core.errors import InputError
from recsys.core.loop_observer import LoopObserver
from recsys.core.memory import as_memory_error
from recsys.data.dataset import Dataset
from recsys.data.manifest import SplitName
from recsys.data.options import ALREADY_LEARNED
from recsys.parallel.choose import choose_strategy
from recsys.parallel.group import Group
from recsys.runs.model_loading import load_model
from recsys.runs.run import Run
from recsys.runs.warm_start import learned_by
from recsys.tasks.bound import BoundTask


@as_memory_error()
def evaluate_run(
    group: Group,
    observer: LoopObserver,
    run: Run,
    dataset: Dataset,
    split: SplitName,
    write: Callable[[Any], None] | None = None,
    peers: Sequence[Run] = (),
) -> dict[str, Any]:
    """Score a split. On new data, skip the examples that the run or its `peers` trained on."""
    if not dataset.has_rows(split):
        advice = " Give a log with --data." if split == "test" else ""
        raise InputError(f"The {split} split of {dataset.path} is empty.{advice}")
    run.task.check_dataset(dataset)
    manifest, left_out = dataset.manifest, 0
    if all(manifest.content_hash == each.scored().data.content_hash for each in (run, *peers)):
        run = run.scored()
        if not (dataset := run.extend(dataset)).has(split):
            raise InputError(f"The {split} split of {dataset.path} has no example.")
        if split == "valid" and run.data.learned_valid:
            observer.on_warning("the model trained on this split, so its scores are too high.")
    else:
        run, dataset, left_out = _unlearned(run, peers, dataset, split, observer)
    task = BoundTask(dataset, run.settings, group)
    model, _ = load_model(
        run, choose_strategy(run.settings, group, len(run.stored.vocabularies.items)).shard
    )
    reads_times = run.data.median_gap or run.data.knows_request_time is not None
    if reads_times and dataset.manifest.has_times != run.data.has_times:
        observer.on_warning("only one of this dataset and the model's has times.")
    observer.on_note(f"Scoring the {split} split.")
    ranking = task.rank(model.to(group.device), split, stored=run.stored, write=write)
    counts = ranking.counts() | {ALREADY_LEARNED: left_out}
    return {
        "model": run.settings.name,
        "split": split,
        "knows_request_time": dataset.manifest.knows_request_time,
        **counts,
        "metrics": task.metrics(ranking),
    }


def _unlearned(
    run: Run, peers: Sequence[Run], dataset: Dataset, split: SplitName, observer: LoopObserver
) -> tuple[Run, Dataset, int]:
    """Choose the model to score, and the examples that neither it nor its `peers` trained on.

    The served model is preferred. If it has trained on every example, the model from before
    catching up is used. Also returns how many examples are left out.
    """
    dataset = dataset.with_actions(run.data.actions)
    manifest, who = dataset.manifest, "one of the runs" if peers else "the run"
    view = run.task.unlearned_examples
    for model_of in (Run.served, Run.scored):
        learned = [learned_by(model_of(each)) for each in (run, *peers)]
        if (rest := view.of(dataset, split, learned)).examples:
            break
    if not rest.examples:
        if refusal := rest.refusal(who):
            raise InputError(refusal)
        rest = view.of(dataset, split, [])  # Nothing is new, so score the training data.
    left_out = rest.left_out
    if model_of(run).part != run.served().part:
        observer.on_warning(
            f"{who} has learned from all of this data. So the model from before it "
            "caught up is scored. To score the one that recommends, give later data."
        )
    elif left_out:
        observer.on_warning(
            f"{left_out:,} examples overlap the training data of {who}, and are left out."
        )
    if overlap := run.task.overlap(rest, split, learned[0]):
        observer.on_warning(f"this data has {overlap}. The scores may be too high.")
    if run.task.hides_seen_items:  # A log's learned rows were dropped as it was read.
        left_out += manifest.dropped.get(ALREADY_LEARNED, 0)
    return model_of(run), rest, left_out
