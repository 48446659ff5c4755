"""Session-based recommendation: predict the next click from a session's earlier ones."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from recsys.core.arguments import argument
from recsys.data import shard_stream
from recsys.data.arrays import UNKNOWN, Ints
from recsys.data.dataset import Dataset
from recsys.data.examples import TIMES, Examples, Sessions
from recsys.data.queries import SessionQueries
from recsys.data.request_batch import RequestBatch
from recsys.data.vocabulary import Vocabularies
from recsys.tasks.base import StoredItems, Task

if TYPE_CHECKING:
    from recsys.evaluation.metrics import Metrics
    from recsys.evaluation.ranks import Ranking
    from recsys.ingest.database import Database
    from recsys.ingest.logs.clicks import Clicks
    from recsys.settings.train_config import TrainConfig


class SessionTask(Task):
    name = "session"
    owner = "session"
    baselines = ("popular", "trending", "recent")

    def batches(
        self,
        dataset: Dataset,
        config: "TrainConfig",
        epoch: int,
        first_step: int,
        rank: int,
        workers: int,
    ) -> Iterator[tuple[Any, Ints, int]]:
        shares = shard_stream.stream(
            dataset,
            seed=config.seed,
            epoch=epoch,
            first_step=first_step,
            batch_size=config.batch_size,
            rank=rank,
            workers=workers,
        )
        filler = Sessions(np.array([0, 2]), np.array([0, 0]), {TIMES: np.array([0, 0])}).examples()
        return ((share.examples or filler, share.positions, share.global_size) for share in shares)

    def rank(self, *arguments: Any, **options: Any) -> "Ranking":
        from recsys.evaluation.sessions import rank_sessions

        return rank_sessions(*arguments, **options)

    def metrics(self, ranking: "Ranking") -> "Metrics":
        from recsys.evaluation.metrics import session_metrics

        return session_metrics(ranking)

    def refusals(self) -> dict[str, str]:
        return {
            "user": f"A session model knows no users. Give a session's clicks with "
            f"{argument('items')}, or a log of sessions with {argument('log')}."
        }

    def queries(self, requests: RequestBatch, items: int, stored: StoredItems) -> SessionQueries:
        start, stop = requests.offsets[:-1], requests.offsets[1:]
        target = np.full(len(start), UNKNOWN)
        whole = Examples(requests.items, requests.columns, start, stop, stop, target, requests.wait)
        return SessionQueries.of(whole, items, requests.unknown)

    def group_requests(self, db: "Database", clicks: "Clicks", known: Vocabularies) -> None:
        from recsys.ingest.logs.sessions import form_sessions

        form_sessions(db, clicks)
