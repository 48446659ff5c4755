"""Â on `torch.sparse`, as in the GODE-CF authors' code: a reference for tests and benchmarks."""

import torch
from torch import Tensor

from recsys.models.collaborative.graph import Graph
from recsys.models.tensors import tensor


class TorchSparse:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._own: dict[torch.device, Tensor] = {}

    def matrix(self, device: torch.device, values: Tensor | None) -> Tensor:
        """Return Â, with other `values` for its entries if those are given."""
        if values is not None:
            return self._coo(values)
        if device not in self._own or len(self._own[device]) != self._graph.nodes:
            adjacency = self._coo(tensor(self._graph.edges.weights).repeat(2).to(device))
            scale = adjacency.sum(dim=1).to_dense().clamp(min=1e-30).rsqrt()
            self._own[device] = (adjacency * scale[:, None] * scale).coalesce()
        return self._own[device]

    def _coo(self, values: Tensor) -> Tensor:
        edges, size = self._graph.edges, (self._graph.nodes,) * 2
        indices = torch.stack([tensor(edges.row), tensor(edges.column)]).to(values.device)
        return torch.sparse_coo_tensor(indices, values, size, check_invariants=False).coalesce()
