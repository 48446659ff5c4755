"""Check that a run can start from another, and say what that carries over."""

import logging

import torch

from recsys import files
from recsys.data.arrays import UNKNOWN
from recsys.data.dataset import DISLIKED, HELD_OUT, Dataset
from recsys.data.extended import Extended
from recsys.data.learned import Learned, sessions_ended_before
from recsys.data.pairs import PAIRS, pair_ids
from recsys.errors import InputError
from recsys.models.collaborative.embedding import EmbeddingModel
from recsys.training.carry_over import carry_over, source_rows
from recsys.training.run import Run
from recsys.training.run_documents import Overlap, Parent
from recsys.training.settings import Settings

_log = logging.getLogger(__name__)


def learned_by(parent: Run) -> Learned:
    """Refuses a parent that hasn't finished."""
    parent.weights_hash("to start from")
    items, users = parent.known.vocabularies.items, parent.known.vocabularies.users
    if users is None or not issubclass(parent.settings.model_type, EmbeddingModel):
        return Learned(parent.data.last_time, items, parent.known.history())
    model, _ = parent.load_model()  # Its graph lacks the interactions that it only held out.
    assert isinstance(model, EmbeddingModel)
    graph = model.graph.histories
    return Learned(parent.data.last_time, items, pair_ids(graph.rows, graph.items, users, items))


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
    for kind in old.sizes:
        size = len(getattr(new, kind) or ())
        both = int((source_rows(old, new, (kind,)) != UNKNOWN).sum()) if size else 0
        overlaps[kind] = Overlap(shared=both, new=size - both, absent=old.sizes[kind] - both)
    if dataset.has("train") and not overlaps["items"].shared:
        theirs, ours = (each.items.ids[0].as_py() for each in (old, new))
        raise InputError(
            f"{parent.path} knows none of this data's items. Its ids are like {theirs!r}, and "
            f"these like {ours!r}."
        )
    return Parent(path=str(parent.path), weights_hash=weights, last_time=last, **overlaps)


def seed(run: Run, parent: Run, learned: Learned, own: Dataset, token: str) -> None:
    """Give a new run its parent's weights."""
    assert run.parent is not None
    for line in run.parent.describe():
        _log.info("%s", line)
    warn_of_overlap(learned, own)
    _advise(run, parent)
    if not run.checkpoints.steps():
        carry_over(parent, run, Extended.of(own, parent.known), token)
    complete_inherited(run)


def complete_inherited(run: Run) -> None:
    """Give the copy of the parent's vocabulary every file that the run's own has."""
    if DISLIKED in run.known.names and DISLIKED not in run.inherited.names:
        files.write_table(run.inherited.folder / DISLIKED, PAIRS.empty_table())


def warn_of_overlap(learned: Learned, dataset: Dataset) -> None:
    """Warn of held-out rows that the parent trained on, or for sessions that it may have."""
    for split in filter(dataset.has, HELD_OUT):
        if dataset.manifest.task == "collaborative":
            count = learned.interactions_in(dataset, split)
            overlap = "interactions that the parent trained on"
        else:
            count = sessions_ended_before(dataset, split, learned.until)
            overlap = "sessions that end before the parent's last click"
        if count:
            _log.warning(
                "Warning: the %s split has %s %s. That may flatter the model.",
                *(split, f"{count:,}", overlap),
            )


def _shapes(settings: Settings) -> dict[str, torch.Size]:
    sizes = {"items": 2} | ({"users": 2} if settings.task == "collaborative" else {})
    with torch.random.fork_rng([]):
        model = settings.model_type(settings.model, **sizes)
    return {name: each.shape for name, each in model.named_parameters()}


def _advise(run: Run, parent: Run) -> None:
    if run.data.content_hash == parent.data.content_hash:
        _log.warning("Warning: the parent trained on this very data. Is the log a stale one?")
    if run.parent and run.parent.users and not run.parent.users.shared:
        _log.warning("Warning: the parent knows none of the users. Are their ids written alike?")
