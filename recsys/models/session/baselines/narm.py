"""NARM (Li et al., CIKM 2017): a GRU, and attention over its states."""

import torch
from torch import Tensor, nn

from recsys.models.ops import Dropout
from recsys.models.session.baselines.gru4rec import Gru4RecConfig, Recurrent
from recsys.models.session.baselines.recipes import published
from recsys.models.session.clicks import Clicks
from recsys.models.session.layers import weighted_sums


class Narm(Recurrent):
    presets = published(dim=50, hidden=100, dropout=0.5, max_length=19)

    def __init__(self, config: Gru4RecConfig, items: int) -> None:
        super().__init__(config, items, state_dim=(width := config.hidden))
        self.input_dropout = Dropout(config.dropout / 2)
        self.gru = nn.GRU(config.dim, width)
        self.key, self.query = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.attention = nn.Linear(width, 1, bias=False)
        self.output = nn.Linear(2 * width, config.dim, bias=False)

    def read_out(self, states: Tensor, clicks: Clicks) -> Tensor:
        last = states.index_select(0, clicks.last)
        hidden = self.key(states) + self.query(last).index_select(0, clicks.session)
        logits = self.attention(hidden.sigmoid()).squeeze(1)
        both = torch.cat([weighted_sums(states, logits, clicks.session, len(last)), last], dim=1)
        return self.output(self.dropout(both))
