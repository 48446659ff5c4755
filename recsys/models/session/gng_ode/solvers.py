"""Solve the ODE over a temporal graph (Eq. 12).

Euler and RK4 are unrolled here, and tested equal to torchdiffeq's. Their graphs can then be built
ahead on the host, and a step needs no host sync and fewer passes over the states.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from recsys.core.errors import DivergedError
from recsys.models.ops import split_rows
from recsys.models.session.gng_ode.config import GngOdeConfig
from recsys.models.session.gng_ode.graph import Snapshot, TemporalGraph
from recsys.models.session.gng_ode.ode_functions import Drift, OdeFunction
from recsys.models.tensors import tensor, to_device


class Plan(NamedTuple):
    graph: TemporalGraph | None  # for an adaptive solver; stays on the host
    rests: bool
    horizon: Tensor  # [nodes, 1]
    snapshots: list[Snapshot]  # one for each distinct time of a fixed-step solver

    @classmethod
    def of(cls, graph: TemporalGraph, config: GngOdeConfig) -> "Plan":
        steps = config.steps
        match config.solver:
            case "exponential":
                snapshots = [graph.during(i / steps, (i + 1) / steps) for i in range(steps)]
            case "euler":
                snapshots = [graph.at(i / steps) for i in range(steps)]
            case "rk4":
                snapshots = [graph.at(i / (3 * steps)) for i in range(3 * steps + 1)]
            case "dopri5":
                snapshots = []
        horizon = tensor(graph.horizon[:, None])
        return cls(None if snapshots else graph, graph.rests, horizon, snapshots)


def solve(
    function: OdeFunction, x: Tensor, plan: Plan, session: Tensor, config: GngOdeConfig
) -> Tensor:
    """Return the states at each session's horizon. `x` is both h(0) and the constant input."""
    system, h, size = _System(function, x, plan), x, 1 / config.steps
    match config.solver:
        case "exponential":
            for snapshot in plan.snapshots:
                h = system.advance(h, snapshot, size)
        case "euler":
            for snapshot in plan.snapshots:
                h = h.add(system.slope(h, snapshot), alpha=size)
        case "rk4":
            for i in range(0, 3 * config.steps, 3):
                h = _three_eighths(system.slope, h, plan.snapshots[i : i + 4], size)
        case "dopri5":
            h = dopri5(system.slope_at, h, session, config)
    return h


def _three_eighths(
    slope: Callable[[Tensor, Snapshot], Tensor], h: Tensor, graphs: list[Snapshot], size: float
) -> Tensor:
    """Take one step of Kutta's 3/8 rule, which is torchdiffeq's `rk4`."""
    k1 = slope(h, graphs[0])
    k2 = slope(h.add(k1, alpha=size / 3), graphs[1])
    k3 = slope(h.add(k2.add(k1, alpha=-1 / 3), alpha=size), graphs[2])
    k4 = slope(h.add((k1 + k3).sub_(k2), alpha=size), graphs[3])
    return h.add((k1 + k4).add_(k2 + k3, alpha=3), alpha=size / 8)


def dopri5(
    field: Callable[[float, Tensor], Tensor], h: Tensor, session: Tensor, config: GngOdeConfig
) -> Tensor:
    """Solve dh/ds = field(s, h) from 0 to 1, adaptively. `session` names each row's session."""
    from torchdiffeq import odeint  # imported late: it is slow, and only Dopri5 needs it

    values = torch.bincount(session) * h.shape[1]

    def worst_session(error: Tensor) -> Tensor:
        """The largest of the sessions' error norms. One norm over the batch would hide it."""
        squares = error.detach().square().sum(dim=1)
        totals = squares.new_zeros(len(values)).index_add_(0, session, squares)
        return (totals / values).max().sqrt()

    return odeint(
        _CheckedField(field, config.max_solver_steps),
        h,
        torch.tensor([0.0, 1.0], device=h.device),
        method="dopri5",
        rtol=config.tolerance,
        atol=config.tolerance,
        options={"norm": worst_session, "step_t": torch.ones(1, device=h.device)},
    )[-1]


class _CheckedField:
    """An ODE function that explains a failure before torchdiffeq says "underflow in dt"."""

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


class _System:
    """The whole batch's ODE. The function runs on the awake nodes only: see `graph`."""

    def __init__(self, function: OdeFunction, x: Tensor, plan: Plan) -> None:
        self._function, self._plan = function, plan
        # Each slice is cut from the next larger one, which keeps their gradients small.
        sizes = sorted({snapshot.awake for snapshot in plan.snapshots}, reverse=True) or [len(x)]
        self._widest = projected = function.project(split_rows(x, sizes[0])[0])
        self._projected = {}
        for size in sizes:
            projected = self._projected[size] = [split_rows(part, size)[0] for part in projected]

    def slope_at(self, s: float, h: Tensor) -> Tensor:
        assert self._plan.graph is not None
        return self.slope(h, to_device(self._plan.graph.at(s), h.device))

    def slope(self, h: Tensor, graph: Snapshot) -> Tensor:
        """Return dh/ds on this snapshot of the graph."""
        awake, asleep = split_rows(h, graph.awake)
        slope = self._drift(awake, graph).change(awake, graph.span)
        if not len(asleep):
            return slope
        if self._plan.rests:
            return torch.cat([slope, torch.zeros_like(asleep)])
        horizon = self._plan.horizon[graph.awake :]
        return torch.cat([slope, self._function.without_edges().change(asleep, horizon)])

    def advance(self, h: Tensor, graph: Snapshot, size: float) -> Tensor:
        """Take one step of the exponential solver."""
        awake, asleep = split_rows(h, graph.awake)
        awake = self._drift(awake, graph).advance(awake, graph.span)
        if not len(asleep):
            return awake
        if not self._plan.rests:
            span = self._plan.horizon[graph.awake :] * size
            asleep = self._function.without_edges().advance(asleep, span)
        return torch.cat([awake, asleep])

    def _drift(self, h: Tensor, graph: Snapshot) -> Drift:
        projected = self._projected.get(len(h)) or [part[: len(h)] for part in self._widest]
        self._function.evaluations.add()
        return self._function(h, projected, graph)
