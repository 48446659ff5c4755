"""The base class of graph models: the softmax and BPR losses. A subclass adds `propagate`."""

from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from recsys.data.arrays import Ints
from recsys.data.draws import Draws
from recsys.data.statistics import Statistics
from recsys.data.train_data import TrainData
from recsys.models.base import Footprint, Load
from recsys.models.collaborative.columns import WHOLE, Columns
from recsys.models.collaborative.config import (
    LARGE_LOG,
    RANKING_SPACE,
    RankingConfig,
    in_large_batches,
    published,
)
from recsys.models.collaborative.direction import lateness, turn_ahead
from recsys.models.collaborative.embedding import EmbeddingModel
from recsys.models.collaborative.graph import random_int32
from recsys.models.collaborative.grouped_loss import mean_over_groups, mean_penalty
from recsys.models.collaborative.pair_sampling import PairGroup, Pairs, PairSampler
from recsys.models.collaborative.propagation import Propagation
from recsys.models.ops import is_eager_cpu, log_partition, split_rows, unit
from recsys.models.tensors import tensor

_BYTES_PER_EDGE = 16
_BYTES_PER_LISTED_EDGE = 130  # while the `EdgeList` is built


class Inputs(NamedTuple):
    pairs: Pairs | list[PairGroup]
    drawn: Any  # by `entry_draws`


class RankingModel(EmbeddingModel):
    config_type: ClassVar[type[RankingConfig]] = RankingConfig
    space: ClassVar[dict[str, Any]] = RANKING_SPACE
    presets = published({})
    warm_defaults: ClassVar[dict[str, Any]] = {"train.epochs": 10}
    uses_last_hop = False
    """Whether `propagate` calls `Propagation.polynomial` with a power of Â."""

    def __init__(self, config: RankingConfig, items: int, users: int) -> None:
        super().__init__(config, items, users, config.recency_decay, config.transitions)

    @classmethod
    def defaults_for(cls, examples: int) -> dict[str, Any]:
        return in_large_batches(examples) if examples > LARGE_LOG else {}

    @classmethod
    def warm_defaults_for(cls, examples: int) -> dict[str, Any]:
        return cls.defaults_for(examples)

    @classmethod
    def footprint(cls, config: Any, load: Load) -> Footprint:
        links = min(load.examples * config.transitions, load.items**2)
        each = _BYTES_PER_LISTED_EDGE if cls.lists_edges(config) else _BYTES_PER_EDGE
        found = super().footprint(config, load)
        found = found._replace(host=found.host + each * (load.examples + links))
        return found._replace(advice=f"{found.advice} or model.transitions") if links else found

    @classmethod
    def lists_edges(cls, config: Any) -> bool:
        """Whether training needs the graph's `edges` one by one."""
        return config.dropout > 0

    def propagate(self, graph: Propagation) -> tuple[Tensor, Tensor]:
        """Return the rows that `graph` selects: of the final table, and of the one to penalise."""
        raise self._lacks("propagate")

    def entry_draws(self, draws: Draws) -> Any:
        """Draw, on the host, the argument of `entry_values`. None leaves Â as it is."""
        return random_int32(draws.shared, 2) if self.config.dropout else None

    def entry_values(self, drawn: Any) -> Tensor:
        """The values of Â in this step, on the device. Every worker drops the same entries."""
        return self.graph.after_dropout(self.config.dropout, drawn)

    def fit(self, data: TrainData) -> None:
        super().fit(data)
        self._sampler = PairSampler(self.graph, self.config, Statistics(data).cold())

    def targets(self, interactions: Ints, draws: Draws) -> Inputs:
        if (size := self.config.group_size) and draws.global_size > size:
            groups = self._sampler.in_groups(interactions, draws, size)
            return Inputs(groups, self.entry_draws(draws))
        on_cpu = self.table.device.type == "cpu"
        pairs = self._sampler(interactions, draws, masks=on_cpu, padded=False)
        return Inputs(pairs, self.entry_draws(draws))

    def collate_padded(self, examples: Ints, draws: Draws) -> Inputs:
        pairs = self._sampler(examples, draws, masks=False, padded=True)
        return Inputs(pairs, self.entry_draws(draws))

    def loss(self, inputs: Inputs, columns: Columns = WHOLE) -> dict[str, Tensor]:
        values = None if inputs.drawn is None else self.entry_values(inputs.drawn)
        graph = Propagation(self.graph.matrix(self.table.device, values), values)
        if isinstance(inputs.pairs, Pairs):
            return self._loss_at_once(graph, inputs.pairs, columns)
        return self._loss_in_groups(graph, inputs.pairs, columns)

    def before_scoring(self, columns: Columns = WHOLE) -> None:
        self._vectors = self.vectors(columns).detach()

    def vectors(self, columns: Columns = WHOLE) -> Tensor:
        config, graph, device = self.config, self.graph, self.table.device
        final = columns.join(self.propagate(Propagation(graph.matrix(device)))[0])
        final = self._normalised(self._with_features(final))
        if not (config.popularity or config.lateness or config.look_ahead):
            return final
        scale = np.ones(self.users + self.items)
        if config.popularity:
            scale[self.users :] *= (1 + graph.sum_by_item(2)) ** config.popularity
        if config.lateness:
            scale[self.users :] *= lateness(graph.histories, self.items) ** config.lateness
        final = final * tensor(scale[:, None]).to(device)
        if config.look_ahead:
            users, items = final.detach().split([self.users, self.items])
            turn_ahead(users, items, graph.histories, config.look_ahead, config.recency_decay)
        return final

    def _loss_at_once(
        self, graph: Propagation, pairs: Pairs, columns: Columns
    ) -> dict[str, Tensor]:
        """Propagate to the rows of the batch alone."""
        (rows, indices, weight, bias, masked), last_hop = pairs, None
        if self.uses_last_hop and is_eager_cpu(self.table):
            last_hop = self.graph.rows_of_matrix(rows, graph.values)
        final, penalised = self.propagate(Propagation(graph.matrix, graph.values, rows, last_hop))
        final = self._step_vectors(columns.join(final), pairs)
        group = PairGroup(rows.index_select(0, indices), weight, bias)
        terms = {self.config.loss: self._pair_losses(final, group, masked).mean()}
        if self.config.penalty:
            lengths = columns.join(penalised).square().sum(dim=1)
            squares = lengths.index_select(0, indices[: len(group.own_nodes)])
            terms["penalty"] = self.config.penalty / 2 * squares.sum() / len(weight)
        return terms

    def _loss_in_groups(
        self, graph: Propagation, groups: list[PairGroup], columns: Columns
    ) -> dict[str, Tensor]:
        """Propagate to all rows, since a large batch reads most of them."""

        def losses(rows: Tensor, group: PairGroup) -> Tensor:
            masks = group.bias is not None and rows.device.type == "cpu"
            masked = self._sampler.masked(group) if masks else None
            return self._pair_losses(self._normalised(rows), group, masked)

        final, penalised = self.propagate(graph)
        mean = mean_over_groups(self._with_features(final), groups, losses, columns)
        terms = {self.config.loss: mean}
        if self.config.penalty:
            terms["penalty"] = self.config.penalty / 2 * mean_penalty(penalised, groups, columns)
        return terms

    def _pair_losses(self, vectors: Tensor, group: PairGroup, masked: Tensor | None) -> Tensor:
        """Each pair's weighted loss, from the vectors of the group's nodes."""
        nodes, weight, bias = group
        sizes = [len(weight), len(weight), len(nodes) - 2 * len(weight)]
        users, positives, negatives = vectors.split(sizes)
        if bias is None:
            return weight * F.softplus((users * (negatives - positives)).sum(dim=1))
        if masked is None:
            user, _, negative = nodes.split(sizes)
            masked = self.graph.has(user, negative)
        users = users / self.config.temperature
        margins = log_partition(users, negatives, bias, masked) - (users * positives).sum(dim=1)
        return weight * F.softplus(margins)

    def _step_vectors(self, final: Tensor, pairs: Pairs) -> Tensor:
        """From the final vectors of a step's `rows` to those of its `indices`, with features."""
        rows, indices, count = pairs.rows, pairs.indices, len(pairs.weight)
        if not self.described:
            return self._normalised(final).index_select(0, indices)
        users, items = split_rows(final.index_select(0, indices), count)
        items = self._described(items, rows.index_select(0, indices[count:]) - self.users)
        return self._normalised(torch.cat([users, items]))

    def _normalised(self, final: Tensor) -> Tensor:
        return unit(final) if self.config.loss == "softmax" else final
