"""A constant sparse matrix times a dense one.

`embedding_bag` over CSR arrays is that product. It is faster than `torch.sparse` on a CPU, and
deterministic on a GPU, where `index_add` is not.
"""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from recsys.data.arrays import Floats, Ints, offsets_of, stable_order
from recsys.models.tensors import tensor


def with_zeros(
    rows: Ints, columns: Ints, values: Floats, height: int, entries: int
) -> tuple[Ints, Ints, Floats]:
    """Pad a matrix with zeros to that many `entries`. They are spread out: a long row is slow."""
    zeros = np.zeros(entries - len(rows), np.int64)
    more = np.arange(len(zeros)) % height
    return np.append(rows, more), np.append(columns, zeros), np.append(values, zeros)


class Csr(NamedTuple):
    starts: Tensor  # [rows]
    columns: Tensor  # [entries]
    values: Tensor  # [entries]

    @classmethod
    def of(cls, rows: Ints, columns: Ints, values: Floats, height: int) -> "Csr":
        order = stable_order(rows)
        return cls.of_sorted(rows, columns[order], values[order], height)

    @classmethod
    def of_sorted(cls, rows: Ints, columns: Ints, values: Floats, height: int) -> "Csr":
        """Build it from `columns` and `values` that are sorted by row."""
        starts = offsets_of(np.bincount(rows, minlength=height))[:-1]
        return cls(tensor(starts), tensor(columns), tensor(values))

    def times(self, dense: Tensor) -> Tensor:
        """Multiply with a dense matrix, outside autograd."""
        return F.embedding_bag(
            self.columns,
            dense.detach().contiguous(),
            self.starts,
            mode="sum",
            per_sample_weights=self.values.to(dense.dtype),
        )


class SparseMatrix(NamedTuple):
    """A sparse matrix and its transpose, for products with a gradient. Duplicate entries add up."""

    matrix: Csr
    transpose: Csr

    @classmethod
    def of(cls, rows: Ints, columns: Ints, values: Floats, shape: tuple[int, int]) -> Self:
        return cls(Csr.of(rows, columns, values, shape[0]), Csr.of(columns, rows, values, shape[1]))

    def transposed(self) -> "SparseMatrix":
        return SparseMatrix(self.transpose, self.matrix)

    def __matmul__(self, dense: Tensor) -> Tensor:
        return _Product.apply(dense, self)


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, dense: Tensor, sparse: SparseMatrix) -> Tensor:
        ctx.transpose = sparse.transpose
        return sparse.matrix.times(dense)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        return ctx.transpose.times(grad), None
