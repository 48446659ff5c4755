"""`Model`, the interface that training and evaluation use, and the types that it exchanges."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal, NamedTuple, Self

import torch
from torch import Tensor, nn

from recsys.core.config import Config
from recsys.core.errors import InputError
from recsys.data.arrays import UNKNOWN, Ints
from recsys.data.catalogue.table import Catalogue
from recsys.data.draws import Draws
from recsys.data.train_data import TrainData
from recsys.models.row_shard import current_shard
from recsys.models.tensors import SavedNumber


@dataclass(frozen=True)
class Preset:
    """A named recipe: settings by their dotted keys, which override the defaults."""

    settings: Mapping[str, Any]
    without_validation: Mapping[str, Any] = field(default_factory=dict)
    space: Mapping[str, Any] = field(default_factory=dict)  # replaces the model's search space


class ActionsConfig(Config):
    """The settings of a model that can tell kinds of events apart."""

    actions: bool = False
    """Read each click's kind of event, such as view or buy. On if the dataset has several."""


class Load(NamedTuple):
    """The sizes of a training job, from which a model estimates its memory."""

    items: int
    users: int
    examples: int  # of the training split
    batch: int  # the examples in one pass
    shares: int  # the number of workers that split the table's columns
    cold: int = 0  # how many of the items are known from the catalogue alone
    row_shards: int = 1  # the number of workers that divide the item table's rows


class Footprint(NamedTuple):
    """The least memory that training needs, in bytes, and advice for when it doesn't fit."""

    device: int = 0
    host: int = 0
    advice: str = "Use another model"
    carrying: int = 0  # host memory needed to copy the weights for catching up


class Repeats(NamedTuple):
    """The log-probability of repeating each of a session's items, and of a `new` item instead."""

    session: Tensor  # [nodes]
    item: Tensor  # [nodes], its column of the scores
    score: Tensor  # [nodes]
    new: Tensor  # [sessions]


class Votes(NamedTuple):
    """Probabilities to add to those of the softmax. An item may get several."""

    session: Tensor  # [votes]
    item: Tensor  # [votes]
    probability: Tensor  # [votes]
    voter: Tensor | None = None  # [votes], the session's item that casts it
    by_likeness: Tensor | None = None  # [votes], whether it comes from features, not from counts


class Queries(NamedTuple):
    vectors: Tensor  # [examples, any], to multiply with the items' `index_vectors`
    repeats: Repeats | None = None
    votes: Votes | None = None


OFTEN = 3
"""The least count for a reason to say "often". Below it, the reason's kind is "because"."""


class Reason(NamedTuple):
    """The largest term in an item's score, or the kind "none" if there is no clear one."""

    kind: Literal["repeat", "follows", "like", "together", "because", "trending", "popular", "none"]
    item: int = UNKNOWN  # the request's item, for the kinds from "follows" to "because"


class Model(nn.Module):
    """The base class of all models. One without a `loss` is only fitted, and takes no steps.

    An `nn.Embedding` with `sparse=True` is a *table*: training keeps it outside DDP and updates
    only the rows that a step reads. Every other parameter must get a gradient in every step.
    """

    config_type: ClassVar[type[Config]] = Config
    defaults: ClassVar[Mapping[str, Any]] = {}
    """This model's own defaults for the `train.` and `eval.` settings."""
    space: ClassVar[Mapping[str, Any]] = {}
    """What `recsys tune` searches by default, as a file for `--space` would have it."""
    presets: ClassVar[Mapping[str, Preset]] = {}
    references: ClassVar[Sequence[Mapping[str, Any]]] = ()
    """Settings of the reference implementations. `bench --reference` times the first that runs."""
    id_tables: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """The parameters with a row for each id, and the kinds of ids in order: "users", "items"."""
    item_tables: ClassVar[tuple[str, ...]] = ()
    """The saved tensors that are split by rows among the workers under a sharded table."""
    warm_defaults: ClassVar[Mapping[str, Any]] = {}
    """Settings that override the `defaults` in a warm start."""
    one_pass: ClassVar[bool] = False
    """Whether it encodes a user's history once for all visits, so that batches must group them."""

    def __init__(self, config: Any, items: int) -> None:
        """Build the model for a vocabulary of `items` items.

        A collaborative one also takes `users`.
        """
        super().__init__()
        self.config = config
        self.items = items
        self.shard = current_shard()
        self.repeats_unknown: SavedNumber | None = None

    @classmethod
    def has_loss(cls) -> bool:
        return cls.loss is not Model.loss

    @classmethod
    def defaults_for(cls, examples: int) -> Mapping[str, Any]:
        """Settings that override the `defaults` for a training split of this size."""
        return {}

    @classmethod
    def warm_defaults_for(cls, examples: int) -> Mapping[str, Any]:
        """Settings that override the `warm_defaults`. The `examples` include the parent's pairs."""
        return {}

    @classmethod
    def footprint(cls, config: Any, load: Load) -> Footprint:
        return Footprint()

    @classmethod
    def backend_fault(cls, config: Any, device: torch.device) -> str | None:
        """The reason why the configured backend can't run on this device, or None if it can."""
        return None

    @classmethod
    def splittable_width(cls, config: Any) -> int:
        """The embedding width if workers can split the table by columns, else 0."""
        return 0

    @classmethod
    def shardable_bytes(cls, config: Any) -> int:
        """The bytes per item in `item_tables`, with Adam's state, or 0 if they can't be sharded."""
        return 0

    def fit(self, data: TrainData) -> None:
        """Read the training split, before the first step of a new or resumed run.

        What `score` needs of it must be saved with the weights.
        """

    def inherit(self, parent: Self, source: Ints) -> None:
        """In a warm start, merge in the parent's counts. Its parameters are copied elsewhere.

        `source` is each item's number in the parent, or `UNKNOWN`.
        """

    def collate(self, examples: Any, draws: Draws | None = None) -> Any:
        """Build the argument of `loss` (with `draws`) or of `score` (without).

        It runs on the host, ahead of the step and maybe in another thread, so it may depend on no
        weight. Sizes that depend on the data are settled here, which spares the step a host sync.
        Tensors in the result, and in its tuples and lists, are then moved to the device.
        """
        raise self._lacks("collate")

    def can_replay(self) -> bool:
        """Whether a step can be a CUDA graph: it has `collate_padded`, and fixed kernels."""
        return False

    def collate_padded(self, examples: Any, draws: Draws) -> Any:
        """Collate to one of a few padded shapes, with the same loss. May run in a subprocess.

        Whatever is not a tensor must be hashable, and counts as part of the shape.
        """
        raise self._lacks("collate_padded")

    def loss(self, inputs: Any) -> dict[str, Tensor]:
        """Named terms that add up to the loss, each a mean over the examples."""
        raise NotImplementedError

    def compiled_loss(self, **options: Any) -> Callable[[Any], dict[str, Tensor]]:
        """Return `loss` under `torch.compile`, for a model that `can_replay`."""
        return torch.compile(self.loss, **options)

    def solver_evaluations(self) -> int:
        """How often the model has evaluated its ODE's function so far, if it has one."""
        return 0

    def before_scoring(self) -> None:
        """Precompute what all batches share. Every worker calls this, even one with no batch."""

    def repeats_unknown_items(self) -> bool:
        """Whether it can recommend a session's own items that are outside its vocabulary."""
        return bool(self.repeats_unknown)

    def score(self, inputs: Any) -> Tensor:
        """Score every item, in a new `[examples, items]` tensor. -inf is never recommended.

        For `PartlyKnown` examples, a model that `repeats_unknown_items` adds at least one column:
        see `data.prefixes.score_columns`. Under a sharded table all workers score the same
        examples, and each returns only the columns of its `shard`.
        """
        raise self._lacks("score")

    def reasons(self, examples: Any, row: Ints, column: Ints) -> list[Reason] | None:
        """Say why each example of `row` scores the item of `column` well, if the model can."""
        return None

    def can_add_items(self) -> bool:
        """Whether it has `add_items`, and can recommend an item from its catalogue row alone."""
        return False

    def add_items(self, catalogue: Catalogue) -> None:
        """Append these catalogue items to a loaded model, as items without clicks."""
        raise self._lacks("add_items")

    def index_vectors(self) -> dict[str, Tensor]:
        """The vectors of the "items" and any "users", if scores are dot products of those."""
        return {}

    def queries(self, inputs: Any) -> Queries:
        """Encode the examples as vectors to multiply with the `index_vectors`."""
        raise InputError("This model has no vectors, so it can't encode. Use `recommend`.")

    def _lacks(self, method: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} needs a method `{method}`.")
