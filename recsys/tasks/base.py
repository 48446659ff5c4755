"""`Task`: the interface that each kind of recommendation task implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol

import numpy as np
import pyarrow as pa

from recsys.core.errors import InputError, unknown
from recsys.core.warning_list import warn
from recsys.data import synthetic
from recsys.data.arrays import Bools, Ints
from recsys.data.catalogue.table import Catalogue
from recsys.data.dataset import Dataset
from recsys.data.manifest import SplitName
from recsys.data.options import PrepareOptions
from recsys.data.queries import QueryBatch
from recsys.data.request import Refusals, Timing
from recsys.data.request_batch import RequestBatch
from recsys.data.stored.ids import StoredIds
from recsys.data.train_data import TrainData
from recsys.data.vocabulary import Vocabularies
from recsys.data.warm_start.catch_up_data import CatchUpData
from recsys.data.warm_start.learned_rows import LearnedRows
from recsys.data.warm_start.unlearned_examples import UnlearnedExamples
from recsys.data.warm_start.with_parent_ids import WithParentIds

if TYPE_CHECKING:
    from recsys.evaluation.metrics import Metrics
    from recsys.evaluation.ranker import Ranker
    from recsys.evaluation.ranks import Ranking, Record
    from recsys.ingest.database import Database
    from recsys.ingest.logs.clicks import Clicks
    from recsys.ingest.preparation.prepare import Stages
    from recsys.settings.run_settings import Settings

Slices = dict[str, dict[str, Bools]]
"""Ways to divide test examples into named parts, such as by "length"."""


class EpochPlan(NamedTuple):
    """The parameters that determine one worker's batches in an epoch."""

    seed: int
    epoch: int
    first_step: int
    batch_size: int
    rank: int
    workers: int
    one_pass: bool = False  # whether the model needs a user's examples together, in order


class RankSplit(Protocol):
    """Ranks the targets of one worker's share of a split, for a model with `vocabularies`.

    With `max_examples`, it ranks a fixed sample. `record` receives the examples with their ranks.
    `cold` is a mask of the items without a training click, which also get metrics of their own.
    """

    def __call__(
        self,
        ranker: "Ranker",
        vocabularies: Vocabularies,
        dataset: Dataset,
        split: SplitName,
        *,
        max_examples: int | None,
        rank: int,
        workers: int,
        record: "Record | None" = None,
        cold: Bools | None = None,
    ) -> "Ranking": ...


class Task(ABC):
    """A kind of recommendation task. Stateless, and imports torch and DuckDB only in methods."""

    name: ClassVar[str]
    owner: ClassVar[str]
    """The word for what a row belongs to, such as "session" or "user"."""
    baselines: ClassVar[tuple[str, ...]]
    """The models that need no training, which are scored beside every run."""
    shortlist: ClassVar[tuple[str, ...]]
    """The models that `train auto` tries besides the baselines, likeliest winner first."""
    purpose: ClassVar[str]
    """What its models do, for reports. It completes the sentence "The model ..."."""
    measures: ClassVar[tuple[str, ...]]
    """The metrics that can select a model, without their cutoffs."""
    example_columns: ClassVar[tuple[str, ...]]
    """The columns that identify a test example in a table of ranks. The first is the `owner`."""
    length_title: ClassVar[str]
    """The heading of the "length" slices in a report."""
    hides_seen_items: ClassVar[bool]
    """Whether a user's own items are excluded from ranking, and so can't be targets."""
    own_options: ClassVar[tuple[str, ...]]
    """The options of `prepare` that it takes and other tasks may not."""
    needs_known_items: ClassVar[bool] = True
    """Whether a request needs a known item, for a model that doesn't repeat unknown ones."""
    options_type: ClassVar[type[PrepareOptions]] = PrepareOptions
    stored_ids: ClassVar[type[StoredIds]]
    catch_up_data: ClassVar[type[CatchUpData]]
    unlearned_examples: ClassVar[type[UnlearnedExamples]]
    with_parent: ClassVar[type[WithParentIds]] = WithParentIds

    def check_dataset(self, dataset: Dataset) -> None:
        """Refuse a dataset that was prepared for another task."""
        if (task := dataset.manifest.task) != self.name:
            raise InputError(f"{dataset.path} is a {task} dataset, and this is a {self.name} run.")

    # Preparing

    def synthetic_log(self) -> pa.Table:
        """The log to train on where none is given."""
        return synthetic.shop()

    @abstractmethod
    def stages(self) -> "Stages":
        """The functions that split a log's clicks and write them as a dataset."""

    @abstractmethod
    def summary(self, dataset: Dataset) -> dict[str, Any]:
        """What `prepare` reports of a dataset."""

    @abstractmethod
    def overlap(self, dataset: Dataset, split: SplitName, learned: LearnedRows) -> str | None:
        """Describe how much of a split a model may have trained on, or return None."""

    def advice(self, dataset: Dataset) -> str | None:
        """A warning if another task would suit the dataset's log better."""
        return None

    # Training

    def settings_for(
        self,
        dataset: Dataset,
        model: str,
        preset: str | None,
        given: Mapping[str, Any],
        parent: "Settings | None" = None,
        **options: Any,
    ) -> "Settings":
        """Resolve a model's settings for a dataset. The `options` are those of `resolve`.

        `parent` has the settings of the run that a warm start begins from.
        """
        from recsys.settings.model_inputs import check_inputs, dense_recipe, implied_inputs
        from recsys.settings.resolve import resolve

        validates, examples = dataset.has("valid"), dataset.manifest.splits["train"].examples
        implied = implied_inputs(dataset.manifest, model, parent)
        implied |= {} if preset else dense_recipe(dataset.manifest, model, parent)
        settings = resolve(
            self.name,
            model,
            preset,
            given,
            has_validation=validates,
            examples=examples,
            implied=implied,
            **options,
        )
        check_inputs(dataset.manifest, settings, parent)
        if settings.eval.metric not in self.metric_names():
            raise unknown(f"{self.name} eval.metric", settings.eval.metric, self.metric_names())
        return settings

    @abstractmethod
    def train_data(self, dataset: Dataset) -> TrainData:
        """Return the training data that a model's `fit` reads, apart from its batches."""

    @abstractmethod
    def batches(self, dataset: Dataset, plan: EpochPlan) -> Iterator[tuple[Any, Ints, int]]:
        """Yield one worker's part of each global batch of an epoch.

        A part is (examples, their positions in the global batch, the global batch size). A worker
        without examples gets a dummy example, which has no position.
        """

    @abstractmethod
    def links(self, dataset: Dataset, kinds: tuple[str, ...]) -> Iterator[tuple[Ints, Ints]]:
        """Yield pairs of embedding rows that are neighbours in the training split.

        `kinds` says whose rows the table holds. A warm start initialises a new id's row near its
        neighbours.
        """

    def dataset_bytes(self, dataset: Dataset) -> int:
        """The least memory that each worker needs for the dataset, beyond a model's footprint."""
        return 0

    # Evaluating

    @abstractmethod
    def ranking(self) -> RankSplit:
        """The function that ranks the targets of a split."""

    @abstractmethod
    def metrics(self, ranking: "Ranking") -> "Metrics": ...

    def metric_names(self) -> list[str]:
        from recsys.evaluation.ranks import CUTOFFS

        return [f"{name}@{k}" for name in self.measures for k in CUTOFFS]

    def lists(self, targets: pa.Table, owner: Ints) -> Ints:
        """Return the index of the ranked list that each row of a sorted rank table is in.

        `owner` is each row's session or user index.
        """
        return np.arange(len(owner))

    def count_examples(self, lists: Ints) -> int:
        """Count the examples, given each target's list index from `lists`."""
        return len(lists)

    @abstractmethod
    def slices(self, examples: pa.Table, known: StoredIds) -> Slices:
        """Divide the test examples for a comparison. `known` is what a run trained on."""

    # Recommending

    @abstractmethod
    def refusals(self, timing: Timing) -> Refusals:
        """Return the error message for each request field that this task doesn't support."""

    def default_time(
        self, stored: StoredIds, timing: Timing, latest: int | None, now: int | None
    ) -> int | None:
        """Choose the request time for a request that gives none, if the task needs one.

        `latest` is the time of the request's last row. Without `now`, the result is reproducible.
        """
        return None

    @abstractmethod
    def queries(self, requests: RequestBatch, stored: StoredIds, timing: Timing) -> QueryBatch:
        """Turn requests into the model's queries, using the run's `stored` ids and histories."""

    def group_requests(self, db: "Database", clicks: "Clicks", known: Vocabularies) -> None:
        """Group a log's rows into requests, so that each `owner` gets one list.

        Rows of users are grouped already. This only warns if the model knows none of the users.
        """
        assert known.users is not None
        owners = db.table("SELECT DISTINCT owner FROM clicks")["owner"]
        if not any(id_.as_py() in known.users for id_ in owners):
            example = known.users.example
            warn("every user of the log is new to the model, whose ids are like %r.", example)

    def user_numbers(self, owners: pa.Array, known: Vocabularies) -> Ints:
        """Return the run's user index for each `owner`, or `UNKNOWN`."""
        assert known.users is not None
        return known.users.encode(owners.to_pylist())


def item_rows(dataset: Dataset) -> Catalogue | None:
    """The catalogue's row of each item of the vocabulary, if the dataset has a catalogue."""
    catalogue = dataset.catalogue
    return None if catalogue is None else catalogue.for_items(dataset.vocabulary)


def length_buckets(length: Ints, *starts: int) -> dict[str, Bools]:
    """Divide examples by their lengths, into ranges with names like "2", "3-4" and "5+"."""
    parts = {
        f"{low}" if high == low + 1 else f"{low}-{high - 1}": (low <= length) & (length < high)
        for low, high in pairwise(starts)
    }
    return parts | {f"{starts[-1]}+": length >= starts[-1]}
