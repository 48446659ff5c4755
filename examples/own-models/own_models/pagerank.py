"""Embeddings that spread over the graph, and keep returning to where they started."""

from pydantic import Field
from torch import Tensor

from recsys.plugins import Propagation, RankingConfig, RankingModel


class PageRankConfig(RankingConfig):
    hops: int = Field(2, ge=0)
    """Over the graph."""
    restart: float = Field(0.2, ge=0, le=1)
    """The share of the first embeddings in each hop."""


class PageRank(RankingModel):
    config_type = PageRankConfig

    def propagate(self, graph: Propagation) -> tuple[Tensor, Tensor]:
        final: Tensor = self.table
        for _ in range(self.config.hops):
            final = (graph @ final).lerp(self.table, self.config.restart)
        return graph.select(final), graph.select(self.table)
