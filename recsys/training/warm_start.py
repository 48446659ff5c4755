"""Check that a run can start from another, and say what that carries over."""

import logging

import torch

from recsys.data.arrays import UNKNOWN
from recsys.data.dataset import HELD_OUT, Dataset
from recsys.data.extended import Extended
from recsys.data.times import format_time
from recsys.errors import InputError
from recsys.training.carry_over import source_rows, start_from
from recsys.training.run import Run
from recsys.training.run_documents import Overlap, Parent
from recsys.training.settings import Settings

_log = logging.getLogger(__name__)


def describe_parent(parent: Run, settings: Settings, dataset: Dataset) -> Parent:
    """Refuses a parent whose weights don't fit."""
    if not settings.model_type.has_loss():
        raise InputError(f"{settings.name} trains no weights. Leave out --init-from.")
    if parent.settings.name != settings.name:
        raise InputError(
            f"{parent.path} is a run of {parent.settings.name}, and {settings.name} can only start "
            "from a run of the same model."
        )
    weights, last = parent.weights_hash("to start from"), parent.data.last_time
    if _shapes(parent.settings) != _shapes(settings):
        theirs, ours = parent.settings.model.model_dump(), settings.model.model_dump()
        differing = {k: v for k, v in theirs.items() if v != ours[k]}
        causes = (f"its model.{k} is {v}, not {ours[k]}" for k, v in differing.items())
        advice = " ".join(f"--set model.{k}={v}" for k, v in differing.items())
        raise InputError(
            f"The weights of {parent.path} have other shapes: {'; '.join(causes)}. To match it, "
            f"give {advice}."
        )
    old, new = parent.known.vocabularies, dataset.vocabularies
    overlaps = {}
    for kind, size in new.sizes.items():
        both = int((source_rows(old, new, (kind,)) != UNKNOWN).sum())
        overlaps[kind] = Overlap(shared=both, new=size - both, absent=old.sizes[kind] - both)
    if not overlaps["items"].shared:
        theirs, ours = (each.items.ids[0].as_py() for each in (old, new))
        raise InputError(
            f"{parent.path} knows none of this data's items. Its ids are like {theirs!r}, and "
            f"these like {ours!r}."
        )
    return Parent(path=str(parent.path), weights_hash=weights, last_time=last, **overlaps)


def seed(run: Run, parent: Run, own: Dataset, token: str) -> None:
    """Give a new run its parent's weights."""
    assert run.parent is not None
    for line in run.parent.describe():
        _log.info("%s", line)
    if run.checkpoints.steps():
        return
    dataset = Extended.of(own, parent.known)
    _warn_of_overlap(parent, dataset)
    _advise(run, parent, own)
    start_from(parent, run, dataset, token)


def _shapes(settings: Settings) -> dict[str, torch.Size]:
    sizes = {"items": 2} | ({"users": 2} if settings.task == "collaborative" else {})
    with torch.random.fork_rng([]):
        model = settings.model_type(settings.model, **sizes)
    return {name: each.shape for name, each in model.named_parameters()}


def _warn_of_overlap(parent: Run, dataset: Extended) -> None:
    last = parent.data.last_time
    for split in filter(dataset.has, HELD_OUT):
        span = dataset.manifest.splits[split].times
        if dataset.users and (count := dataset.seen_earlier(split)):
            overlap = f"has {count:,} interactions that the parent's data had"
        elif not dataset.users and span and last and span[0] < last:
            overlap = f"starts before the parent's training data ends, at {format_time(last)}"
        else:
            continue
        _log.warning("Warning: the %s split %s. That may flatter the model.", split, overlap)


def _advise(run: Run, parent: Run, dataset: Dataset) -> None:
    if run.data.content_hash == parent.data.content_hash:
        _log.warning("Warning: the parent trained on this very data. Is the log a stale one?")
    if run.parent and run.parent.users and not run.parent.users.shared:
        _log.warning("Warning: the parent knows none of the users. Are their ids written alike?")
    if any(map(dataset.has, HELD_OUT)):
        _log.info(
            "The latest data is held out. To learn from all of it, give --valid-fraction 0 "
            "--test-fraction 0."
        )
