"""Multiplication by the normalised adjacency matrix Â, which every graph model uses."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from recsys.models.sparse import SparseMatrix


@dataclass(frozen=True)
class Propagation:
    """Â for one step, which needs only some rows of the final table. Scoring needs them all."""

    matrix: SparseMatrix
    values: Tensor | None = None  # of the entries, where they are not Â's own
    rows: Tensor | None = None
    last_hop: SparseMatrix | None = None  # Â[rows], where slicing costs less than a whole hop

    def __matmul__(self, table: Tensor) -> Tensor:
        return self.matrix @ table

    def select(self, table: Tensor) -> Tensor:
        return table if self.rows is None else table.index_select(0, self.rows)

    def polynomial(
        self, table: Tensor, terms: Mapping[int, Tensor | float]
    ) -> tuple[Tensor, Tensor]:
        """The selected rows of the sum of `terms[k]` * Â^k `table`, and those of `table`."""
        if self.rows is None:
            power, total = table, table * terms.get(0, 0)
            for k in range(1, max(terms) + 1):
                power = self @ power
                total = total + power * terms[k] if k in terms else total
            return total, table
        wanted = sorted({0, *terms})
        powers = dict(zip(wanted, _Powers.apply(table, self, wanted), strict=True))
        first, *others = (powers[k] * factor for k, factor in terms.items())
        return sum(others, first), powers[0]


class _Powers(torch.autograd.Function):
    """Computes (Â^k table)[rows] for each wanted k.

    A `last_hop` computes only those rows. The gradient follows Horner's rule: it starts from those
    rows, and holds one table at a time.
    """

    @staticmethod
    def forward(ctx: Any, table: Tensor, graph: Propagation, wanted: list[int]) -> Any:
        ctx.graph, ctx.wanted, ctx.shape = graph, wanted, table.shape
        powers = [graph.select(table)]
        for k in range(1, wanted[-1] + 1):
            if k == wanted[-1] and graph.last_hop:
                return *powers, graph.last_hop.matrix.times(table)
            table = graph.matrix.matrix.times(table)
            if k in wanted:
                powers.append(graph.select(table))
        return tuple(powers)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None]:
        graph, degree = ctx.graph, ctx.wanted[-1]
        of_power = dict(zip(ctx.wanted, grads, strict=True))
        if degree and graph.last_hop:
            total, degree = graph.last_hop.transpose.times(of_power[degree]), degree - 1
        else:
            total = grads[0].new_zeros(ctx.shape)
        for k in range(degree, 0, -1):
            if k in of_power:
                total.index_add_(0, graph.rows, of_power[k])
            total = graph.matrix.transpose.times(total)
        return total.index_add_(0, graph.rows, of_power[0]), None, None
