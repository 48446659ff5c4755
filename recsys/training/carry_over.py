"""Carry one run's weights over to another, matched by id. They become its checkpoint of step 0."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recsys import files
from recsys.data.arrays import UNKNOWN, Ints
from recsys.data.dataset import Dataset
from recsys.data.vocabulary import Vocabularies
from recsys.models.base import Model
from recsys.training.checkpoints import DamagedError, Progress
from recsys.training.group import Group
from recsys.training.moments import Moments, by_weight, flattened
from recsys.training.run import Run
from recsys.training.tasks import task_for
from recsys.training.writer import Writer

_ROWS = 2**16

_log = logging.getLogger(__name__)


class Source(NamedTuple):
    """A trained model to start from."""

    run: Run
    model: Model
    step: int  # of the checkpoint that has its optimiser's state
    inherits: bool  # whether what its `fit` counted is added to the new model's counts


def start_from(parent: Run, run: Run, dataset: Dataset, token: str) -> None:
    """Begin a run with a finished one's model and vocabulary."""
    with torch.random.fork_rng([]):
        old, _ = parent.load_model()
    with Writer.of(run.path, token) as writer:
        run.begin(dataset)
        parent.known.copy_to(run.inherited.folder)
        carry_over(Source(parent, old, parent.selected_step(), inherits=True), run, dataset, writer)


def carry_over(source: Source, run: Run, dataset: Dataset, writer: Writer) -> None:
    """After this, workers need nothing of the source: they resume."""
    with torch.random.fork_rng([]):
        model = task_for(dataset, run.settings, Group(torch.device("cpu"))).new_model()
    earlier = source.run.known.vocabularies
    if source.inherits:
        model.inherit(source.model, source_rows(earlier, dataset.vocabularies, ("items",)))
    moments = _copy_weights(source.model, earlier, _moments(source), model, dataset)
    run.checkpoints.save(writer, Progress(), model.state_dict, lambda: flattened(moments), 1)


def _moments(source: Source) -> dict[str, Moments]:
    try:
        state = source.run.checkpoints.optimizer(source.step)
    except DamagedError:
        _log.info("%s has no optimiser state, so that starts anew.", source.run.path)
        return {}
    with files.reading(source.run.path):
        moments = by_weight(state)
        for name, own in moments.items():
            shape = source.model.get_parameter(name).shape
            if own.mean.shape != shape or own.square.shape != shape:
                raise ValueError(f"its optimiser's state doesn't fit {name}.")
        return moments


@torch.no_grad()
def _copy_weights(
    old: Model, known: Vocabularies, moments: dict[str, Moments], model: Model, dataset: Dataset
) -> dict[str, Moments]:
    """Copy the weights of `old`, which has the `known` ids, into `model`.

    Returns the moments, renumbered alike."""
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            module.load_state_dict(old.get_submodule(name).state_dict())
    for name, weight in model.named_parameters():
        earlier = old.get_parameter(name)
        if not (kinds := model.id_tables.get(name)):
            weight.copy_(earlier)
            continue
        source = source_rows(known, dataset.vocabularies, kinds)
        _fill(weight, earlier, source)
        if set(kinds) == dataset.vocabularies.sizes.keys():
            _place_new_rows(weight, source != UNKNOWN, _links(dataset, kinds))
        if name in moments:
            mean, square = (_fill(torch.zeros_like(weight), m, source) for m in moments[name][:2])
            moments[name] = Moments(mean, square, moments[name].step)
    return moments


def source_rows(old: Vocabularies, new: Vocabularies, kinds: tuple[str, ...]) -> Ints:
    """For each row of a table of these `kinds`, the old table's row of that id, or `UNKNOWN`."""
    parts, first = [], 0
    for kind in kinds:
        numbers = getattr(old, kind).translate(getattr(new, kind))
        parts.append(np.where(numbers == UNKNOWN, UNKNOWN, numbers + first))
        first += old.sizes[kind]
    return np.concatenate(parts)


def _fill(table: Tensor, old: Tensor, source: Ints) -> Tensor:
    """Copy the `source` rows of `old`, a part at a time, so that no third table is made."""
    for rows in torch.from_numpy(np.flatnonzero(source != UNKNOWN)).split(_ROWS):
        table[rows] = old[source[rows.numpy()]].to(table.dtype)
    return table


def _links(dataset: Dataset, kinds: tuple[str, ...]) -> Iterator[tuple[Ints, Ints]]:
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
