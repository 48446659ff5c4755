"""The two losses, for any model that propagates embeddings. A subclass adds `propagate`."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from recsys.data.arrays import Floats, Ints
from recsys.data.draws import Draws
from recsys.data.train_data import TrainData
from recsys.models.base import Footprint, Load, Preset, tensor
from recsys.models.collaborative.config import RANKING_SPACE, RankingConfig, bpr_preset
from recsys.models.collaborative.embedding import EmbeddingModel
from recsys.models.collaborative.pairs import Pairs, PairSampler
from recsys.models.collaborative.propagation import Propagation
from recsys.models.ops import log_partition, unit
from recsys.models.sparse import SparseMatrix


class Inputs(NamedTuple):
    pairs: Pairs
    values: Tensor | None
    last_hop: SparseMatrix | None


class RankingModel(EmbeddingModel):
    config_type: ClassVar[type[RankingConfig]] = RankingConfig
    space: ClassVar[dict[str, Any]] = RANKING_SPACE
    presets: ClassVar[dict[str, Preset]] = {"paper": bpr_preset({})}
    warm_defaults: ClassVar[dict[str, Any]] = {"train.epochs": 10}
    uses_last_hop = False
    """Whether `propagate` calls `Propagation.polynomial` with a power of Â."""

    def __init__(self, config: RankingConfig, items: int, users: int) -> None:
        super().__init__(config, items, users, config.recency_decay, config.transitions)
        self.join_columns: Callable[[Tensor], Tensor] = _whole
        """Training replaces it where a worker has only some of the `free_columns`."""

    @classmethod
    def footprint(cls, config: Any, load: Load) -> Footprint:
        links = min(load.examples * config.transitions, load.items**2)
        found = super().footprint(config, load._replace(examples=load.examples + links))
        return found._replace(advice=found.advice + " or model.transitions" * bool(links))

    def propagate(self, graph: Propagation) -> tuple[Tensor, Tensor]:
        """The rows that `graph` selects: of the final table, and of the one that is penalised."""
        raise self._lacks("propagate")

    def entry_values(self, draws: Draws) -> Floats | None:
        """The step's Â, if it is not the graph's own. Every worker drops the same entries."""
        if not (rate := self.config.dropout):
            return None
        values = self.graph.values
        return values * (draws.shared.random(len(values)) >= rate) / (1 - rate)

    def fit(self, data: TrainData) -> None:
        super().fit(data)
        self._sampler = PairSampler(self.graph, self.config)

    def targets(self, interactions: Ints, draws: Draws) -> Inputs:
        pairs, values, last_hop = self._sampler(interactions, draws), self.entry_values(draws), None
        if self.uses_last_hop:
            last_hop = self.graph.rows_of_matrix(pairs.rows.numpy(), values)
        return Inputs(pairs, None if values is None else tensor(values), last_hop)

    def loss(self, inputs: Inputs) -> dict[str, Tensor]:
        (rows, places, weight, bias, masked), values, last_hop = inputs
        matrix = self.graph.matrix(self.table.device, values)
        final, penalised = self.propagate(Propagation(matrix, values, rows, last_hop))
        sizes = [len(weight), len(weight), len(places) - 2 * len(weight)]
        users, positives, negatives = self._compared(final).index_select(0, places).split(sizes)

        if masked is None:
            margins = (users * (negatives - positives)).sum(dim=1)
        else:
            users = users / self.config.temperature
            margins = log_partition(users, negatives, bias, masked) - (users * positives).sum(dim=1)
        terms = {self.config.loss: (weight * F.softplus(margins)).mean()}
        if self.config.penalty:
            squares = (
                self.join_columns(penalised)
                .square()
                .sum(dim=1)
                .index_select(0, places)
                .split(sizes)
            )
            own = squares if masked is None else squares[:2]  # Shared negatives are no pair's own.
            terms["penalty"] = self.config.penalty / 2 * sum(part.mean() for part in own)
        return terms

    def vectors(self) -> Tensor:
        graph, device = self.graph, self.table.device
        final = self._compared(self.propagate(Propagation(graph.matrix(device)))[0])
        if not self.config.popularity:
            return final
        lately = np.bincount(self.users + graph.histories.items, graph.weights**2, graph.nodes)
        return final * tensor((1 + lately[:, None]) ** self.config.popularity).to(device)

    def _compared(self, final: Tensor) -> Tensor:
        final = self.join_columns(final)
        return unit(final) if self.config.loss == "softmax" else final


def _whole(table: Tensor) -> Tensor:
    return table
