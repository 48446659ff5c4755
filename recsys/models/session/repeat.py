"""The repeat head: will the next click be one of the session's items, and which?"""

from torch import Tensor, nn

from recsys.models.ops import segment_logsumexp
from recsys.models.session.nodes import BUCKETS, Nodes

_WIDTH = 64


class RepeatHead(nn.Module):
    """A softmax over an MLP's score for each node and a fixed 0 for "something new"."""

    def __init__(self, dim: int, state_dim: int) -> None:
        super().__init__()
        self.state = nn.Linear(state_dim, _WIDTH, bias=False)
        self.session = nn.Linear(dim, _WIDTH)
        self.recency = nn.Embedding(BUCKETS, _WIDTH)
        self.clicks = nn.Embedding(BUCKETS, _WIDTH)
        self.length = nn.Embedding(BUCKETS, _WIDTH)
        self.distinct = nn.Embedding(BUCKETS, _WIDTH)
        self.output = nn.Linear(_WIDTH, 1)

    def forward(self, states: Tensor, sessions: Tensor, nodes: Nodes) -> tuple[Tensor, Tensor]:
        """Returns log P(repeat this node), `[nodes]`, and log P(new), `[sessions]`."""
        context = self.session(sessions) + self.length(nodes.length) + self.distinct(nodes.distinct)
        hidden = context.index_select(0, nodes.session)
        hidden += self.state(states)
        hidden += self.recency.weight.index_select(0, nodes.recency)
        hidden += self.clicks.weight.index_select(0, nodes.clicks)
        logits = self.output(hidden.relu_()).squeeze(1).to(hidden.dtype)
        log_total = segment_logsumexp(logits, nodes.session, logits.new_zeros(nodes.sessions))
        return logits - log_total.index_select(0, nodes.session), -log_total
