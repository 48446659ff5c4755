"""From item numbers to vectors."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recsys.models.catalogue_encoder import CatalogueConfig, CatalogueEncoder
from recsys.models.row_shard import BLOCK, current_shard


class ItemEncoder(nn.Embedding):
    """A table with a learned vector for each item. `encoder(items)` is `[*items.shape, dim]`.

    With a catalogue, `described` adds the item's features. Under a sharded table, `weight` has only
    this worker's rows, so models must not read `weight` directly.
    """

    def __init__(
        self, items: int, dim: int, *, sparse: bool, config: CatalogueConfig | None = None
    ) -> None:
        self.shard = current_shard()
        own = torch.empty(self.shard.length(items), dim)
        super().__init__(len(own), dim, sparse=sparse, _weight=own)
        self.num_embeddings = items
        self.draw(nn.init.normal_)
        self.described = (
            CatalogueEncoder(items, dim, config) if config and config.features else None
        )

    def forward(self, input: Tensor) -> Tensor:
        vectors = self.shard.vectors(input, self.weight, sparse=self.sparse)
        return self.described(vectors, input) if self.described else vectors

    def catalogue(self) -> Tensor:
        """The vectors of all the items of its `shard`, `[items, dim]`."""
        return self.described(self.weight, self.shard.rows) if self.described else self.weight

    @torch.no_grad()
    def draw(self, init: Callable[[Tensor], Tensor]) -> None:
        """Initialise the table. Each shard draws all rows, to match an unsharded model."""
        items = self.num_embeddings
        for first in range(0, items, BLOCK):
            if self.shard.count == 1:
                init(self.weight[first : first + BLOCK])
                continue
            drawn = init(self.weight.new_empty(min(BLOCK, items - first), self.embedding_dim))
            own = drawn[(self.shard.index - first) % self.shard.count :: self.shard.count]
            self.weight[self.shard.length(first) :][: len(own)] = own

    def smooth(self, neighbours: Tensor, counts: Tensor, hops: int) -> None:
        """Move the random initial vectors towards their neighbours', keeping their mean length.

        `neighbours` and their `counts` have a row for each item of the `shard`.
        """
        table, shard = self.weight.data, self.shard
        total = shard.sum(table.norm(dim=1).sum(dtype=torch.float64))
        length = total.item() / self.num_embeddings
        blocks = shard.blocks(self.num_embeddings, reads=neighbours.shape[1])
        for _ in range(hops):
            means = torch.empty_like(table)
            for rows in blocks:
                means[rows] = self._weighted_means(neighbours[rows], counts[rows])
            table += means
            table *= length / table.norm(dim=1, keepdim=True)

    def add_items(self, count: int) -> None:
        """Append rows for items that have no trained vector. `described` must get them too."""
        self.weight = nn.Parameter(F.pad(self.weight.detach(), (0, 0, 0, count)))
        self.num_embeddings += count

    def _weighted_means(self, items: Tensor, counts: Tensor) -> Tensor:
        table, shares = self.weight.data, F.normalize(counts, p=1)
        if self.shard.count > 1:
            distinct, items = items.unique(return_inverse=True)
            [table] = self.shard.look_up(distinct.long(), table)
        return F.embedding_bag(items, table, mode="sum", per_sample_weights=shares)
