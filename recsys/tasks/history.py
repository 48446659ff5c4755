"""Users' histories: predict the items of a visit, old or new, from the user's earlier visits."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pyarrow as pa

from recsys.core.arguments import argument
from recsys.data import synthetic
from recsys.data.arrays import Ints, changes, ranges
from recsys.data.dataset import Dataset
from recsys.data.draws import Purpose, generator
from recsys.data.history_requests import history_queries, time_of_asking
from recsys.data.manifest import SplitName
from recsys.data.queries import HistoryQueries
from recsys.data.request import Refusals, Timing
from recsys.data.request_batch import RequestBatch
from recsys.data.stored.history import HistoryIds
from recsys.data.stored.ids import StoredIds
from recsys.data.summary import summary
from recsys.data.train_data import TrainData
from recsys.data.warm_start.catch_up_data import CatchUpVisits
from recsys.data.warm_start.learned_rows import LearnedRows
from recsys.data.warm_start.unlearned_examples import UnlearnedVisits
from recsys.data.warm_start.with_parent_ids import WithParentVisits
from recsys.tasks.base import EpochPlan, RankSplit, Slices, Task, item_rows, length_buckets
from recsys.tasks.user_options import OWN_OPTIONS, UserOptions

if TYPE_CHECKING:
    from recsys.evaluation.metrics import Metrics
    from recsys.evaluation.ranks import Ranking
    from recsys.ingest.preparation.prepare import Stages

_ROW_BYTES = 200  # for the rows, and the timelines that training and scoring make of them


class HistoryOptions(UserOptions):
    def for_test_log(self) -> Self:
        """Return the options for a test log. `split` is kept, since it defines a visit."""
        return self.model_copy(update={"valid_fraction": 0})


class HistoryTask(Task):
    name = "history"
    owner = "user"
    baselines = ("popular", "trending", "frequent")
    shortlist = ("gng-ode", "tifu-knn")
    purpose = "predicts what a user will choose next, again or for the first time, from their past"
    measures = ("recall", "ndcg")
    example_columns = ("user", "position", "item", "repeat")
    length_title = "the user's number of earlier visits"
    hides_seen_items = False
    own_options = (*OWN_OPTIONS, "target_events")
    needs_known_items = False
    options_type = HistoryOptions
    stored_ids = HistoryIds
    catch_up_data = CatchUpVisits
    unlearned_examples = UnlearnedVisits
    with_parent = WithParentVisits

    def synthetic_log(self) -> pa.Table:
        return synthetic.orders()

    def stages(self) -> "Stages":
        from recsys.ingest.preparation import as_log, prepare, shards, visits

        return prepare.Stages(visits.split_visits, shards.write_visits, as_log.visits_as_log)

    def summary(self, dataset: Dataset) -> dict[str, Any]:
        splits = dataset.manifest.splits.values()
        repeats, targets = sum(s.repeats for s in splits), sum(s.targets for s in splits)
        return summary(dataset, self.owner) | {
            "users": len(dataset.all_users),
            "visits": sum(split.visits for split in splits),
            "repeat_share": repeats / max(targets, 1),
            "knows_request_time": dataset.manifest.knows_request_time,
        }

    def overlap(self, dataset: Dataset, split: SplitName, learned: LearnedRows) -> str | None:
        count = learned.visits_in(dataset, split)
        return f"{count:,} visits from the time of the training data" if count else None

    def train_data(self, dataset: Dataset) -> TrainData:
        (timelines, _), manifest = dataset.training_visits, dataset.manifest

        def timed_items() -> Iterator[tuple[Ints, Ints]]:
            if manifest.has_times:
                yield timelines.items, timelines.times

        return TrainData(
            dataset.item_counts(),
            timelines=timelines,
            knows_time=bool(manifest.knows_request_time),
            has_times=manifest.has_times,
            timed_items=timed_items,
            catalogue=item_rows(dataset),
            total_counts=dataset.total_counts(),
            statistics_cache=dataset.statistics,
        )

    def batches(self, dataset: Dataset, plan: EpochPlan) -> Iterator[tuple[Any, Ints, int]]:
        """Shuffle the visits or, for a model that needs them together, the users."""
        _, examples = dataset.training_visits
        random, size = generator(plan.seed, Purpose.EXAMPLE_ORDER, plan.epoch), plan.batch_size
        if plan.one_pass:
            bounds = np.append(np.flatnonzero(changes(examples.start)), len(examples))
            users = random.permutation(len(bounds) - 1)
            _, order = ranges(bounds[users], bounds[users + 1])
        else:
            order = random.permutation(len(examples))
        for start in range(plan.first_step * size, len(order), size):
            whole = order[start : start + size]
            own = np.arange(*(len(whole) * n // plan.workers for n in (plan.rank, plan.rank + 1)))
            yield examples[whole[own] if len(own) else whole[:1]], own, len(whole)

    def links(self, dataset: Dataset, kinds: tuple[str, ...]) -> Iterator[tuple[Ints, Ints]]:
        """Link each target's item to the item of the row before it."""
        _, examples = dataset.training_visits
        _, row = examples.targets()
        yield examples.items[row - 1], examples.items[row]

    def dataset_bytes(self, dataset: Dataset) -> int:
        return _ROW_BYTES * sum(split.rows for split in dataset.manifest.splits.values())

    def ranking(self) -> RankSplit:
        from recsys.evaluation.visits import rank_visits

        return rank_visits

    def metrics(self, ranking: "Ranking") -> "Metrics":
        from recsys.evaluation.metrics import visit_metrics

        return visit_metrics(ranking)

    def lists(self, targets: pa.Table, owner: Ints) -> Ints:
        return (changes(owner) | changes(targets["position"].to_numpy())).cumsum() - 1

    def count_examples(self, lists: Ints) -> int:
        return len(np.unique(lists))

    def slices(self, examples: pa.Table, known: StoredIds) -> Slices:
        repeat, length = examples["repeat"].to_numpy(), examples["position"].to_numpy()
        return {
            "target": {"repeat": repeat, "new": ~repeat},
            "length": length_buckets(length, 1, 2, 5, 10, 50),
        }

    def refusals(self, timing: Timing) -> Refusals:
        if timing.knows_request_time:
            return Refusals()
        cause = "under --split leave-one-out" if timing.has_times else "on a log without times"
        return Refusals(
            at=f"The model doesn't know the request's time, since it was trained {cause}. "
            f"Leave out {argument('at')}."
        )

    def default_time(
        self, stored: StoredIds, timing: Timing, latest: int | None, now: int | None
    ) -> int | None:
        """Choose the request time. Every model trained with times needs it, for untimed items."""
        assert isinstance(stored, HistoryIds)
        if not timing.has_times:
            return None
        end = stored.last_time
        return time_of_asking(end if latest is None else max(end, latest), now)

    def queries(self, requests: RequestBatch, stored: StoredIds, timing: Timing) -> HistoryQueries:
        assert isinstance(stored, HistoryIds)
        return history_queries(requests, stored, timing)
