"""GRU4Rec (Hidasi et al., ICLR 2016), on prefixes and under a softmax."""

from pydantic import Field
from torch import Tensor, nn

from recsys.data.batch import SessionBatch
from recsys.models.session.baselines.recipes import GNG_ODE_TRAINING, published
from recsys.models.session.clicks import Clicks, Sequences
from recsys.models.session.config import NeuralConfig
from recsys.models.session.neural import NeuralSessionModel
from recsys.models.session.nodes import Nodes


class Gru4RecConfig(NeuralConfig):
    hidden: int = Field(128, ge=1, le=16_384)
    """Width of the GRU."""


class Recurrent(NeuralSessionModel):
    """The base of GRU models. A subclass adds the `gru`, its `input_dropout`, and `read_out`."""

    config_type = Gru4RecConfig
    gru: nn.GRU
    input_dropout: nn.Module

    def read_out(self, states: Tensor, clicks: Clicks) -> Tensor:
        """Pool `[clicks, hidden]` to `[sessions, dim]`."""
        raise NotImplementedError

    def arrange(self, batch: SessionBatch) -> tuple[SessionBatch, tuple[Clicks, Sequences]]:
        return batch, (Clicks.of(batch), Sequences.of(batch.lengths))

    def encode(
        self, embeddings: Tensor, nodes: Nodes, structure: tuple[Clicks, Sequences]
    ) -> tuple[Tensor, Tensor]:
        clicks, sequences = structure
        inputs = self.input_dropout(embeddings.index_select(0, clicks.node))
        states = sequences.run(self.gru, inputs)
        sessions = self.read_out(states, clicks)
        return states.index_select(0, clicks.latest), sessions


class Gru4Rec(Recurrent):
    presets = published(GNG_ODE_TRAINING, dim=64, dropout=0.3)

    def __init__(self, config: Gru4RecConfig, items: int) -> None:
        super().__init__(config, items, state_dim=config.hidden)
        self.input_dropout = self.dropout
        self.gru = nn.GRU(config.dim, config.hidden, bias=False)
        self.output = nn.Linear(config.hidden, config.dim)

    def read_out(self, states: Tensor, clicks: Clicks) -> Tensor:
        return self.output(states.index_select(0, clicks.last))
