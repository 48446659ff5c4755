"""GNG-ODE for histories, as the `Model` that training and evaluation drive."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recsys.data.arrays import Ints
from recsys.data.catalogue.alike import most_alike
from recsys.data.catalogue.table import Catalogue
from recsys.data.draws import Draws
from recsys.data.statistics import Statistics
from recsys.data.train_data import TrainData
from recsys.data.visits import VisitExamples
from recsys.models.base import Footprint, Load, Model, Preset, Reason
from recsys.models.history.gng_ode.borrowing import Borrowing
from recsys.models.history.gng_ode.collate import ITEM_FEATURES, SAMPLED_ITEMS, Collator
from recsys.models.history.gng_ode.config import (
    DEFAULTS,
    DENSE_LOG,
    DENSE_SPACE,
    FEW_VISITS,
    SMALL_LOG,
    SPACE,
    WARM,
    HistoryOdeConfig,
)
from recsys.models.history.gng_ode.inputs import Inputs
from recsys.models.history.gng_ode.losses import NEVER, choice_loss, log_total, softmax_loss
from recsys.models.history.gng_ode.neighbours import ALIKE
from recsys.models.history.gng_ode.network import Network
from recsys.models.history.gng_ode.reasons import Terms, strongest_terms
from recsys.models.history.gng_ode.sales import periods_for
from recsys.models.item_encoder import ItemEncoder
from recsys.models.ops import in_fp32, unit
from recsys.models.products import item_products
from recsys.models.reasons import confirmed
from recsys.models.tensors import tensor

_SMOOTHING_NEIGHBOURS = 32
_BLOCK = 2**14  # items whose trends are computed at a time


class HistoryGngOde(Model):
    """GNG-ODE for histories. It scores each item's log-probability of being in the next visit.

    One softmax chooses among the user's own items, the items that the latest ones vote for, and
    "another item". A second one, over item vectors and trends, says which other item that is.
    """

    config_type = HistoryOdeConfig
    defaults: ClassVar[dict[str, Any]] = DEFAULTS
    presets: ClassVar[dict[str, Preset]] = {"dense": Preset(DENSE_LOG, space=DENSE_SPACE)}
    warm_defaults: ClassVar[dict[str, Any]] = WARM
    space: ClassVar[dict[str, Any]] = SPACE
    id_tables: ClassVar[dict[str, tuple[str, ...]]] = {"table.weight": ("items",)}
    item_tables = ("table.weight",)
    one_pass = True
    config: HistoryOdeConfig

    def __init__(self, config: HistoryOdeConfig, items: int) -> None:
        super().__init__(config, items)
        self.collator = Collator(config, items)
        self.table = ItemEncoder(items, config.dim, sparse=True, config=config)
        uniform = partial(nn.init.uniform_, a=-(config.dim**-0.5), b=config.dim**-0.5)
        self.table.draw(uniform)
        if self.table.described:
            uniform(self.table.described.projection.weight)
        self.network = Network(config)
        self.trend = nn.Parameter(torch.full((ITEM_FEATURES,), 0.3))
        self.borrowing = Borrowing() if config.features else None
        self._cached: tuple[Tensor, Tensor] | None = None

    @classmethod
    def defaults_for(cls, examples: int) -> dict[str, Any]:
        return SMALL_LOG if examples < FEW_VISITS else {}

    @classmethod
    def footprint(cls, config: HistoryOdeConfig, load: Load) -> Footprint:
        table = 4 * load.items * config.dim // load.row_shards
        step = 4 * load.batch * (3 * config.negatives + 8 * SAMPLED_ITEMS * config.hidden)
        step += 4 * load.batch * 20 * config.dim * config.layers
        sales = 4 * load.items * periods_for(load.items)
        features = 2 * load.items * config.features
        advice = "Lower model.dim, raise train.accumulate, use more --workers"
        return Footprint(3 * table + features + step, sales, advice, 4 * table)

    @classmethod
    def shardable_bytes(cls, config: HistoryOdeConfig) -> int:
        return 3 * 4 * config.dim

    def fit(self, data: TrainData) -> None:
        self.collator.fit(data)
        if self.table.described and self.borrowing and not data.resumes:
            self.table.described.fit(data)
            self.borrowing.add(Statistics(data).alike(ALIKE), ~Statistics(data).cold())
        if not data.resumes:
            neighbours = self.collator.neighbours.strongest(_SMOOTHING_NEIGHBOURS)
            items, counts = (tensor(each[self.shard.rows]) for each in neighbours)
            self.table.smooth(items, counts, hops=1)

    def collate(self, examples: VisitExamples, draws: Draws | None = None) -> Inputs:
        if draws is None:
            return self.collator.for_scoring(examples, self.collator.votes(examples))
        return self.collator.for_training(examples, draws, padded=False)

    def can_replay(self) -> bool:
        return True

    def collate_padded(self, examples: VisitExamples, draws: Draws) -> Inputs:
        return self.collator.for_training(examples, draws, padded=True)

    def repeats_unknown_items(self) -> bool:
        return True

    def can_add_items(self) -> bool:
        return self.table.described is not None

    def add_items(self, catalogue: Catalogue) -> None:
        assert self.table.described and self.borrowing
        self.table.add_items(count := len(catalogue))
        self.table.described.add_items(catalogue)
        alike = most_alike(self.table.described.features, ALIKE, self.items)
        self.collator.add_items(count, alike)
        self.borrowing.add(alike, self.table.described.has_id.cpu().numpy())
        self.items += count
        self._cached = None

    @torch.no_grad()
    def reasons(self, examples: VisitExamples, row: Ints, column: Ints) -> list[Reason]:
        votes = self.collator.votes(examples)
        inputs, network = self.collator.for_scoring(examples, votes), self.network
        looked_up, voted_vectors = self._look_up(inputs)
        queries = network(inputs, unit(looked_up), unit(voted_vectors)).queries
        weights = network.voted.votes(inputs.voted, network.voters(inputs.voters)).sum(dim=1)
        terms = Terms(votes, inputs, weights, queries, *self._catalogue())
        found = strongest_terms(terms, row, column, has_times=bool(self.collator.knows_time.value))
        return confirmed(self, examples, row, column, found)

    def loss(self, inputs: Inputs) -> dict[str, Tensor]:
        return self._terms(inputs, *self._look_up(inputs))

    def compiled_loss(self, **options: Any) -> Callable[[Inputs], dict[str, Tensor]]:
        """Compile all but the look-up: compiled code can't give the table a sparse gradient."""
        terms = torch.compile(self._terms, **options)
        return lambda inputs: terms(inputs, *self._look_up(inputs))

    def score(self, inputs: Inputs) -> Tensor:
        assert inputs.scoring is not None, "collate was given draws"
        looked_up, voted_vectors = self._look_up(inputs)
        own, voted, queries = self.network(inputs, unit(looked_up), unit(voted_vectors))
        shard, total = self.shard, log_total(inputs, own, voted)
        candidates = [
            shard.select(inputs.scoring.own_column, inputs.own.example, own),
            shard.select(inputs.voted.item, inputs.voted.example, voted),
        ]
        vectors, trends = self._catalogue()
        scores = item_products(queries, vectors).add_(trends.index_select(0, inputs.requests.stage))
        if extra := shard.length(inputs.scoring.width) - scores.shape[1]:
            scores = F.pad(scores, (0, extra), value=-torch.inf)
        for column, example, _ in candidates:
            scores[example, column] = NEVER
        scores -= shard.logsumexp(scores) + total[:, None]
        for column, example, logits in candidates:
            scores[example, column] = logits - total[example]
        if self.borrowing:
            self.borrowing(scores, inputs, shard)
        return scores

    def train(self, mode: bool = True) -> Self:
        """Set the mode, and drop the cached item vectors: call `eval()` after changing weights."""
        self._cached = None
        return super().train(mode)

    def _look_up(self, inputs: Inputs) -> tuple[Tensor, Tensor]:
        """Look up the vectors of `inputs.items` and, without gradient, of the items voted for.

        If the votes' network trained the vectors too, they would memorise its targets.
        """
        with torch.no_grad():
            voted = self.table(inputs.voted.item)
        return self.table(inputs.items), voted

    def _terms(self, inputs: Inputs, looked_up: Tensor, voted_vectors: Tensor) -> dict[str, Tensor]:
        """Compute the losses, always in fp32: bf16 is too coarse for the ODE's times."""
        training = inputs.training
        assert training is not None, "collate needs draws to build targets"
        with in_fp32(looked_up):
            vectors = unit(looked_up)
            own, voted, queries = self.network(inputs, vectors, unit(voted_vectors))
            return {
                "choice": choice_loss(inputs, training, own, voted),
                "softmax": softmax_loss(inputs, training, queries, vectors, self.trend),
            }

    def _catalogue(self) -> tuple[Tensor, Tensor]:
        """The shard's unit vectors, `[dim, items]`, and their trends' logits, `[stages, items]`."""
        if self._cached:
            return self._cached
        items = np.arange(self.items)[self.shard.rows]
        parts = np.split(items, range(_BLOCK, len(items), _BLOCK))
        trends = [tensor(self.collator.trends(part)).to(self.trend) @ self.trend for part in parts]
        found = unit(self.table.catalogue()).T.contiguous(), torch.cat(trends).T.contiguous()
        if not self.training and not torch.is_grad_enabled():
            self._cached = found
        return found
