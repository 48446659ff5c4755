"""Load a run's model. Settings that don't fit the weights fail before they take much memory."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from recsys.core.errors import InputError
from recsys.core.memory import as_memory_error
from recsys.core.warning_list import warn
from recsys.data.vocabulary import Vocabularies
from recsys.models.base import Model
from recsys.models.row_shard import WHOLE, RowShard, building
from recsys.runs.layout import CONFIG, RESULT
from recsys.runs.migrations import migrate_weights
from recsys.runs.run import Run
from recsys.runs.weight_files import WEIGHTS, DamagedError, Weights, read_shapes, read_weights
from recsys.settings.run_settings import Settings
from recsys.storage import files

Shapes = Mapping[str, Sequence[int]]

_FACTORIES = (torch.empty, torch.zeros, torch.ones, torch.rand, torch.randn)
_SPARE = 2**24  # elements allowed for tensors that a constructor makes and doesn't save


def load_model(run: Run, shard: RowShard = WHOLE) -> tuple[Model, Vocabularies]:
    """Load a run's best model, or its best so far if it hasn't finished.

    Training may still be going on, so the first shard chooses the checkpoint for all.
    """
    if shard.broadcast((run.folder / RESULT).exists()):
        return model_with(run, read_weights(run.folder / WEIGHTS, run.weights_hash(), shard), shard)
    weights = _best_so_far(run, shard)
    warn("%s hasn't finished. This is its best model so far.", run.path)
    return model_with(run, weights, shard)


def model_with(run: Run, weights: Weights, shard: RowShard = WHOLE) -> tuple[Model, Vocabularies]:
    """Build the run's model and load `weights` into it, which have the `shard`'s rows."""
    vocabularies = run.stored.vocabularies
    shapes = {name: each.shape for name, each in weights.items()}
    with _explaining_errors(run), building(shard):
        model = _build_within(run.settings, vocabularies.sizes, shapes)
        _check_shapes(model, shapes)
        model.load_state_dict(migrate_weights(model, weights))
    return model.eval(), vocabularies


def check_size(run: Run, purpose: str) -> None:
    """Raise if a run hasn't finished, or its settings imply a model far larger than its weights.

    It loads no weights, and builds the model for only two items.
    """
    run.result(purpose)
    sizes = dict.fromkeys(run.stored.kinds, 2)
    shapes = read_shapes(run.folder / WEIGHTS)
    with _explaining_errors(run), torch.random.fork_rng([]):
        _build_within(run.settings, sizes, shapes)


@contextmanager
def _explaining_errors(run: Run) -> Iterator[None]:
    """Name the run in any failure of a block that builds its model."""
    with files.reading(run.path), as_memory_error():
        try:
            yield
        except _MismatchError as error:
            raise InputError(
                f"The weights of {run.folder} don't fit its {CONFIG} and its ids: {error}. "
                "Restore the folder's own files, or train the run again."
            ) from None


def _best_so_far(run: Run, shard: RowShard) -> Weights:
    checkpoints = run.checkpoints
    steps = checkpoints.steps()[::-1]
    with suppress(DamagedError, IndexError):
        steps.insert(0, checkpoints.progress(steps[0]).best_step or steps[0])
    for step in dict.fromkeys(shard.broadcast(steps)):
        weights = {}
        try:
            weights = checkpoints.weights(step, shard)
        except DamagedError as error:
            warn("%s The latest sound checkpoint is used.", error)
        damaged_shards = shard.sum(torch.tensor([int(not weights)]))
        if not damaged_shards:
            return weights
    raise InputError(f"{run.path} has no model yet. Run its `recsys train` command again.")


class _MismatchError(Exception):
    """A model's settings and its weights don't belong together."""


class _AllocationLimit(TorchFunctionMode):
    """A torch mode that raises before new tensors hold more than `numbers` elements in all."""

    def __init__(self, numbers: int) -> None:
        super().__init__()
        self._left = numbers

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if func in _FACTORIES and args:
            shape = list(args[0] if isinstance(args[0], Sequence) else args)
            self._left -= math.prod(shape)
            if self._left < 0:
                raise _MismatchError(f"the model would be larger, with a tensor of {shape}")
        return func(*args, **kwargs or {})


def _build_within(settings: Settings, sizes: Mapping[str, int], stored: Shapes) -> Model:
    """Build the model, but raise before it allocates far more than the stored weights need."""
    with _AllocationLimit(2 * sum(map(math.prod, stored.values())) + _SPARE):
        return settings.model_type(settings.model, **sizes)


def _check_shapes(model: Model, stored: Shapes) -> None:
    """Raise for the first of the model's tensors that has another shape in the weights."""
    for name, tensor in (*model.named_parameters(), *model.named_buffers()):
        own = list(tensor.shape)
        if tensor.numel() and (found := list(stored.get(name, own))) != own:
            raise _MismatchError(f"{name} would have the shape {own}, and it has {found}")
