"""Multiply a batch of queries with all items' vectors, which is most of the work of scoring."""

import torch
from torch import Tensor

_HAS_ONEDNN = (
    torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
)
_MANY_QUERIES = 64  # Smaller batches are memory-bound.


def item_products(queries: Tensor, columns: Tensor) -> Tensor:
    """Return `queries @ columns`, for `[queries, dim]` and `[dim, items]`.

    On AMD processors with AVX-512, the kernel of oneDNN that `torch.compile` uses for linear layers
    is over twice as fast as MKL's, which `@` calls. It has no gradient.
    """
    is_plain = queries.is_cpu and queries.dtype == columns.dtype == torch.float32
    if _HAS_ONEDNN and is_plain and len(queries) >= _MANY_QUERIES and not torch.is_grad_enabled():
        return torch.ops.mkldnn._linear_pointwise(queries, columns.T, None, "none", [], "")
    return queries @ columns
