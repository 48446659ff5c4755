"""From item numbers to vectors."""

import torch.nn.functional as F
from torch import Tensor, nn


class ItemEncoder(nn.Embedding):
    """A table with a learned vector for each item. `encoder(items)` is `[*items.shape, dim]`.

    Models only call it and the methods below. They never read `weight`, so an encoder that
    computes its vectors in another way can take its place.
    """

    def catalogue(self) -> Tensor:
        """Every item's vector, `[items, dim]`."""
        return self.weight

    def smooth(self, neighbours: Tensor, counts: Tensor, hops: int) -> None:
        """Turn the random initial vectors towards their neighbours', and keep their mean length."""
        table, shares = self.weight.data, F.normalize(counts, p=1)
        length = table.norm(dim=1).mean()
        for _ in range(hops):
            table += F.embedding_bag(neighbours, table, mode="sum", per_sample_weights=shares)
            table *= length / table.norm(dim=1, keepdim=True)
