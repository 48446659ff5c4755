"""Session-based recommendation: predict the next click from a session's earlier ones."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from recsys.data import shard_stream
from recsys.data.arrays import Ints
from recsys.data.dataset import Dataset
from recsys.data.examples import TIMES, Sessions
from recsys.tasks.base import Task

if TYPE_CHECKING:
    from recsys.evaluation.metrics import Metrics
    from recsys.evaluation.ranks import Ranking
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
