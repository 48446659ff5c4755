"""LightGCN (He et al., SIGIR 2020): the mean of Â^k E over the layers."""

from pydantic import Field
from torch import Tensor

from recsys.models.collaborative.config import DROPOUTS, LAYERS, RankingConfig, published
from recsys.models.collaborative.propagation import Propagation
from recsys.models.collaborative.ranking import RankingModel


class LightGcnConfig(RankingConfig):
    layers: int = Field(3, ge=0, le=16)
    """Hops over the graph."""


class LightGcn(RankingModel):
    config_type = LightGcnConfig
    presets = published(LAYERS | DROPOUTS)
    uses_last_hop = True

    @classmethod
    def splittable_width(cls, config: LightGcnConfig) -> int:
        return config.dim

    def propagate(self, graph: Propagation) -> tuple[Tensor, Tensor]:
        powers = range(self.config.layers + 1)
        return graph.polynomial(self.table, dict.fromkeys(powers, 1 / len(powers)))
