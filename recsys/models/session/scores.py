"""From a session's vector to every item's score: similarities, logits and log-probabilities."""

from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from recsys.models.base import Repeats, Votes
from recsys.models.ops import unit
from recsys.models.products import item_products
from recsys.models.row_shard import RowShard
from recsys.models.session.unknown_items import UnknownNodes

_COPIED_BYTES = 2**27


class ItemMatrix(NamedTuple):
    """All items' vectors, in the form that is fastest to multiply with a few queries."""

    columns: Tensor  # [dim, items]
    scale: Tensor | None = None  # [items], of the products

    @classmethod
    def of(cls, table: Tensor, similarity: str) -> Self:
        """Make a normalised, transposed copy or, for a large cosine table, a view and a scale."""
        if similarity == "cosine" and table.nbytes > _COPIED_BYTES:
            return cls(table.T, 1 / table.norm(dim=1).clamp(min=1e-12))
        return cls(normalised(table, similarity).T.contiguous())

    def logits(self, queries: Tensor) -> Tensor:
        products = item_products(queries, self.columns)
        return products if self.scale is None else products.mul_(self.scale)


def log_probabilities(
    logits: Tensor,
    repeats: Repeats | None,
    votes: Votes | None,
    unknown: UnknownNodes | None,
    shard: RowShard,
    items: int,
) -> Tensor:
    """Join the softmax of `logits`, which it overwrites, with any repeats and votes.

    The logits and the result have the `shard`'s columns.
    """
    if repeats:
        column, session, score = shard.select(repeats.item, repeats.session, repeats.score)
        known = column < logits.shape[1] if unknown else slice(None)
        logits[session[known], column[known]] = -torch.inf
    # Work in place: the scores are by far the largest tensor, and a copy would fault in new pages.
    if shard.count == 1:
        scores = torch.log_softmax(logits, dim=1, out=None if logits.requires_grad else logits)
    else:
        scores = logits.sub_(shard.logsumexp(logits))
    if unknown:
        extra = shard.length(items + unknown.extra_columns) - scores.shape[1]
        scores = F.pad(scores, (0, extra), value=-torch.inf)
    if repeats:
        scores += repeats.new[:, None]
        scores[session, column] = score
    if votes:
        column, session, probability = shard.select(votes.item, votes.session, votes.probability)
        cells, which = (session * scores.shape[1] + column).unique(return_inverse=True)
        added = scores.new_zeros(len(cells)).index_add_(0, which, probability)
        scores.view(-1)[cells] = scores.view(-1)[cells].logaddexp(added.log())
    return scores


def normalised(rows: Tensor, similarity: str) -> Tensor:
    """Scale vectors so that their dot products are this `model.similarity`."""
    match similarity:
        case "cosine":
            return unit(rows)
        case "centred":
            return unit(rows - rows.mean(dim=1, keepdim=True))
        case "capped":
            return capped(rows)
    return rows


def capped(rows: Tensor) -> Tensor:
    """Scale down the rows that are longer than 1 to that length."""
    return rows / rows.norm(dim=1, keepdim=True).clamp(min=1)
