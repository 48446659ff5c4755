"""The repeat head: will the next click be one of the session's items, and which?"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from recsys.models.ops import segment_logsumexp, unit
from recsys.models.session.config import NeuralConfig
from recsys.models.session.nodes import ACTION_FLAGS, BUCKETS, Nodes

_WIDTH = 64
_COMMON = 60  # the least total neighbour count of a common item: about 20 clicks
_COSINE_SCALE = 4  # Cosines vary little, against the other inputs.


class Choice(NamedTuple):
    """Log-probabilities over a session's nodes and none of them."""

    node: Tensor  # [nodes]
    none: Tensor  # [sessions]


class RepeatHead(nn.Module):
    """A softmax over an MLP's score for each node, and a fixed 0 for "a new item".

    With votes, a second softmax weighs which node's neighbours a new item will come from.
    """

    def __init__(self, config: NeuralConfig, state_dim: int) -> None:
        super().__init__()
        self.state = nn.Linear(state_dim, _WIDTH, bias=False)
        self.session = nn.Linear(config.dim, _WIDTH)
        self.recency = nn.Embedding(BUCKETS, _WIDTH)
        self.clicks = nn.Embedding(BUCKETS, _WIDTH)
        self.length = nn.Embedding(BUCKETS, _WIDTH)
        self.distinct = nn.Embedding(BUCKETS, _WIDTH)
        self.output = nn.Linear(_WIDTH, 1 + (config.votes > 0))
        self.actions = nn.Linear(ACTION_FLAGS + 1, _WIDTH, bias=False) if config.actions else None
        has_cosines = config.repeat_cosines and config.votes
        self.cosines = nn.Linear(2, _WIDTH, bias=False) if has_cosines else None

    def forward(
        self,
        states: Tensor,
        sessions: Tensor,
        nodes: Nodes,
        popularity: Tensor | None,
        cosines: Tensor | None,
    ) -> list[Choice]:
        """Return the repeat choice and, with votes, the choice of a voter.

        With actions, it also reads each node's `popularity`, `[nodes, 1]`. `cosines` is from
        `likeness`.
        """
        context = self.session(sessions) + self.length(nodes.length) + self.distinct(nodes.distinct)
        hidden = context.index_select(0, nodes.session)
        hidden += self.state(states)
        hidden += self.recency.weight.index_select(0, nodes.recency)
        hidden += self.clicks.weight.index_select(0, nodes.clicks)
        if self.actions and nodes.actions is not None and popularity is not None:
            hidden += self.actions(torch.cat([nodes.actions, popularity], dim=1))
        if self.cosines and cosines is not None:
            hidden += self.cosines(cosines)
        logits = self.output(hidden.relu_()).to(hidden.dtype)
        zeros = logits.new_zeros(nodes.sessions, logits.shape[1])
        none = -segment_logsumexp(logits, nodes.session, zeros)
        node = logits + none.index_select(0, nodes.session)
        return [Choice(*pair) for pair in zip(node.unbind(1), none.unbind(1), strict=True)]


@torch.no_grad()
def likeness(embeddings: Tensor, totals: Tensor, nodes: Nodes) -> Tensor:
    """Each node's cosine to its session's last item, and a flag that it is valid, `[nodes, 2]`.

    Both items must be common by their `totals`. Rare items' vectors are close only because of the
    very session that is trained on, which would leak into the head.
    """
    items, last = unit(embeddings), nodes.last.index_select(0, nodes.session)
    is_common = totals >= _COMMON
    has_one = (is_common & is_common.index_select(0, last)).index_fill_(0, nodes.last, False)
    cosines = (items * items.index_select(0, last)).sum(dim=1)
    return torch.stack([_COSINE_SCALE * cosines * has_one, has_one.to(cosines.dtype)], dim=1)
