"""Collaborative filtering: rank the items that a user lacks, from all users' interactions."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from recsys.data.arrays import Ints
from recsys.data.dataset import Dataset
from recsys.data.draws import Purpose, generator
from recsys.tasks.base import Task

if TYPE_CHECKING:
    from recsys.evaluation.metrics import Metrics
    from recsys.evaluation.ranks import Ranking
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
