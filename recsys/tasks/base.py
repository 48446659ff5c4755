"""The interface of a kind of recommendation."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

from recsys.core.errors import InputError
from recsys.data.arrays import Ints
from recsys.data.dataset import Dataset

if TYPE_CHECKING:
    from recsys.evaluation.metrics import Metrics
    from recsys.evaluation.ranks import Ranking
    from recsys.settings.train_config import TrainConfig


class Task(ABC):
    """A kind of recommendation. It has no state, and imports torch and DuckDB only in methods."""

    name: ClassVar[str]
    owner: ClassVar[str]
    """The word for what a row belongs to, such as "session" or "user"."""
    baselines: ClassVar[tuple[str, ...]]
    """The models that need no training, which are scored beside every run."""

    def check_dataset(self, dataset: Dataset) -> None:
        """Refuse a dataset that was prepared for another task."""
        if (task := dataset.manifest.task) != self.name:
            raise InputError(f"{dataset.path} is a {task} dataset, and this is a {self.name} run.")

    # Training

    @abstractmethod
    def batches(
        self,
        dataset: Dataset,
        config: "TrainConfig",
        epoch: int,
        first_step: int,
        rank: int,
        workers: int,
    ) -> Iterator[tuple[Any, Ints, int]]:
        """Yield one worker's part of each global batch of an epoch, from `first_step` on.

        A part is the examples, their positions in the global batch, and that batch's size. A worker
        without examples gets a filler, which has no position.
        """

    # Evaluating

    @abstractmethod
    def rank(self, *arguments: Any, **options: Any) -> "Ranking":
        """Rank the targets of one worker's examples. It takes what `rank_sessions` does."""

    @abstractmethod
    def metrics(self, ranking: "Ranking") -> "Metrics": ...
