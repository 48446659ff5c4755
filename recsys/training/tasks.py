"""All that differs between kinds of recommendation: batches, ranking and the free baselines."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch

from recsys.data import lanes
from recsys.data.dataset import Dataset, SplitName
from recsys.data.draws import Draws
from recsys.data.examples import Examples, Sessions
from recsys.data.vocabulary import Vocabulary
from recsys.evaluation.metrics import Metrics, session_metrics
from recsys.evaluation.ranks import Ranking
from recsys.evaluation.sessions import rank_sessions
from recsys.models.base import Model, to_device
from recsys.training.group import Group
from recsys.training.settings import Settings


class Batch(NamedTuple):
    """A worker with no example in a step gets a filler of size 0, to join the collectives with."""

    inputs: Any  # what the model's `collate` built
    size: int
    global_size: int


class Task(ABC):
    baselines: ClassVar[tuple[str, ...]]

    def __init__(self, dataset: Dataset, settings: Settings, group: Group) -> None:
        self.dataset, self.settings, self.group = dataset, settings, group
        examples = dataset.manifest.splits["train"].examples
        self.steps_per_epoch = math.ceil(examples / settings.train.batch_size)
        scheduled = settings.train.epochs * self.steps_per_epoch
        self.last_step = min(scheduled, settings.train.max_steps or scheduled)

    @abstractmethod
    def batches(self, model: Model, epoch: int, first_step: int) -> Iterator[Batch]:
        """This worker's batches of an epoch, from that epoch's `first_step` on."""

    @abstractmethod
    def metrics(self, ranking: Ranking) -> Metrics: ...

    @abstractmethod
    def _rank_part(
        self, model: Model, vocabulary: Vocabulary, split: SplitName, max_examples: int | None
    ) -> Ranking | None:
        """Rank this worker's examples, if it has any."""

    def rank(
        self,
        model: Model,
        split: SplitName,
        *,
        max_examples: int | None = None,
        vocabulary: Vocabulary | None = None,
    ) -> Ranking:
        """Rank a split, in fp32. `vocabulary` is the model's, if it is not the dataset's."""
        model.eval()
        with torch.no_grad():
            part = self._rank_part(
                model, vocabulary or self.dataset.vocabulary, split, max_examples
            )
        return Ranking.join([part for part in self.group.gather(part) if part is not None])

    def new_model(self, settings: Settings | None = None) -> Model:
        """A fitted model with its initial weights, which are the same on every worker."""
        settings = settings or self.settings
        torch.default_generator.manual_seed(settings.train.seed)
        model = settings.model_type(settings.model, self.dataset.manifest.items)
        model.fit(self.dataset.train_data())
        return model.to(self.group.device)


class SessionTask(Task):
    baselines = ("popular", "recent")

    def batches(self, model: Model, epoch: int, first_step: int) -> Iterator[Batch]:
        config = self.settings.train
        shares = lanes.stream(
            self.dataset,
            seed=config.seed,
            epoch=epoch,
            first_step=first_step,
            batch_size=config.batch_size,
            rank=self.group.rank,
            workers=self.group.size,
        )
        filler = Sessions(np.array([0, 2]), np.array([0, 0]), np.array([0, 0])).examples()
        for step, share in enumerate(shares, epoch * self.steps_per_epoch + first_step):
            places = share.places if share.examples else np.array([0])
            draws = Draws(config.seed, step, places, share.global_size)
            inputs = model.collate(share.examples or filler, draws)
            yield Batch(inputs, len(share.places), share.global_size)

    def metrics(self, ranking: Ranking) -> Metrics:
        return session_metrics(ranking)

    def _rank_part(
        self, model: Model, vocabulary: Vocabulary, split: SplitName, max_examples: int | None
    ) -> Ranking | None:
        def score(examples: Examples) -> torch.Tensor:
            return model.score(to_device(model.collate(examples), self.group.device))

        return rank_sessions(
            score,
            vocabulary,
            self.dataset,
            split,
            batch_size=self.settings.eval.batch_size,
            max_examples=max_examples,
            rank=self.group.rank,
            workers=self.group.size,
        )


def task_for(dataset: Dataset, settings: Settings, group: Group) -> Task:
    return {"session": SessionTask}[settings.task](dataset, settings, group)
