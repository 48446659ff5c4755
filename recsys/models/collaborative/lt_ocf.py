"""LT-OCF (Choi et al., CIKM 2021): blocks of dE/dt = Â E between learned times."""

from math import factorial
from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from recsys.models.collaborative.config import PENALTIES, RankingConfig, published
from recsys.models.collaborative.propagation import Propagation
from recsys.models.collaborative.ranking import RankingModel

_APART = 1e-6


class LtOcfConfig(RankingConfig):
    end_time: float = Field(4.0, ge=0.001, le=100)
    """The time K at which the last block ends."""
    inner_times: int = Field(3, ge=1, le=16)
    """The number T of times between blocks."""
    time_rate: float = Field(0.1, ge=0)
    """The inner times' learning rate, as a share of `train.lr`. 0 fixes them."""
    solver: Literal["euler", "rk4"] = "euler"
    """The ODE solver. Each block is one step of it."""
    residual: bool = False
    """A block keeps its input. The authors' code subtracts it."""


class LtOcf(RankingModel):
    config_type = LtOcfConfig
    presets = published(
        PENALTIES | {"end_time": [2, 3, 4], "inner_times": [1, 2, 3], "solver": ["euler", "rk4"]}
    )
    uses_last_hop = True

    def __init__(self, config: LtOcfConfig, items: int, users: int) -> None:
        super().__init__(config, items, users)
        # Scaling these by `time_rate` in `times` scales their learning rate, since Adam normalises
        # gradients.
        self.shifts = nn.Parameter(torch.zeros(config.inner_times))

    def times(self) -> Tensor:
        """The blocks' boundaries: 0, the learned inner times in order, and the end time."""
        config, device = self.config, self.shifts.device
        even = torch.linspace(0, config.end_time, config.inner_times + 2, device=device)
        wanted = even + F.pad(config.time_rate * self.shifts, (1, 1))
        margins = _APART * torch.arange(len(even), device=device)
        ordered = (wanted - margins).clamp(0, config.end_time - _APART * (len(even) - 1))
        # A straight-through gradient, so that two times that have met can separate again.
        return wanted + (ordered.cummax(0).values + margins - wanted).detach()

    @classmethod
    def splittable_width(cls, config: LtOcfConfig) -> int:
        return config.dim

    def propagate(self, graph: Propagation) -> tuple[Tensor, Tensor]:
        """Run the blocks. A step of a linear ODE is a Taylor polynomial of the solver's order."""
        order, spans = {"euler": 1, "rk4": 4}[self.config.solver], self.times().diff()
        block = total = F.pad(spans.new_ones(1), (0, order * len(spans)))  # a polynomial in Â
        for span in spans:
            powers = range(0 if self.config.residual else 1, order + 1)
            block = torch.stack([block.roll(k) * span**k / factorial(k) for k in powers]).sum(dim=0)
            total = total + block
        return graph.polynomial(self.table, dict(enumerate(total / (len(spans) + 1))))
