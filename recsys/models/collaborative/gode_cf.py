"""GODE-CF (Xu et al., 2023): dE/dt = w Â^n E - E, and CDE-CF's weight w(E)."""

from collections.abc import Callable
from typing import Any, ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn
from torchdiffeq import odeint

from recsys.models.collaborative.config import RANKING_SPACE, RankingConfig, published
from recsys.models.collaborative.literal import TorchSparse
from recsys.models.collaborative.propagation import Propagation
from recsys.models.collaborative.ranking import RankingModel
from recsys.models.ops import Count, in_fp32

_MAX_POWERS = 64  # The k-th weighs about e^-t t^k / k!, and t is at most 10.
_NEGLIGIBLE = 1e-7  # for a coefficient, since Â's norm is at most 1


class GodeCfConfig(RankingConfig):
    layers: int = Field(2, ge=1, le=3)
    """The power n of the graph's matrix."""
    end_time: float = Field(0.9, gt=0, le=10)
    """The ODE runs from 0 to this time."""
    weight: Literal["scalar", "none", "state"] = "scalar"
    """w is one learned number, 1, or CDE-CF's function of each node's state."""
    add_initial: bool = False
    """The final table is E(t) + E(0), not E(t)."""
    solver: Literal[
        "euler", "midpoint", "heun2", "heun3", "rk4", "explicit_adams", "implicit_adams",
        "adaptive_heun", "fehlberg2", "bosh3", "dopri5", "dopri8",
    ] = "euler"  # fmt: skip
    """A solver of torchdiffeq."""
    steps: int = Field(1, ge=1, le=1000)
    """Steps of a fixed-step solver."""
    tolerance: float = Field(1e-4, ge=1e-7, le=0.1)
    """An adaptive solver's relative and absolute tolerance."""
    backend: Literal["tuned", "torch"] = "tuned"
    """`torch` is the literal form of the paper, on `torch.sparse`, with the same weights."""


_GRID = {"layers": [1, 2, 3], "end_time": [0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 1]}


class GodeCf(RankingModel):
    """GODE-CF. With one weight for all nodes, E(t) is a polynomial in w Â^n times E(0).

    The tuned form has the solver find that polynomial once, on its coefficients. A step then only
    applies it.
    """

    config_type = GodeCfConfig
    space: ClassVar[dict[str, Any]] = RANKING_SPACE | {"model.end_time": {"low": 0.25, "high": 1}}
    presets = published(_GRID, end_time=0.75)
    presets |= published(_GRID, "cde-cf", weight="state", end_time=0.85)
    references = ({"model.backend": "torch", "train.fused": False},)
    config: GodeCfConfig

    def __init__(self, config: GodeCfConfig, items: int, users: int) -> None:
        super().__init__(config, items, users)
        if config.weight == "scalar":
            self.alpha = nn.Parameter(torch.tensor(0.9))
        elif config.weight == "state":
            hidden = max(config.dim // 2, 1)
            self.gate = nn.Sequential(nn.Linear(config.dim, hidden), nn.Linear(hidden, 1))
        self.uses_last_hop = self.splittable_width(config) > 0
        self._coefficients = self._solve_for_coefficients() if self.uses_last_hop else []
        self._literal = TorchSparse(self.graph)
        self._evaluations = Count()

    @classmethod
    def splittable_width(cls, config: GodeCfConfig) -> int:
        """The width, or 0 if a state-dependent weight or the reference backend mixes columns."""
        return config.dim if config.backend == "tuned" and config.weight != "state" else 0

    @classmethod
    def lists_edges(cls, config: GodeCfConfig) -> bool:
        return config.backend == "torch" or super().lists_edges(config)

    def propagate(self, graph: Propagation) -> tuple[Tensor, Tensor]:
        config, initial = self.config, self.table
        if self.uses_last_hop:
            weight = self._weight(initial)
            terms = {k * config.layers: c * weight**k for k, c in enumerate(self._coefficients)}
            self._evaluations.add(len(terms) - 1)
            return graph.polynomial(initial, terms)

        tuned = config.backend == "tuned"
        matrix = graph if tuned else self._literal.matrix(initial.device, graph.values)

        def slope(state: Tensor) -> Tensor:
            self._evaluations.add()
            smoothed = state
            for _ in range(config.layers):
                with in_fp32(state):
                    smoothed = matrix @ smoothed
            return self._weight(state) * smoothed - state

        final = self._solve(slope, initial)
        return graph.select(final + initial if config.add_initial else final), graph.select(initial)

    def can_replay(self) -> bool:
        """Whether a step can be a CUDA graph. A grouped batch is too large to gain from it."""
        return self.uses_last_hop and not self.config.group_size

    def solver_evaluations(self) -> int:
        """Count the evaluations so far. In the tuned form, each power of w Â^n is one."""
        return self._evaluations.value

    def _weight(self, state: Tensor) -> Tensor | float:
        if self.config.weight == "none":
            return 1.0
        return torch.sigmoid(self.alpha if self.config.weight == "scalar" else self.gate(state))

    def _solve(self, slope: Callable[[Tensor], Tensor], initial: Tensor) -> Tensor:
        config = self.config
        times = torch.linspace(0, config.end_time, config.steps + 1, device=initial.device)
        options = {"method": config.solver, "rtol": config.tolerance, "atol": config.tolerance}
        return odeint(lambda _, state: slope(state), initial, times, **options)[-1]

    def _solve_for_coefficients(self) -> list[float]:
        """Solve the ODE on the polynomial's coefficients, which w Â^n shifts up by one."""
        one = torch.eye(_MAX_POWERS, dtype=torch.float64)[0]
        final = self._solve(lambda c: F.pad(c[:-1], (1, 0)) - c, one)
        if self.config.add_initial:
            final = final + one
        last = (final.abs() > _NEGLIGIBLE).nonzero().max().clamp(min=1)
        return final[: last + 1].tolist()
