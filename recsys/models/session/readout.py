"""From node states to one vector for each session."""

import torch
from torch import Tensor, nn

from recsys.models.ops import Dropout, in_fp32, segment_softmax
from recsys.models.session.nodes import BUCKETS, Nodes


class AttentionReadout(nn.Module):
    """Joins the last click's state with a mean of all states, weighted by attention to it."""

    def __init__(self, dim: int, dropout: float, *, recency: bool) -> None:
        super().__init__()
        self.dropout = Dropout(dropout)
        self.key = nn.Linear(dim, dim, bias=False)
        self.query = nn.Linear(dim, dim)
        self.recency = nn.Embedding(BUCKETS, dim) if recency else None
        self.attention = nn.Linear(dim, 1, bias=False)
        self.output = nn.Linear(2 * dim, dim, bias=False)

    def forward(self, states: Tensor, nodes: Nodes, skip: Tensor | None = None) -> Tensor:
        """Pool `[nodes, dim]` to `[sessions, dim]`, by GNG-ODE's Eq. 14 and 15.

        `skip` is a residual input: it is pooled with the same weights, and added to the result.
        """
        dropped = self.dropout(states)
        # The query's gradient is a sum over the nodes that nearly cancels: in bf16 it is noise.
        with in_fp32(states):
            hidden = self.query(dropped.index_select(0, nodes.last)).index_select(0, nodes.session)
            hidden += self.key(dropped)
            if self.recency is not None:
                hidden += self.recency.weight.index_select(0, nodes.recency)
            logits = self.attention(hidden.sigmoid_()).squeeze(1)
        weights = segment_softmax(logits, nodes.session, nodes.sessions)
        last = states.index_select(0, nodes.last)
        long_term = torch.zeros_like(last).index_add_(0, nodes.session, dropped * weights[:, None])
        sessions = self.output(torch.cat([long_term, last], dim=1))
        if skip is None:
            return sessions
        direct = skip.index_select(0, nodes.last) / 2
        return sessions + direct.index_add_(0, nodes.session, skip * weights[:, None])
