"""Operations that models share. The hand-written gradients save passes over memory."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn


def in_fp32(like: Tensor) -> AbstractContextManager[Any]:
    """Turn autocast off on the device of `like`."""
    device = like.device.type
    casts = torch.amp.is_autocast_available(device)
    return torch.autocast(device, enabled=False) if casts else nullcontext()


def is_eager_cpu(like: Tensor) -> bool:
    """Whether `like` is on a CPU outside `torch.compile`, where nothing fuses operators."""
    return like.device.type == "cpu" and not torch.compiler.is_compiling()


class Count:
    """A counter that compiled code skips, since each new value would recompile it."""

    value = 0

    def add(self, number: int = 1) -> None:
        if not torch.compiler.is_compiling():
            self.value += number


def unit(vectors: Tensor) -> Tensor:
    """Scale each row to length 1, like `F.normalize`, in at least fp32."""
    return _Unit.apply(vectors.to(torch.promote_types(vectors.dtype, torch.float32)))


class _Unit(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor) -> Tensor:
        units, inverse = _normalise(vectors)
        ctx.save_for_backward(units, inverse)
        return units

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return _through_normalise(grad, *ctx.saved_tensors)


def _normalise(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """The unit rows, and the inverses of the rows' lengths."""
    inverse = torch.linalg.vector_norm(vectors, dim=1, keepdim=True).clamp_(min=1e-12)
    return vectors * inverse.reciprocal_(), inverse


def _through_normalise(grad: Tensor, units: Tensor, inverse: Tensor) -> Tensor:
    buffer = grad * units
    along = buffer.sum(dim=1, keepdim=True)
    return torch.addcmul(grad, units, along, value=-1, out=buffer).mul_(inverse)


def rows_and_units(table: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
    """Return `table[ids], unit(table)`, with one gradient of the table's size for both."""
    return _RowsAndUnits.apply(table, ids)


class _RowsAndUnits(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, ids: Tensor) -> tuple[Tensor, Tensor]:
        units, inverse = _normalise(table)
        ctx.save_for_backward(ids, units, inverse)
        return table.index_select(0, ids), units

    @staticmethod
    def backward(ctx: Any, d_rows: Tensor, d_units: Tensor) -> tuple[Tensor, None]:
        ids, *saved = ctx.saved_tensors
        return _through_normalise(d_units, *saved).index_add_(0, ids, d_rows), None


def split_rows(values: Tensor, first: int) -> tuple[Tensor, Tensor]:
    """Return `values[:first], values[first:]`, without a full-size gradient for each part."""
    if first == len(values):
        return values, values.new_empty(0, *values.shape[1:])
    head, tail = values.split([first, len(values) - first])
    return head, tail


class Dropout(nn.Dropout):
    """Dropout that is faster on a CPU: one 64-bit random number serves four elements."""

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and self.p and is_eager_cpu(input)):
            return super().forward(input)
        draws = torch.empty(-(-input.numel() // 4), dtype=torch.int64).random_(-(2**63), None)
        quarters = draws.view(torch.int16)[: input.numel()].view(input.shape)
        dropped = int(self.p * 2**16)
        mask = torch.ge(quarters, dropped - 2**15, out=torch.empty_like(quarters)).to(input.dtype)
        return input * mask.mul_(2**16 / (2**16 - dropped))


def segment_logsumexp(values: Tensor, segment: Tensor, initial: Tensor) -> Tensor:
    """For each segment, log(exp(its `initial`) + the sum of exp(its `values`)), by column."""
    indices = segment[:, None].expand_as(values)
    top = initial.detach().scatter_reduce(0, indices, values.detach(), "amax")
    terms = (values - top.index_select(0, segment)).exp()
    return (initial - top).exp().index_add(0, segment, terms).log() + top


def segment_softmax(values: Tensor, segment: Tensor, segments: int) -> Tensor:
    """The softmax of `values` within each segment, in at least fp32."""
    values = values.to(torch.promote_types(values.dtype, torch.float32))
    top = values.new_full((segments,), -torch.inf)
    top.scatter_reduce_(0, segment, values.detach(), "amax")
    terms = (values - top.index_select(0, segment)).exp()
    return terms / torch.zeros_like(top).index_add(0, segment, terms).index_select(0, segment)


def log_partition(
    queries: Tensor, candidates: Tensor, bias: Tensor | None, masked: Tensor, bounded: bool = True
) -> Tensor:
    """Each row's logsumexp of `queries @ candidates.T + bias`, without the `masked` entries.

    `masked` holds indices into the flattened matrix, or a boolean for each entry. That matrix is
    the largest tensor of a step: it is made once, overwritten with its exponentials, and then only
    multiplied. Logits that are `bounded`, as scaled cosines are, need no maximum subtracted.
    """
    device = queries.device.type
    casts = torch.amp.is_autocast_available(device) and torch.is_autocast_enabled(device)
    dtype = torch.get_autocast_dtype(device) if casts else queries.dtype
    return _LogPartition.apply(queries.to(dtype), candidates.to(dtype), bias, masked, bounded)


class _LogPartition(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        queries: Tensor,
        candidates: Tensor,
        bias: Tensor | None,
        masked: Tensor,
        bounded: bool,
    ) -> Tensor:
        terms = queries @ candidates.T
        if bias is not None:
            terms += bias
        if masked.dtype == torch.bool:
            terms.masked_fill_(masked, -torch.inf)
        else:
            terms.view(-1).index_fill_(0, masked, -torch.inf)
        top = None if bounded else terms.amax(dim=1, keepdim=True).clamp_(min=-1e4)
        (terms if top is None else terms.sub_(top)).exp_()
        total = terms.sum(dim=1, dtype=torch.promote_types(terms.dtype, torch.float32))
        total.clamp_(min=1e-30)  # Every candidate of a row may be masked.
        ctx.save_for_backward(queries, candidates, terms, total)
        return total.log() if top is None else total.log() + top.squeeze(1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None, None, None]:
        queries, candidates, terms, total = ctx.saved_tensors
        weight = (grad / total).to(terms.dtype)[:, None]
        return (terms @ candidates) * weight, terms.T @ (queries * weight), None, None, None


def without_ties(votes: Tensor) -> Tensor:
    """Break ties in favour of the more popular item, which has the lower number."""
    offsets = torch.linspace(0, 1e-10, votes.shape[1], dtype=torch.float64, device=votes.device)
    return votes - offsets
