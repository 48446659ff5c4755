"""Copy one run's weights to another, matched by id, as that run's checkpoint of step 0."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from recsys.core.errors import InputError
from recsys.core.memory import release_freed_memory
from recsys.data.arrays import UNKNOWN, Bools, Ints
from recsys.data.dataset import Dataset
from recsys.data.stored.ids import StoredIds
from recsys.data.vocabulary import Vocabularies
from recsys.models.base import Model
from recsys.models.catalogue_encoder import CatalogueEncoder
from recsys.models.row_shard import RowShard
from recsys.parallel.group import Group
from recsys.runs.checkpoints import Progress, Saver
from recsys.runs.model_loading import load_model
from recsys.runs.optimizer_state import Moments, by_weight, flattened
from recsys.runs.run import Run
from recsys.runs.weight_files import DamagedError
from recsys.runs.writer import Writer
from recsys.storage import files
from recsys.tasks import task_of
from recsys.tasks.bound import BoundTask

_log = logging.getLogger(__name__)


class UnlistedTableError(InputError):
    """A model from another package can't take new ids, as it doesn't say which rows are whose."""


class Source(NamedTuple):
    """A trained model to start from."""

    run: Run
    load: Callable[[RowShard], Model]  # so that it is in memory only while it is needed
    step: int  # of the checkpoint that has its optimiser's state
    inherits: bool  # whether its fitted counts are added to the new model's


def start_from(parent: Run, run: Run, dataset: Dataset, token: str) -> None:
    """Begin a run with a finished one's model and vocabulary."""
    task = BoundTask(dataset, run.settings, Group(torch.device("cpu")), run.counts)
    step = parent.selected_step()
    source = Source(parent, lambda shard: load_model(parent, shard)[0], step, inherits=True)
    model, moments = carried_over(source, task)
    with Writer.of(run.path, token) as writer:
        run.begin(dataset)
        parent.stored.copy_to(run.inherited.folder)
        save_start(run, Saver(writer), model, moments)


def carried_over(source: Source, task: BoundTask) -> tuple[Model, dict[str, Moments]]:
    """Return the task's model with the source's weights, and optimiser moments to match.

    Under a sharded table every worker calls this, and holds only its own rows of both models.
    """
    known, dataset, shard = source.run.stored.vocabularies, task.dataset, task.strategy.shard
    with torch.random.fork_rng([]):
        release_freed_memory()
        model = task.new_model(on_host=True)
        release_freed_memory()
        old = source.load(shard)
    if source.inherits:
        model.inherit(old, source_rows(known, dataset.vocabularies, ("items",)))
    _copy_weights(old, source.run.stored, model, dataset)
    _carry_features(old, model, source_rows(known, dataset.vocabularies, ("items",)))
    shapes = {name: weight.shape for name, weight in old.named_parameters()}
    del old
    release_freed_memory()
    moments = _moments(source, shapes, task)
    for name in moments.keys() & model.id_tables.keys():
        rows = source_rows(known, dataset.vocabularies, model.id_tables[name])
        for field in ("mean", "square"):
            table = torch.zeros_like(model.get_parameter(name))
            _fill(table, getattr(moments[name], field), rows, shard.for_tensor(name))
            moments[name] = moments[name]._replace(**{field: table})
    return model, moments


def save_start(run: Run, saver: Saver, model: Model, moments: dict[str, Moments]) -> None:
    """Save the checkpoint of step 0, from which workers resume without reading the source."""
    run.checkpoints.save(saver, Progress(), model.state_dict, lambda: flattened(moments), 1)


def _moments(source: Source, shapes: dict[str, torch.Size], task: BoundTask) -> dict[str, Moments]:
    state = None
    with suppress(DamagedError):
        state = source.run.checkpoints.optimizer(source.step, task.strategy.shard)
    if any(task.group.gather(state is None)) or state is None:
        _log.info("%s has no optimiser state, so the optimiser starts afresh.", source.run.path)
        return {}
    with files.reading(source.run.path):
        moments = by_weight(state)
        for name, own in moments.items():
            if not own.mean.shape == own.square.shape == shapes[name]:
                raise ValueError(f"its optimiser's state doesn't fit {name}.")
        return moments


@torch.no_grad()
def _copy_weights(old: Model, stored: StoredIds, model: Model, dataset: Dataset) -> None:
    """Copy the weights of `old`, which has the `stored` ids, into `model`.

    A weight for an input that `old` didn't read keeps its initial value.
    """
    known, weights = stored.vocabularies, dict(old.named_parameters())
    for name, module in model.named_modules():
        if isinstance(module, torch.nn.BatchNorm1d):
            module.load_state_dict(old.get_submodule(name).state_dict())
    for name, weight in model.named_parameters():
        if (earlier := weights.get(name)) is None:
            continue
        if not (kinds := model.id_tables.get(name)):
            if weight.shape != earlier.shape:
                raise UnlistedTableError(
                    f"The model's weight {name} grows with new items or users, but is not in its "
                    "`id_tables`."
                )
            weight.copy_(earlier)
            continue
        source = source_rows(known, dataset.vocabularies, kinds)
        shard = model.shard.for_tensor(name)
        _fill(weight, earlier, source, shard)
        if set(kinds) == dataset.vocabularies.sizes.keys():
            is_old = np.append(_trained_rows(stored, kinds), False)[source]
            _init_new_rows(weight, is_old, task_of(dataset).links(dataset, kinds), shard)


def _trained_rows(stored: StoredIds, kinds: tuple[str, ...]) -> Bools:
    """Return a mask of a table's trained rows: all but the catalogue's never-clicked items."""
    rows = {kind: np.ones(size, bool) for kind, size in stored.vocabularies.sizes.items()}
    if stored.has_catalogue:
        rows["items"] = stored.item_counts() > 0
    return np.concatenate([rows[kind] for kind in kinds])


@torch.no_grad()
def _carry_features(old: Model, model: Model, source: Ints) -> None:
    """Carry the feature encoders over from `old`. A new one starts with zero output."""
    earlier = dict(old.named_modules())
    for name, encoder in model.named_modules():
        if not isinstance(encoder, CatalogueEncoder):
            continue
        if isinstance(before := earlier.get(name), CatalogueEncoder):
            encoder.take_over(before, source)
        else:
            encoder.projection.weight.zero_()
            encoder.has_id[torch.from_numpy(source != UNKNOWN)] = True


def source_rows(old: Vocabularies, new: Vocabularies, kinds: tuple[str, ...]) -> Ints:
    """Map each row of a table of these `kinds` to its id's old row, or to `UNKNOWN`."""
    parts, first = [], 0
    for kind in kinds:
        numbers = getattr(old, kind).translate(getattr(new, kind))
        parts.append(np.where(numbers == UNKNOWN, UNKNOWN, numbers + first))
        first += old.sizes[kind]
    return np.concatenate(parts)


def _fill(table: Tensor, old: Tensor, source: Ints, shard: RowShard) -> None:
    """Copy the `source` rows of `old`, a block at a time, so that no third table is made."""
    for block in shard.blocks(len(source)):
        wanted = torch.from_numpy(source[shard.rows][block])
        is_known = wanted != UNKNOWN
        table[block][is_known] = shard.look_up(wanted[is_known], old)[0].to(table.dtype)


def _init_new_rows(
    table: Tensor, is_old: np.ndarray, links: Iterator[tuple[Ints, Ints]], shard: RowShard
) -> None:
    """Initialise new ids' rows: add the mean of their known neighbours to their random start."""
    new = np.flatnonzero(~is_old[shard.rows])
    sums, counts = torch.zeros_like(table[new]), np.zeros(len(new))
    for one, other in links:
        row, neighbour = np.append(one, other), np.append(other, one)
        wanted = ~is_old[row] & is_old[neighbour]
        row, neighbour = shard.select(row[wanted], neighbour[wanted])
        index = new.searchsorted(row)
        [vectors] = shard.look_up(torch.from_numpy(neighbour), table)
        sums.index_add_(0, torch.from_numpy(index), vectors)
        np.add.at(counts, index, 1)
    table[new] += (sums.movedim(0, -1) / torch.from_numpy(counts.clip(1)).float()).movedim(-1, 0)
