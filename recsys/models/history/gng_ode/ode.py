"""A linear ODE, dh/dt = (-rate + i * frequency) * h, whose state jumps at each visit.

Its solution is h(t + s) = h(t) * exp((-rate + i * frequency) * s). So no solver takes steps, and a
wait of a year costs what a wait of a minute does.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from recsys.models.history.gng_ode.scan import linear_scan

_LEAST_EXPONENT = -30.0  # Smaller factors would lead to denormal numbers, which are slow.
_FREQUENCY_STEP = 1e-3  # slows the learning of frequencies, whose errors grow with each cycle


class Jumps(NamedTuple):
    """The times at which states jump: one state's jumps in order, then the next state's."""

    gaps: Tensor  # [jumps, 2], the visits and the days since the jump before
    continues: Tensor  # [jumps, 1], 0 for a state's first jump, else 1


class Decay(nn.Module):
    """States that decay at learned rates. The first columns count time in visits, the rest in days.

    `visits` and `days` are the initial lifetimes: the times in which a column falls by a factor e.
    Each of the `complex_days` is shared by two columns: the real parts, then the imaginary parts.
    """

    def __init__(
        self, visits: Sequence[float], days: Sequence[float], complex_days: Sequence[float] = ()
    ) -> None:
        super().__init__()
        lifetimes, self._real = [*visits, *days, *complex_days], len(visits) + len(days)
        self.width = len(lifetimes) + len(complex_days)
        # Named `bias` to exempt it from weight decay, which would pull every lifetime towards 1.
        self.log_rate_bias = nn.Parameter(-torch.tensor(lifetimes).float().log())
        in_visits = torch.arange(self.width) < len(visits)
        self._clocks = nn.Buffer(torch.stack([in_visits, ~in_visits]).float(), persistent=False)

    def forward(self, elapsed: Tensor) -> Tensor:
        """The factor by which each column falls in `[n, 2]` visits and days."""
        rates = torch.cat([self.log_rate_bias, self.log_rate_bias[self._real :]]).exp()
        return (elapsed @ (self._clocks * -rates)).clamp(min=_LEAST_EXPONENT).exp()

    def solve(self, jumps: Jumps, sizes: Tensor) -> Tensor:
        """The states just after each jump, from the `[jumps, width]` sizes of the jumps."""
        return linear_scan(self(jumps.gaps) * jumps.continues, sizes)


class Rotation(nn.Module):
    """The phases of states that rotate at learned frequencies, initialised from `periods`.

    A state is stored in the frame of day 0, where it only decays. Each jump adds the `phases` of
    its day, and `turn` rotates the sum forward to the request time.
    """

    def __init__(self, periods: Sequence[float]) -> None:
        super().__init__()
        self.detuning = nn.Parameter(torch.zeros(len(periods)))
        self._turns_per_week = nn.Buffer(7 / torch.tensor(periods), persistent=False)

    def phases(self, days: Tensor) -> Tensor:
        """The cosines and then the sines, `[n, 2 * periods]`. The `days` have 64 bits."""
        speed = self._turns_per_week.double() / 7 * (1 + _FREQUENCY_STEP * self.detuning.double())
        angles = (2 * math.pi * (days[:, None] * speed).frac()).to(self.detuning.dtype)
        return torch.cat([angles.cos(), angles.sin()], dim=1)

    @staticmethod
    def turn(states: Tensor, phases: Tensor) -> Tensor:
        """The real and then the imaginary parts of the states, at the time of these `phases`."""
        (real, imaginary), (cos, sin) = states.chunk(2, dim=1), phases.chunk(2, dim=1)
        return torch.cat([real * cos + imaginary * sin, real * sin - imaginary * cos], dim=1)
