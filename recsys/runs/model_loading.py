"""Build a run's model and load its stored weights."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

import torch

from recsys.core.devices import as_memory_error
from recsys.core.errors import InputError
from recsys.core.warning_list import warn
from recsys.data.vocabulary import Vocabularies
from recsys.models.base import Model
from recsys.runs.checkpoints import (
    WEIGHTS,
    DamagedError,
    Weights,
    read_shapes,
    read_weights,
)
from recsys.runs.layout import CONFIG, RESULT
from recsys.runs.run import Run
from recsys.runs.weight_shapes import MismatchError, build_within, check_shapes
from recsys.storage import files


def load_model(run: Run) -> tuple[Model, Vocabularies]:
    """The best model or, of a run that hasn't finished, the best so far."""
    if (run.folder / RESULT).exists():
        return model_with(run, read_weights(run.folder / WEIGHTS, run.weights_hash()))
    weights = _best_so_far(run)
    warn("%s hasn't finished. This is its best model so far.", run.path)
    return model_with(run, weights)


def model_with(run: Run, weights: Weights) -> tuple[Model, Vocabularies]:
    vocabularies = run.known.vocabularies
    shapes = {name: each.shape for name, each in weights.items()}
    with _fitting_weights(run):
        model = build_within(run.settings, vocabularies.sizes, shapes)
        check_shapes(model, shapes)
        model.load_state_dict(weights)
    return model.eval(), vocabularies


def check_size(run: Run, purpose: str) -> None:
    """Refuse a run that hasn't finished, or whose settings far outgrow its weights.

    It loads no weights, and builds the model for only two items.
    """
    run.result(purpose)
    sizes = {"items": 2, "users": 2} if run.settings.task == "collaborative" else {"items": 2}
    shapes = read_shapes(run.folder / WEIGHTS)
    with _fitting_weights(run), torch.random.fork_rng([]):
        build_within(run.settings, sizes, shapes)


@contextmanager
def _fitting_weights(run: Run) -> Iterator[None]:
    """Name the run in any failure of a block that builds its model."""
    with files.reading(run.path), as_memory_error():
        try:
            yield
        except MismatchError as error:
            raise InputError(
                f"The weights of {run.folder} don't fit its {CONFIG} and its ids: {error}. "
                "Restore the folder's own files, or train the run again."
            ) from None


def _best_so_far(run: Run) -> Weights:
    checkpoints = run.checkpoints
    steps = checkpoints.steps()[::-1]
    with suppress(DamagedError, IndexError):
        steps.insert(0, checkpoints.progress(steps[0]).best_step or steps[0])
    for step in dict.fromkeys(steps):
        try:
            return checkpoints.weights(step)
        except DamagedError as error:
            warn("%s The latest sound checkpoint is used.", error)
    raise InputError(f"{run.path} has no model yet. Run its `recsys train` command again.")
