"""The initial state encoders (Eq. 3, Table 3)."""

import torch
from torch import Tensor, nn

from recsys.models.session.gng_ode.config import GngOdeConfig
from recsys.models.session.gru_gates import gru_cell
from recsys.models.sparse import SparseMatrix


class GatedGraphLayer(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.incoming = nn.Linear(dim, dim, bias=False)
        self.outgoing = nn.Linear(dim, dim, bias=False)
        self.gru = nn.GRUCell(2 * dim, dim)

    def forward(self, states: Tensor, neighbour_means: SparseMatrix) -> Tensor:
        # Two linear maps in a row are one: multiplying the weights costs less than the nodes.
        gru, (w_in, w_out) = self.gru, self.gru.weight_ih.chunk(2, dim=1)
        weight = torch.cat([w_in @ self.incoming.weight, w_out @ self.outgoing.weight], dim=1)
        means = (neighbour_means @ states).view(len(states), -1)
        return gru_cell(means, states, weight, gru.weight_hh, gru.bias_ih, gru.bias_hh)


class MlpLayer(nn.Module):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.mlp = nn.Sequential(nn.Linear(dim, dim), nn.GELU(), nn.Linear(dim, dim))

    def forward(self, states: Tensor, neighbour_means: None) -> Tensor:
        return self.mlp(states)


def build_encoder(config: GngOdeConfig) -> nn.ModuleList:
    if config.encoder == "ggnn":
        return nn.ModuleList(GatedGraphLayer(config.dim) for _ in range(config.layers))
    return nn.ModuleList([MlpLayer(config.dim)] if config.encoder == "mlp" else [])
