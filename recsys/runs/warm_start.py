"""Start a run from a finished one, its parent: check that they fit, and report their overlap."""

import logging
from dataclasses import replace
from typing import Any

import torch

from recsys.core.errors import InputError
from recsys.core.warning_list import warn
from recsys.data.arrays import UNKNOWN
from recsys.data.catalogue.table import CATALOGUE
from recsys.data.dataset import Dataset
from recsys.data.manifest import HELD_OUT
from recsys.data.options import ALREADY_LEARNED
from recsys.data.pairs import pair_ids
from recsys.data.vocabulary import Vocabulary
from recsys.data.warm_start.latest_clicks import REMEMBERED
from recsys.data.warm_start.learned_rows import LearnedRows
from recsys.models.collaborative.embedding import EmbeddingModel
from recsys.runs.carry_over import start_from
from recsys.runs.documents import Overlap, Parent
from recsys.runs.layout import SERVED
from recsys.runs.model_loading import load_model
from recsys.runs.run import Run
from recsys.settings.model_inputs import inputs_of
from recsys.settings.run_settings import Settings
from recsys.tasks import find_task, task_of

_log = logging.getLogger(__name__)


def learned_by(run: Run) -> LearnedRows:
    """Return the ids, clicks and interactions that a run has trained on."""
    items, users = run.stored.vocabularies.items, run.stored.vocabularies.users
    pairs = run.stored.learnable_pairs()
    if (
        users is not None
        and run.part != SERVED
        and issubclass(run.settings.model_type, EmbeddingModel)
    ):
        model, _ = load_model(run)  # Its graph lacks the interactions that it only held out.
        assert isinstance(model, EmbeddingModel)
        pairs = pair_ids(model.graph.histories.rows, model.graph.histories.items, users, items)
    data, clicks, unrecorded = run.data, run.stored.latest_clicks(), run.data.unrecorded_until
    if len(clicks) >= REMEMBERED:
        unrecorded = max(oldest := clicks["time"][0].as_py(), unrecorded or oldest)
    visits = run.stored.visits()
    if visits and data.first_held_out is not None and data.last_time is not None:
        visits = replace(visits, held_out_from=max(data.first_held_out, data.last_time + 1))
    return LearnedRows(
        until=data.last_time,
        items=items,
        pairs=pairs,
        last_start=data.last_start,
        first=data.first_time,
        clicks=clicks,
        unrecorded_until=unrecorded,
        rare=run.stored.rare_items(),
        day_first=data.day_first,
        visits=visits,
        knows_request_time=data.knows_request_time,
        actions=data.actions,
        bar_events=data.log_options.get("bar_events") or (),
        impressions=data.impressions,
        bars=run.stored.bars(),
    )


def kept_inputs(parent: Run, settings: Settings) -> dict[str, Any]:
    """Return settings that turn off new inputs which wouldn't fit the parent's weights."""
    if (parent.settings.task, parent.settings.name) != (settings.task, settings.name):
        return {}
    kept, ours = {}, inputs_of(settings)
    for key, theirs in inputs_of(parent.settings).items():
        is_added = ours[key] and not theirs
        if is_added and not _fits(parent.settings, parent.settings.updated({key: ours[key]})):
            warn("%s is off, as in the parent. To use it, train without --init-from.", key)
            kept[key] = theirs
    return kept


def describe_parent(parent: Run, settings: Settings, dataset: Dataset) -> Parent:
    """Count the ids that a parent shares with a dataset. Refuse one whose weights don't fit."""
    if not settings.model_type.has_loss():
        raise InputError(f"{settings.name} trains no weights. Leave out --init-from.")
    if parent.settings.name != settings.name:
        raise InputError(
            f"{parent.path} is a run of {parent.settings.name}, and {settings.name} can only start "
            "from a run of the same model."
        )
    parent.task.check_dataset(dataset)
    if not _fits(parent.settings, settings):
        theirs, ours = parent.settings.model.model_dump(), settings.model.model_dump()
        differing = {k: v for k, v in theirs.items() if v != ours[k]}
        causes = (f"its model.{k} is {v}, not {ours[k]}" for k, v in differing.items())
        advice = " ".join(f"--set model.{k}={v}" for k, v in differing.items())
        raise InputError(
            f"The weights of {parent.path} have other shapes: {'; '.join(causes)}. To match it, "
            f"give {advice}."
        )
    has_catalogue = parent.stored.has_catalogue or dataset.has_catalogue
    if inputs_of(settings).get("model.features") and not has_catalogue:
        raise InputError(f"{parent.path} has lost its {CATALOGUE}. Give one with --catalogue.")
    old, new = parent.stored.vocabularies, dataset.vocabularies
    overlaps = {kind: _overlap(getattr(old, kind), getattr(new, kind)) for kind in old.sizes}
    shares_items = overlaps["items"].shared
    if visits := parent.stored.visits():  # Those also have items that the model lacks.
        overlaps["users"] = _overlap(visits.users, dataset.all_users)
        shares_items = _overlap(visits.items, dataset.all_items).shared
    # In a cumulative log, the few new rows may all be of new items, so shared users suffice.
    continues_log = dataset.manifest.dropped.get(ALREADY_LEARNED) and any(
        each.shared for each in overlaps.values()
    )
    if dataset.has("train") and not (shares_items or continues_log):
        theirs, ours = (each.items.ids[0].as_py() for each in (old, new))
        raise InputError(
            f"{parent.path} knows none of this data's items. Its ids are like {theirs!r}, and "
            f"these like {ours!r}."
        )
    return Parent(
        path=str(parent.path),
        weights_hash=parent.weights_hash(),
        last_time=parent.data.last_time,
        first_time=parent.data.first_time,
        unrecorded_until=parent.data.unrecorded_until,
        actions=parent.data.actions,
        **overlaps,
    )


def init_from_parent(run: Run, parent: Run, learned: LearnedRows, own: Dataset, token: str) -> None:
    """Give a new run its parent's weights."""
    assert run.parent is not None
    for line in run.parent.describe():
        _log.info("%s", line)
    warn_of_overlap(learned, own)
    _warn_of_suspect_data(run, parent)
    if not run.checkpoints.steps():
        start_from(parent, run, run.with_parent(own, parent.stored), token)


def warn_of_overlap(learned: LearnedRows, dataset: Dataset) -> None:
    """Warn if the parent trained, or may have trained, on rows of the held-out splits."""
    for split in filter(dataset.has, HELD_OUT):
        if overlap := task_of(dataset).overlap(dataset, split, learned):
            warn("the %s split has %s of the parent. The scores may be too high.", split, overlap)


def _overlap(old: Vocabulary, new: Vocabulary | None) -> Overlap:
    both = int((old.translate(new) != UNKNOWN).sum()) if new else 0
    return Overlap(shared=both, new=len(new or ()) - both, absent=len(old) - both)


def _fits(parent: Settings, child: Settings) -> bool:
    """Whether the parent's weight shapes match the child's, apart from the child's added inputs."""
    ours = inputs_of(child)
    added = {key: ours[key] for key, theirs in inputs_of(parent).items() if not theirs}
    if child.values().get(cosines := "model.repeat_cosines"):
        added[cosines] = True
    shapes = _shapes(child)
    if any(added.values()):
        return (
            _shapes(parent).items() <= shapes.items() and _shapes(parent.updated(added)) == shapes
        )
    return _shapes(parent) == shapes


def _shapes(settings: Settings) -> dict[str, torch.Size]:
    sizes = dict.fromkeys(find_task(settings.task).stored_ids.kinds, 2)
    with torch.random.fork_rng([]):
        model = settings.model_type(settings.model, **sizes)
    return {name: each.shape for name, each in model.named_parameters()}


def _warn_of_suspect_data(run: Run, parent: Run) -> None:
    if run.data.content_hash == parent.data.content_hash:
        warn("the parent trained on this very data. Is the log out of date?")
    if run.parent and run.parent.users and not run.parent.users.shared:
        warn("the parent knows none of the users. Are their ids in the same format?")
