"""The loss of a large batch, computed one group of pairs at a time in constant memory.

A step propagates once. Each group adds its gradient to that of the final table, which is then
backpropagated through the graph once. Workers that split the table's columns divide the groups.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from recsys.models.collaborative.columns import Columns
from recsys.models.collaborative.pair_sampling import PairGroup


def mean_over_groups(
    final: Tensor,
    groups: Sequence[PairGroup],
    losses: Callable[[Tensor, PairGroup], Tensor],
    columns: Columns,
) -> Tensor:
    """The mean of the pairs' `losses`, which takes a group's rows of the `final` table."""
    table, pairs = final.detach(), sum(len(group.weight) for group in groups)
    mean, gradient = table.new_zeros(()), torch.zeros_like(table)
    for first in range(0, len(groups), columns.workers):
        turn = groups[first : first + columns.workers]
        rows = torch.cat([group.nodes for group in turn])
        counts = [len(group.nodes) for group in turn] + [0] * (columns.workers - len(turn))
        own = columns.to_rows(table.index_select(0, rows), counts)
        if columns.rank < len(turn):
            with torch.enable_grad():
                part = losses(own.requires_grad_(), turn[columns.rank]).sum() / pairs
            [own] = torch.autograd.grad(part, own)
            mean += part.detach()
        gradient.index_add_(0, rows, columns.to_columns(own, counts))
    return _WithGradient.apply(final, columns.total(mean), gradient)


def mean_penalty(table: Tensor, groups: Sequence[PairGroup], columns: Columns) -> Tensor:
    """The mean over the pairs of the squared lengths of their own rows of `table`."""
    nodes = torch.cat([group.own_nodes for group in groups])
    squares = torch.linalg.vector_norm(table, dim=1).square().index_select(0, nodes)
    return columns.total(squares.sum()) / sum(len(group.weight) for group in groups)


class _WithGradient(torch.autograd.Function):
    """Attaches a precomputed value and gradient of `table` to autograd, for one backward pass."""

    @staticmethod
    def forward(ctx: Any, table: Tensor, value: Tensor, gradient: Tensor) -> Tensor:
        ctx.save_for_backward(gradient)
        return value.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return ctx.saved_tensors[0].mul_(grad), None, None
