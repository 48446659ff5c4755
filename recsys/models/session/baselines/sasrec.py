"""SASRec (Kang and McAuley, ICDM 2018), on prefixes and under a softmax."""

from pydantic import Field
from torch import Tensor, nn

from recsys.data.batch import SessionBatch
from recsys.models.session.baselines.recipes import published
from recsys.models.session.clicks import Clicks
from recsys.models.session.config import NeuralConfig
from recsys.models.session.layers import AttentionBlock, Pairs
from recsys.models.session.neural import NeuralSessionModel
from recsys.models.session.nodes import Nodes


class SasRecConfig(NeuralConfig):
    max_length: int = Field(50, ge=1, le=10_000)
    """How many of a session's latest clicks the model reads."""
    layers: int = Field(2, ge=1, le=16)
    """Blocks of attention, with one head each."""


class SasRec(NeuralSessionModel):
    """SASRec. Its last block runs only at the last click, so a node's state is its input."""

    config_type = SasRecConfig
    presets = published({"train.batch_size": 128}, dim=50)

    def __init__(self, config: SasRecConfig, items: int) -> None:
        super().__init__(config, items)
        self.positions = nn.Embedding(config.max_length, config.dim)
        nn.init.xavier_uniform_(self.positions.weight)
        blocks = (AttentionBlock(config.dim, config.dropout) for _ in range(config.layers))
        self.blocks, self.norm = nn.ModuleList(blocks), nn.LayerNorm(config.dim, 1e-8)

    def arrange(self, batch: SessionBatch) -> tuple[SessionBatch, tuple[Clicks, list[Pairs]]]:
        return batch, (Clicks.of(batch), Pairs.for_blocks(batch, self.config.layers))

    def encode(
        self, embeddings: Tensor, nodes: Nodes, structure: tuple[Clicks, list[Pairs]]
    ) -> tuple[Tensor, Tensor]:
        clicks, pairs = structure
        inputs = embeddings.index_select(0, clicks.node) * self.config.dim**0.5
        states = self.dropout(inputs + self.positions(clicks.back))
        for block, own in zip(self.blocks, pairs, strict=True):
            inputs, states = states, block(states, own)
        return inputs.index_select(0, clicks.latest), self.norm(states)
