"""TGSRec (Fan et al., CIKM 2021), adapted to sessions: one layer, with the session as the user.

The session attends to its latest clicks, from the time of the last. The original has two layers
over a graph of all users, and scores at the time of the target, which no other model may see.
"""

import torch
from pydantic import Field
from torch import Tensor, nn

from recsys.data.batch import SessionBatch
from recsys.models.session.baselines.recipes import GNG_ODE_TRAINING, published
from recsys.models.session.clicks import Clicks
from recsys.models.session.config import NeuralConfig
from recsys.models.session.layers import PairAttention
from recsys.models.session.neural import NeuralSessionModel
from recsys.models.session.nodes import Nodes
from recsys.models.tensors import tensor


class TgsRecConfig(NeuralConfig):
    max_length: int = Field(20, ge=1, le=1_000_000)
    """How many of a session's latest clicks the model reads."""


class TgsRec(NeuralSessionModel):
    config_type = TgsRecConfig
    presets = published(GNG_ODE_TRAINING, dim=32, dropout=0.3)

    def __init__(self, config: TgsRecConfig, items: int) -> None:
        super().__init__(config, items)
        dim, width = config.dim, 2 * config.dim
        self.frequencies = nn.Parameter(torch.logspace(0, -9, dim))
        self.phase_bias = nn.Parameter(torch.zeros(dim))
        self.query, self.key_value = (nn.Linear(width, n * width, bias=False) for n in (1, 2))
        self.attention, self.mix = PairAttention(2, config.dropout), nn.Linear(width, width)
        self.norm = nn.LayerNorm(width)
        self.merge = nn.Sequential(nn.Linear(width + dim, dim), nn.ReLU(), nn.Linear(dim, dim))

    def arrange(self, batch: SessionBatch) -> tuple[SessionBatch, tuple[Clicks, Tensor]]:
        elapsed = batch.click_elapsed
        age = elapsed[batch.last_click][batch.click_session] - elapsed
        return batch, (Clicks.of(batch), tensor(age[:, None]))

    def encode(
        self, embeddings: Tensor, nodes: Nodes, structure: tuple[Clicks, Tensor]
    ) -> tuple[Tensor, Tensor]:
        clicks, age = structure
        # Scale the inputs to [-1, 1], as published, or the time encoding would dominate.
        inputs = embeddings.index_select(0, clicks.node) * self.config.dim**0.5
        mean = clicks.mean(inputs)
        query = torch.cat([mean, self.phase_bias.cos().expand_as(mean)], dim=1)
        timed = torch.cat([inputs, (age * self.frequencies + self.phase_bias).cos()], dim=1)
        keys, values = self.key_value(timed).chunk(2, dim=1)
        read = self.attention(self.query(query), keys, values, clicks.session)
        read = self.norm(query + self.dropout(self.mix(read)))
        return embeddings, self.merge(torch.cat([read, mean], dim=1))
