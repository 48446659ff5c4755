"""Start a run from another's weights. They become its checkpoint of step 0."""

import logging
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from recsys import files
from recsys.data.arrays import UNKNOWN, Ints
from recsys.data.dataset import HELD_OUT, Dataset
from recsys.data.extended import Extended
from recsys.data.times import format_time
from recsys.data.vocabulary import Vocabularies
from recsys.errors import InputError
from recsys.models.base import Model
from recsys.training.checkpoints import DamagedError, Progress
from recsys.training.group import Group
from recsys.training.moments import Moments, by_weight, flattened
from recsys.training.run import Run
from recsys.training.run_documents import Overlap, Parent
from recsys.training.settings import Settings
from recsys.training.tasks import task_for
from recsys.training.writer import Writer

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
        both = int((_sources(old, new, (kind,)) != UNKNOWN).sum())
        overlaps[kind] = Overlap(shared=both, new=size - both, absent=old.sizes[kind] - both)
    if not overlaps["items"].shared:
        theirs, ours = (each.items.ids[0].as_py() for each in (old, new))
        raise InputError(
            f"{parent.path} knows none of this data's items. Its ids are like {theirs!r}, and "
            f"these like {ours!r}."
        )
    return Parent(path=str(parent.path), weights_hash=weights, last_time=last, **overlaps)


def seed(run: Run, parent: Run, own: Dataset, token: str) -> None:
    """After this, workers need nothing of the parent: they resume."""
    assert run.parent is not None
    for line in run.parent.describe():
        _log.info("%s", line)
    if run.checkpoints.steps():
        return
    dataset = Extended.of(own, parent.known)
    _warn_of_overlap(parent, dataset)
    _advise(run, parent, own)
    with torch.random.fork_rng([]):
        old, _ = parent.load_model()
        model = task_for(dataset, run.settings, Group(torch.device("cpu"))).new_model()
    moments = _carry_over(old, _moments(parent, old), model, dataset)
    with Writer.of(run.path, token) as writer:
        run.begin(dataset)
        for name in parent.known.names:
            files.copy(parent.path / name, run.inherited.folder / name)
        run.checkpoints.save(writer, Progress(), model.state_dict, lambda: flattened(moments), 1)


def _shapes(settings: Settings) -> dict[str, torch.Size]:
    sizes = {"items": 2} | ({"users": 2} if settings.task == "collaborative" else {})
    with torch.random.fork_rng([]):
        model = settings.model_type(settings.model, **sizes)
    return {name: each.shape for name, each in model.named_parameters()}


def _moments(parent: Run, model: Model) -> dict[str, Moments]:
    try:
        state = parent.checkpoints.optimizer(parent.result()["best_step"])
    except DamagedError:
        _log.info("%s has no optimiser state, so that starts anew.", parent.path)
        return {}
    with files.reading(parent.path):
        return {k: own.fitted_to(model.get_parameter(k)) for k, own in by_weight(state).items()}


@torch.no_grad()
def _carry_over(
    old: Model, moments: dict[str, Moments], model: Model, dataset: Extended
) -> dict[str, Moments]:
    """Copy the weights into `model`. Returns the moments, renumbered alike."""
    model.inherit(old, _sources(dataset.earlier.vocabularies, dataset.vocabularies, ("items",)))
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            module.load_state_dict(old.get_submodule(name).state_dict())
    for name, weight in model.named_parameters():
        earlier = old.get_parameter(name)
        if not (kinds := model.id_tables.get(name)):
            weight.copy_(earlier)
            continue
        source = _sources(dataset.earlier.vocabularies, dataset.vocabularies, kinds)
        _fill(weight, earlier, source)
        if set(kinds) == dataset.vocabularies.sizes.keys():
            _place_new_rows(weight, source != UNKNOWN, _links(dataset, kinds))
        if name in moments:
            mean, square = (_fill(torch.zeros_like(weight), m, source) for m in moments[name][:2])
            moments[name] = Moments(mean, square, moments[name].step)
    return moments


def _sources(old: Vocabularies, new: Vocabularies, kinds: tuple[str, ...]) -> Ints:
    """For each row of a table of these `kinds`, the old table's row of that id, or `UNKNOWN`."""
    parts, first = [], 0
    for kind in kinds:
        numbers = getattr(old, kind).translate(getattr(new, kind))
        parts.append(np.where(numbers == UNKNOWN, UNKNOWN, numbers + first))
        first += old.sizes[kind]
    return np.concatenate(parts)


def _fill(table: Tensor, old: Tensor, source: Ints) -> Tensor:
    table[source != UNKNOWN] = old[source[source != UNKNOWN]]
    return table


def _links(dataset: Extended, kinds: tuple[str, ...]) -> Iterator[tuple[Ints, Ints]]:
    """Pairs of a table's rows: consecutive clicks, or a user and an item of the training split."""
    if (users := dataset.manifest.users) is not None:
        histories, items = dataset.histories("train"), dataset.manifest.items
        first_user, first_item = (0, users) if kinds[0] == "users" else (items, 0)
        yield first_user + histories.rows, first_item + histories.items
        return
    for sessions in dataset.train_sessions():
        _, click = sessions.targets()
        yield sessions.items[click - 1], sessions.items[click]


def _place_new_rows(table: Tensor, is_old: np.ndarray, links: Iterator[tuple[Ints, Ints]]) -> None:
    """Add the mean of its old neighbours to a new row. Its random start tells it from them."""
    new = np.flatnonzero(~is_old)
    sums, counts = torch.zeros_like(table[new]), np.zeros(len(new))
    for one, other in links:
        row, neighbour = np.append(one, other), np.append(other, one)
        wanted = ~is_old[row] & is_old[neighbour]
        place = new.searchsorted(row[wanted])
        sums.index_add_(0, torch.from_numpy(place), table[neighbour[wanted]])
        np.add.at(counts, place, 1)
    table[new] += (sums.movedim(0, -1) / torch.from_numpy(counts.clip(1)).float()).movedim(-1, 0)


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
