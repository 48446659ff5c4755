"""Session-based recommendation: predict the next click from a session's earlier ones."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from recsys.core.arguments import argument
from recsys.data import shard_stream
from recsys.data.actions import renumber_actions
from recsys.data.arrays import UNKNOWN, Ints
from recsys.data.counting.split_sessions import SplitSessions
from recsys.data.dataset import Dataset
from recsys.data.examples import TIMES, Examples, Sessions
from recsys.data.manifest import SplitName
from recsys.data.queries import SessionQueries
from recsys.data.request import Refusals, Timing
from recsys.data.request_batch import RequestBatch
from recsys.data.stored.ids import StoredIds
from recsys.data.stored.session import SessionIds
from recsys.data.summary import summary
from recsys.data.train_data import TrainData
from recsys.data.vocabulary import Vocabularies
from recsys.data.warm_start.catch_up_data import CatchUpSessions
from recsys.data.warm_start.learned_rows import LearnedRows
from recsys.data.warm_start.unlearned_examples import UnlearnedSessions
from recsys.tasks.base import EpochPlan, RankSplit, Slices, Task, item_rows, length_buckets

if TYPE_CHECKING:
    from recsys.evaluation.metrics import Metrics
    from recsys.evaluation.ranks import Ranking
    from recsys.ingest.database import Database
    from recsys.ingest.logs.clicks import Clicks
    from recsys.ingest.preparation.prepare import Stages


class SessionTask(Task):
    name = "session"
    owner = "session"
    baselines = ("popular", "trending", "recent")
    shortlist = ("gng-ode", "v-sknn", "narm")
    purpose = "predicts a visitor's next click from the earlier clicks of the same visit"
    measures = ("hr", "mrr", "ndcg")
    example_columns = ("session", "position", "item", "repeat")
    length_title = "the prefix's length"
    hides_seen_items = False
    own_options = (
        "session_col",
        "gap",
        "drop_repeats",
        "max_session_length",
        "min_session_length",
        "target_events",
    )
    stored_ids = SessionIds
    catch_up_data = CatchUpSessions
    unlearned_examples = UnlearnedSessions

    def stages(self) -> "Stages":
        from recsys.ingest.preparation import as_log, prepare, sessions, shards

        return prepare.Stages(sessions.split_sessions, shards.write_sessions, as_log.clicks_as_log)

    def summary(self, dataset: Dataset) -> dict[str, Any]:
        splits = dataset.manifest.splits.values()
        repeats, examples = sum(s.repeats for s in splits), sum(s.examples for s in splits)
        return summary(dataset, self.owner) | {"repeat_share": repeats / max(examples, 1)}

    def overlap(self, dataset: Dataset, split: SplitName, learned: LearnedRows) -> str | None:
        count = learned.sessions_in(dataset, split)
        return f"{count:,} sessions from the time of the training data" if count else None

    def train_data(self, dataset: Dataset) -> TrainData:
        def timed_items() -> Iterator[tuple[Ints, Ints]]:
            if dataset.manifest.has_times:
                yield from ((part.items, part.times) for part in dataset.train_sessions())

        return TrainData(
            dataset.item_counts(),
            median_gap=dataset.manifest.median_gap or 1.0,
            has_times=dataset.manifest.has_times,
            sessions=SplitSessions(dataset),
            timed_items=timed_items,
            catalogue=item_rows(dataset),
            total_counts=dataset.total_counts(),
            statistics_cache=dataset.statistics,
        )

    def batches(self, dataset: Dataset, plan: EpochPlan) -> Iterator[tuple[Any, Ints, int]]:
        shares = shard_stream.stream(
            dataset,
            seed=plan.seed,
            epoch=plan.epoch,
            first_step=plan.first_step,
            batch_size=plan.batch_size,
            rank=plan.rank,
            workers=plan.workers,
        )
        columns = renumber_actions({TIMES: np.array([0, 0])}, 2, [], dataset.manifest.actions)
        filler = Sessions(np.array([0, 2]), np.array([0, 0]), columns).examples()
        return ((share.examples or filler, share.positions, share.global_size) for share in shares)

    def links(self, dataset: Dataset, kinds: tuple[str, ...]) -> Iterator[tuple[Ints, Ints]]:
        """Consecutive clicks are linked."""
        for sessions in dataset.train_sessions():
            _, click = sessions.targets()
            yield sessions.items[click - 1], sessions.items[click]

    def ranking(self) -> RankSplit:
        from recsys.evaluation.sessions import rank_sessions

        return rank_sessions

    def metrics(self, ranking: "Ranking") -> "Metrics":
        from recsys.evaluation.metrics import session_metrics

        return session_metrics(ranking)

    def slices(self, examples: pa.Table, known: StoredIds) -> Slices:
        repeat, length = examples["repeat"].to_numpy(), examples["position"].to_numpy()
        return {
            "target": {"repeat": repeat, "new": ~repeat},
            "length": length_buckets(length, 1, 2, 3, 5, 10),
        }

    def refusals(self, timing: Timing) -> Refusals:
        return Refusals(
            user=f"A session model knows no users. Give a session's clicks with "
            f"{argument('items')}, or a log of sessions with {argument('log')}.",
            at_alone=f"{argument('at')} needs the clicks' times ({argument('times')}), in a "
            "request for one session.",
        )

    def queries(self, requests: RequestBatch, stored: StoredIds, timing: Timing) -> SessionQueries:
        start, stop = requests.offsets[:-1], requests.offsets[1:]
        target, wait = np.full(len(start), UNKNOWN), requests.wait()
        whole = Examples(requests.items, requests.columns, start, stop, stop, target, wait)
        return SessionQueries.of(whole, len(requests.known), requests.unknown)

    def group_requests(self, db: "Database", clicks: "Clicks", known: Vocabularies) -> None:
        from recsys.ingest.logs.sessions import form_sessions

        form_sessions(db, clicks)

    def user_numbers(self, owners: pa.Array, known: Vocabularies) -> Ints:
        return np.full(len(owners), UNKNOWN)
