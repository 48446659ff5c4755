"""Collaborative filtering: rank the items that a user lacks, from all users' interactions."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from recsys.core.warning_list import warn
from recsys.data.arrays import UNKNOWN, Bools, Ints, ranges
from recsys.data.dataset import Dataset
from recsys.data.draws import Purpose, generator
from recsys.data.histories import Histories
from recsys.data.queries import UserQueries
from recsys.data.request_batch import RequestBatch
from recsys.data.run_vocabulary import Kind
from recsys.data.vocabulary import Vocabularies
from recsys.tasks.base import StoredItems, Task

if TYPE_CHECKING:
    from recsys.evaluation.metrics import Metrics
    from recsys.evaluation.ranks import Ranking
    from recsys.ingest.database import Database
    from recsys.ingest.logs.clicks import Clicks
    from recsys.settings.train_config import TrainConfig


class CollaborativeTask(Task):
    name = "collaborative"
    owner = "user"
    baselines = ("popular", "trending")

    def batches(
        self,
        dataset: Dataset,
        config: "TrainConfig",
        epoch: int,
        first_step: int,
        rank: int,
        workers: int,
    ) -> Iterator[tuple[Any, Ints, int]]:
        """Every worker holds the whole graph, so an example is just an interaction's position."""
        random, size = generator(config.seed, Purpose.EXAMPLE_ORDER, epoch), config.batch_size
        order = random.permutation(dataset.train_positions)
        for start in range(first_step * size, dataset.manifest.splits["train"].examples, size):
            whole = order[start : start + size]
            own = np.arange(rank, len(whole), workers)
            yield whole[own] if len(own) else whole[:1], own, len(whole)

    def rank(self, *arguments: Any, **options: Any) -> "Ranking":
        from recsys.evaluation.users import rank_users

        return rank_users(*arguments, **options)

    def metrics(self, ranking: "Ranking") -> "Metrics":
        from recsys.evaluation.metrics import user_metrics

        return user_metrics(ranking)

    def refusals(self) -> dict[str, str]:
        return {
            "times": "A collaborative model takes no times: give the items oldest first.",
            "seen items": "exclude_seen=False would have no effect: a collaborative model never "
            "recommends a user's own items. Leave it out, or use a session model, which can repeat "
            "them.",
        }

    def queries(self, requests: RequestBatch, items: int, stored: StoredItems) -> UserQueries:
        """A user's items are those that the run has stored, followed by those of the request."""
        users, offsets = requests.users, requests.offsets
        if not len(requests.items):
            return UserQueries(stored("seen")[users], stored("disliked")[users])
        old, row = np.flatnonzero(users != UNKNOWN), ranges(offsets[:-1], offsets[1:])[0]

        def histories(kind: Kind, clicks: Bools) -> Histories:
            rows, numbers = row[clicks], requests.items[clicks]
            if len(old):
                earlier = stored(kind)[users[old]]
                rows, numbers = (
                    np.append(old[earlier.rows], rows),
                    np.append(earlier.items, numbers),
                )
            first = np.sort(np.unique((rows << 32) + numbers, return_index=True)[1])
            return replace(Histories.of(rows[first], numbers[first], len(users)), users=users)

        is_known, liked = requests.items < items, requests.liked
        seen = histories("seen", is_known & liked)
        return UserQueries(seen, histories("disliked", is_known & ~liked))

    def group_requests(self, db: "Database", clicks: "Clicks", known: Vocabularies) -> None:
        """The owners are users already. If all are new, their ids may be in another format."""
        assert known.users is not None
        owners = db.table("SELECT DISTINCT owner FROM clicks")["owner"]
        if not any(id_.as_py() in known.users for id_ in owners):
            example = known.users.example
            warn("every user of the log is new to the model, whose ids are like %r.", example)

    def user_numbers(self, owners: pa.Array, known: Vocabularies) -> Ints:
        assert known.users is not None
        return known.users.encode(owners.to_pylist())
