"""Dopri5 for a batch of sessions."""

from collections.abc import Callable

import torch
from torch import Tensor

from recsys.core.errors import DivergedError
from recsys.models.session.gng_ode.config import GngOdeConfig


def dopri5(
    field: Callable[[float, Tensor], Tensor], h: Tensor, session: Tensor, config: GngOdeConfig
) -> Tensor:
    """Solve dh/ds = field(s, h) from 0 to 1. `session` names each row's session."""
    from torchdiffeq import odeint  # It takes half a second, and the default solver needs none.

    values = torch.bincount(session) * h.shape[1]

    def worst_session(error: Tensor) -> Tensor:
        """With one norm over the batch, easy sessions would hide a hard one's error."""
        squares = error.detach().square().sum(dim=1)
        return (
            (squares.new_zeros(len(values)).index_add_(0, session, squares) / values).max().sqrt()
        )

    return odeint(
        _Guarded(field, config.max_solver_steps),
        h,
        torch.tensor([0.0, 1.0], device=h.device),
        method="dopri5",
        rtol=config.tolerance,
        atol=config.tolerance,
        options={"norm": worst_session, "step_t": torch.ones(1, device=h.device)},
    )[-1]


class _Guarded:
    """Names the cause before torchdiffeq fails with "underflow in dt"."""

    def __init__(self, field: Callable[[float, Tensor], Tensor], max_steps: int) -> None:
        self._field, self._max_steps, self._steps = field, max_steps, 0

    def __call__(self, s: Tensor, h: Tensor) -> Tensor:
        return self._field(float(s), h)

    def callback_step(self, s: Tensor, h: Tensor, size: Tensor) -> None:
        self._steps += 1
        if not h.isfinite().all() or not s + size > s:
            raise DivergedError("Dopri5 can't go on: the ODE's state or its slope is not finite.")
        if self._steps > self._max_steps:
            raise DivergedError(
                f"Dopri5 took more than {self._max_steps} steps: the ODE is stiff, or a horizon is "
                "long. Lower model.time_scale, or raise model.tolerance or model.max_solver_steps."
            )
