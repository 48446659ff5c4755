"""TiSASRec (Li et al., WSDM 2020): SASRec whose keys and values know positions and intervals."""

from typing import NamedTuple

import numpy as np
from pydantic import Field
from torch import Tensor, nn

from recsys.data.batch import SessionBatch
from recsys.models.session.baselines.recipes import published
from recsys.models.session.baselines.sasrec import SasRecConfig
from recsys.models.session.clicks import Clicks
from recsys.models.session.layers import AttentionBlock, Pairs
from recsys.models.session.neural import Inputs, NeuralSessionModel
from recsys.models.session.nodes import Nodes
from recsys.models.tensors import tensor


class TiSasRecConfig(SasRecConfig):
    max_interval: int = Field(256, ge=1, le=100_000)
    """Time intervals are clipped to this many times the prefix's smallest gap."""
    penalty: float = Field(0.0, ge=0)
    """The weight of the dense tables' lengths in the loss."""


class Structure(NamedTuple):
    clicks: Clicks
    pairs: list[Pairs]
    intervals: list[Tensor]  # [pairs] for each block


class TiSasRec(NeuralSessionModel):
    config_type = TiSasRecConfig
    presets = published({"train.batch_size": 128}, dim=50, penalty=5e-5)

    def __init__(self, config: TiSasRecConfig, items: int) -> None:
        super().__init__(config, items)
        # Each table holds the keys' embeddings and the values' side by side.
        self.positions = nn.Embedding(config.max_length, 2 * config.dim)
        self.intervals = nn.Embedding(config.max_interval + 1, 2 * config.dim)
        for table in (self.positions, self.intervals):
            nn.init.xavier_uniform_(table.weight)
        blocks = (AttentionBlock(config.dim, config.dropout) for _ in range(config.layers))
        self.blocks, self.norm = nn.ModuleList(blocks), nn.LayerNorm(config.dim, 1e-8)

    def arrange(self, batch: SessionBatch) -> tuple[SessionBatch, Structure]:
        smallest = batch.smallest_gaps(otherwise=1)[batch.click_session]
        units = np.round(batch.click_elapsed / smallest).astype(np.int64)
        pairs, intervals = Pairs.for_blocks(batch, self.config.layers), []
        for clicks, query, key in ([part.numpy() for part in each] for each in pairs):
            apart = units[clicks[query]] - units[key]
            intervals.append(tensor(apart.clip(max=self.config.max_interval)))
        return batch, Structure(Clicks.of(batch), pairs, intervals)

    def encode(
        self, embeddings: Tensor, nodes: Nodes, structure: Structure
    ) -> tuple[Tensor, Tensor]:
        clicks, pairs, intervals = structure
        states = self.dropout(embeddings.index_select(0, clicks.node) * self.config.dim**0.5)
        positions = self.dropout(self.positions(clicks.back))
        for block, own, apart in zip(self.blocks, pairs, intervals, strict=True):
            relations = positions.index_select(0, own.key) + self.dropout(self.intervals(apart))
            inputs, states = states, block(states, own, relations)
        return inputs.index_select(0, clicks.latest), self.norm(states)

    def loss(self, inputs: Inputs) -> dict[str, Tensor]:
        terms = super().loss(inputs)
        if self.config.penalty:
            both = self.positions.weight, self.intervals.weight
            tables = [half for table in both for half in table.chunk(2, dim=1)]
            if not self.config.negatives:  # A sampled softmax updates only some items' vectors.
                tables.append(self.table.catalogue())
            terms["penalty"] = self.config.penalty * sum(table.norm() for table in tables)
        return terms
