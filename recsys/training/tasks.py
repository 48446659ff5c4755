"""All that differs between kinds of recommendation: batches, ranking and the free baselines."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import torch

from recsys.data import lanes
from recsys.data.dataset import Dataset, SplitName
from recsys.data.draws import Draws, Purpose, generator
from recsys.data.examples import Sessions
from recsys.data.vocabulary import Vocabularies
from recsys.errors import InputError
from recsys.evaluation.metrics import Metrics, session_metrics, user_metrics
from recsys.evaluation.ranks import Ranking
from recsys.evaluation.sessions import rank_sessions
from recsys.evaluation.users import rank_users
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
    rank_part: ClassVar[Callable[..., Ranking]]  # ranks this worker's examples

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

    def rank(
        self,
        model: Model,
        split: SplitName,
        *,
        max_examples: int | None = None,
        vocabularies: Vocabularies | None = None,
        write: Callable[[pa.Table], None] | None = None,
    ) -> Ranking:
        """Rank a split, in fp32. `vocabularies` are the model's, if they are not the dataset's.

        `write` is given every worker's examples with their ranks, a part at a time.
        """

        def record(own: pa.Table | None) -> None:
            for table in self.group.gather(own):
                if write and table is not None:
                    write(table)

        model.eval()
        with torch.no_grad():
            part = type(self).rank_part(
                lambda examples: model.score(to_device(model.collate(examples), self.group.device)),
                vocabularies or self.dataset.vocabularies,
                self.dataset,
                split,
                batch_size=self.settings.eval.batch_size,
                max_examples=max_examples,
                rank=self.group.rank,
                workers=self.group.size,
                record=record if write else None,
            )
        return Ranking.join(self.group.gather(part))

    def new_model(self, settings: Settings | None = None) -> Model:
        """A fitted model with its initial weights, which are the same on every worker."""
        settings = settings or self.settings
        torch.default_generator.manual_seed(settings.train.seed)
        model = settings.model_type(settings.model, **self.dataset.vocabularies.sizes)
        model.fit(self.dataset.train_data())
        return model.to(self.group.device)


class SessionTask(Task):
    baselines = ("popular", "recent")
    rank_part = rank_sessions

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
            draws = Draws(config.seed, epoch, step, places, share.global_size)
            inputs = model.collate(share.examples or filler, draws)
            yield Batch(inputs, len(share.places), share.global_size)

    def metrics(self, ranking: Ranking) -> Metrics:
        return session_metrics(ranking)


class CollaborativeTask(Task):
    """Every worker holds the whole graph, and takes its slice of each global batch."""

    baselines = ("popular",)
    rank_part = rank_users

    def batches(self, model: Model, epoch: int, first_step: int) -> Iterator[Batch]:
        seed, size = self.settings.train.seed, self.settings.train.batch_size
        interactions = self.dataset.manifest.splits["train"].examples
        order = generator(seed, Purpose.EXAMPLE_ORDER, epoch).permutation(interactions)
        for step in range(first_step, self.steps_per_epoch):
            whole = order[step * size : (step + 1) * size]
            own = np.arange(self.group.rank, len(whole), self.group.size)
            places = own if len(own) else np.array([0])
            draws = Draws(seed, epoch, epoch * self.steps_per_epoch + step, places, len(whole))
            yield Batch(model.collate(whole[places], draws), len(own), len(whole))

    def metrics(self, ranking: Ranking) -> Metrics:
        return user_metrics(ranking)


def task_for(dataset: Dataset, settings: Settings, group: Group) -> Task:
    if (task := dataset.manifest.task) != settings.task:
        raise InputError(f"{dataset.path} is a {task} dataset, and this is a {settings.task} run.")
    tasks: dict[str, type[Task]] = {"session": SessionTask, "collaborative": CollaborativeTask}
    return tasks[settings.task](dataset, settings, group)
