"""Deeper layers over a user's visits, for logs that have enough visits to train them.

A layer's state follows dh/dt = rate * (target - h) for one unit of time after each visit. The visit
sets both the rate and the target, so a layer learns which visits to remember. The equation is
linear in h, so one scan solves it for a whole history.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recsys.models.history.gng_ode.config import HistoryOdeConfig
from recsys.models.history.gng_ode.ode import Jumps
from recsys.models.history.gng_ode.scan import linear_scan
from recsys.models.ops import Dropout

_GAIN = 0.3  # scales each layer's products, so that they tolerate the embeddings' high lr
_DROPOUT = 0.1
_SHORTEST, _LONGEST = 0.5, 100  # of the columns' initial lifetimes, in visits
_FASTEST = 20  # A higher rate would lead to denormal numbers, which are slow.
_DAY, _HOUR = 86_400, 3_600


class GatedLayer(nn.Module):
    """The ODE and then a gated feed-forward network, each with a residual connection."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.norms = nn.ModuleList(nn.LayerNorm(dim) for _ in range(3))
        self.read, self.write = nn.Linear(dim, 3 * dim, bias=False), nn.Linear(dim, dim, bias=False)
        self.expand, self.contract = nn.Linear(dim, 2 * dim), nn.Linear(dim, dim, bias=False)
        self.rate_bias = nn.Parameter(-torch.linspace(math.log(_SHORTEST), math.log(_LONGEST), dim))
        self.dropout = Dropout(_DROPOUT)

    def forward(self, visits: Tensor, continues: Tensor) -> Tensor:
        """Transform `[visits, dim]`. `continues` is 0 at each history's first visit."""
        gate, target, rate = (_GAIN * self.read(self.norms[0](visits))).chunk(3, dim=1)
        kept = F.softplus(rate + self.rate_bias).clamp(max=_FASTEST).neg().exp()
        states = self.norms[1](linear_scan(kept * continues, (1 - kept) * target))
        visits = visits + _GAIN * self.dropout(self.write(states * F.silu(gate)))
        gate, hidden = (_GAIN * self.expand(self.norms[2](visits))).chunk(2, dim=1)
        return visits + _GAIN * self.dropout(self.contract(hidden * F.silu(gate)))


class GatedLayers(nn.Module):
    """Encodes the visit vectors causally: each output summarises the history up to its visit."""

    def __init__(self, config: HistoryOdeConfig) -> None:
        super().__init__()
        self.gaps = nn.Linear(3, config.dim, bias=False) if config.reads_times else None
        self.layers = nn.ModuleList(GatedLayer(config.dim) for _ in range(config.layers))

    def forward(self, visits: Tensor, jumps: Jumps) -> Tensor:
        """`visits` is `[visits, dim]`, with rows of about length 1."""
        states = visits * visits.shape[1] ** 0.5
        if self.gaps:
            seconds = jumps.gaps[:, 1:] * _DAY
            features = torch.cat([seconds == 0, seconds.log1p() / 5, seconds > _HOUR], dim=1)
            states = states + _GAIN * self.gaps(features * jumps.continues)
        for layer in self.layers:
            states = layer(states, jumps.continues)
        return states
