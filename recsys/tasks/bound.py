"""A task bound to a dataset, settings and a group of workers: what the training loop drives."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow as pa
import torch

from recsys.core.errors import InputError
from recsys.core.memory import keep_freed_memory
from recsys.data.arrays import Ints
from recsys.data.counting.sharing import Sharing
from recsys.data.dataset import Dataset
from recsys.data.manifest import SplitName
from recsys.data.stored.ids import StoredIds
from recsys.evaluation.metrics import Metrics
from recsys.evaluation.ranker import Ranker, scoring
from recsys.evaluation.ranks import Ranking
from recsys.evaluation.sharded_ranker import ShardedRanker
from recsys.models.base import Model
from recsys.models.row_shard import WHOLE, building
from recsys.parallel.choose import choose_strategy
from recsys.parallel.group import Group
from recsys.settings.run_settings import Settings
from recsys.storage.files import StoragePath
from recsys.tasks import find_task
from recsys.tasks.base import EpochPlan


class StepExamples(NamedTuple):
    """A worker's examples of a step, before the model collates them."""

    step: int
    examples: Any
    positions: Ints  # of the examples in the global batch; empty for a dummy example
    global_size: int


class Batch(NamedTuple):
    """A worker's micro-batches for one step. An idle worker gets a dummy, to join collectives."""

    inputs: list[Any]  # what the model's `collate` built or, for a replayed step, one `Packed`
    sizes: list[int]  # 0 for a dummy
    global_size: int


class BoundTask:
    """Gives this worker its batches, builds its model, and ranks splits with the other workers."""

    def __init__(
        self, dataset: Dataset, settings: Settings, group: Group, counts: StoragePath | None = None
    ) -> None:
        """`counts` is an optional folder that caches statistics of the training split."""
        self._counts = counts
        self.kind = find_task(settings.task)
        self.kind.check_dataset(dataset)
        self.dataset, self.settings, self.group = dataset, settings, group
        examples = dataset.manifest.splits["train"].examples
        self.steps_per_epoch = math.ceil(examples / settings.train.batch_size)
        scheduled = settings.train.epochs * self.steps_per_epoch
        self.last_step = min(scheduled, settings.train.max_steps or scheduled)
        self.strategy = choose_strategy(settings, group, len(dataset.vocabularies.items))

    def step_examples(self, epoch: int, first_step: int) -> Iterator[StepExamples]:
        """Yield this worker's examples for each step of an epoch, from its `first_step` on."""
        rank, workers = self.strategy.replica, self.strategy.replicas
        config, one_pass = self.settings.train, self.settings.model_type.one_pass
        plan = EpochPlan(config.seed, epoch, first_step, config.batch_size, rank, workers, one_pass)
        parts = self.kind.batches(self.dataset, plan)
        for step, part in enumerate(parts, epoch * self.steps_per_epoch + first_step):
            yield StepExamples(step, *part)

    def metrics(self, ranking: Ranking) -> Metrics:
        return self.kind.metrics(ranking)

    def rank(
        self,
        model: Model,
        split: SplitName,
        *,
        max_examples: int | None = None,
        stored: StoredIds | None = None,
        write: Callable[[pa.Table], None] | None = None,
    ) -> Ranking:
        """Rank the targets of a split in fp32, with the `stored` ids or else the dataset's.

        `write` is given every worker's examples with their ranks, a part at a time.
        Workers divide the examples or, under a sharded table, the items.
        """
        group, size = self.group, self.settings.eval.batch_size
        if model.shard.count == 1:
            ranker = Ranker.of(model, group.device, size)
        else:
            ranker = ShardedRanker(scoring(model, group.device), model.items, size, model.shard)
            group = Group(group.device)

        def record(own: pa.Table | None) -> None:
            for table in group.gather(own):
                if write and table is not None:
                    write(table)

        known, cold = stored or self.dataset, None
        if known.has_catalogue:
            cold = (stored.item_counts() if stored else self.dataset.total_counts()) == 0
        keep_freed_memory(self.group.device)
        with torch.no_grad():
            self.strategy.before_scoring(model.eval())
            part = self.kind.ranking()(
                ranker,
                known.vocabularies,
                self.dataset,
                split,
                max_examples=max_examples,
                rank=group.rank,
                workers=group.size,
                record=record if write else None,
                cold=cold,
            )
        return Ranking.join(group.gather(part))

    def new_model(
        self,
        settings: Settings | None = None,
        *,
        resumes: bool = False,
        note: Callable[[str], None] = lambda _: None,
        on_host: bool = False,
    ) -> Model:
        """Build a model, or a baseline from its `settings`, and fit it. All workers start alike."""
        is_baseline, settings = settings is not None, settings or self.settings
        torch.default_generator.manual_seed(settings.train.seed)
        with building(WHOLE if is_baseline else self.strategy.shard):
            model = settings.model_type(settings.model, **self.dataset.vocabularies.sizes)
        data = self.kind.train_data(self.dataset).shared(Sharing(self.group, self._counts, note))
        model.fit(replace(data, resumes=resumes))
        if not is_baseline:
            self.strategy.shard_model(model)
        return model if on_host else model.to(self.group.device)


def check_backend(task: BoundTask) -> None:
    """Refuse a `model.backend` that can't compute on the task's device."""
    settings = task.settings
    if fault := settings.model_type.backend_fault(settings.model, task.group.device):
        raise InputError(fault)
