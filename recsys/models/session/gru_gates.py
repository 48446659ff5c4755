"""The GRU's gates, with hand-written gradients.

Outside the matrix products, a step's time goes to writing new `[nodes, dim]` tensors. These
gradients work in place, and write about a third as many as autograd would.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from recsys.models.ops import is_eager_cpu

_aten = torch.ops.aten


def gru_cell(x: Tensor, h: Tensor, w_x: Tensor, w_h: Tensor, b_x: Tensor, b_h: Tensor) -> Tensor:
    """Run `torch.gru_cell` or, on a CPU, where it has no fused kernel, a faster equivalent."""
    cell = _GruCell.apply if is_eager_cpu(x) else torch.gru_cell
    return cell(x, h, w_x, w_h, b_x, b_h)


class _GruCell(torch.autograd.Function):
    @staticmethod
    @torch.amp.custom_fwd(device_type="cpu", cast_inputs=torch.float32)  # type: ignore[untyped-decorator]
    def forward(
        ctx: Any, x: Tensor, h: Tensor, w_x: Tensor, w_h: Tensor, b_x: Tensor, b_h: Tensor
    ) -> Tensor:
        gates, new = slice(2 * h.shape[1]), slice(2 * h.shape[1], None)
        rz = F.linear(x, w_x[gates], (b_x + b_h)[gates]).addmm_(h, w_h[gates].T).sigmoid_()
        r, z = rz.chunk(2, dim=1)
        from_h = F.linear(h, w_h[new], b_h[new])
        n = F.linear(x, w_x[new], b_x[new]).addcmul_(r, from_h).tanh_()
        ctx.save_for_backward(x, h, w_x, w_h, rz, from_h, n)
        return torch.lerp(n, h, z)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, ...]:
        x, h, w_x, w_h, rz, from_h, n = ctx.saved_tensors
        r, z = rz.chunk(2, dim=1)
        d_all = grad.new_empty(len(h), len(w_h))  # of r, z and n, before their activations
        (d_r, d_z, d_n), d_rz = d_all.chunk(3, dim=1), d_all[:, : rz.shape[1]]
        d_h = grad * z
        _aten.tanh_backward(torch.sub(grad, d_h, out=d_n), n, grad_input=d_n)
        torch.mul(d_n, from_h, out=d_r)
        torch.sub(h, n, out=d_z).mul_(grad)
        _aten.sigmoid_backward(d_rz, rz, grad_input=d_rz)
        d_x, d_w_x, d_b_x = d_all @ w_x, d_all.T @ x, d_all.sum(dim=0)
        d_n.mul_(r)  # On the side of h, r gates the last third.
        return d_x, d_h.addmm_(d_all, w_h), d_w_x, d_all.T @ h, d_b_x, d_all.sum(dim=0)


def reset_and_update(logits: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
    """Return r * h and z, from the logits of the gates r and z side by side. Overwrites those."""
    if not torch.compiler.is_compiling():
        return _ResetAndUpdate.apply(logits, h)
    r, z = logits.sigmoid().chunk(2, dim=1)
    return r * h, z


class _ResetAndUpdate(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, logits: Tensor, h: Tensor) -> tuple[Tensor, Tensor]:
        rz = logits.detach().sigmoid_()
        r, z = rz.chunk(2, dim=1)
        ctx.save_for_backward(rz, h)
        return r * h, z

    @staticmethod
    def backward(ctx: Any, d_reset: Tensor, d_z: Tensor) -> tuple[Tensor, Tensor]:
        rz, h = ctx.saved_tensors
        d_rz, dim = torch.empty_like(rz), h.shape[1]
        torch.mul(d_reset, h, out=d_rz[:, :dim])
        d_rz[:, dim:] = d_z
        return _aten.sigmoid_backward(d_rz, rz, grad_input=d_rz), d_reset * rz[:, :dim]


def relax(h: Tensor, z: Tensor, goal: Tensor, span: Tensor, *, exactly: bool) -> Tensor:
    """For dh/dt = (1 - z) * (goal - h), return `span` * dh/dt or, `exactly`, h after `span`."""
    return _Relax.apply(h, z, goal.to(h.dtype), span.to(h.dtype), exactly)


class _Relax(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, h: Tensor, z: Tensor, goal: Tensor, span: Tensor, exactly: bool
    ) -> Tensor:
        factor = torch.addcmul(-span, z, span)  # of h in the result
        result = torch.lerp(goal, h, factor.exp_()) if exactly else (h - goal).mul_(factor)
        ctx.exactly = exactly
        ctx.save_for_backward(h, goal, span, factor)
        return result

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None, None]:
        h, goal, span, factor = ctx.saved_tensors
        d_h = grad * factor
        d_z = (h - goal).mul_(d_h if ctx.exactly else grad).mul_(span)
        return d_h, d_z, grad - d_h if ctx.exactly else -d_h, None, None
