"""The states of a user and of each of their items, evolved to the request time."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recsys.models.history.gng_ode.config import HistoryOdeConfig
from recsys.models.history.gng_ode.inputs import Inputs
from recsys.models.history.gng_ode.ode import Decay, Rotation
from recsys.models.ops import unit

# The initial lifetimes and periods. Training changes all of them.
_VISITS = [300.0, 30, 10, 3, 1]
_DAYS = np.geomspace(1 / 24, 200, 8).tolist()
_LONG, _SHORT = 100.0, 10.0
_TURNING = [  # the period and the lifetime, in days: harmonics of the day and of the week
    *((1 / turns, _LONG) for turns in (1, 2, 3, 4, 6, 8)),
    *((7 / turns, _LONG) for turns in (1, 2, 6, 8)),
    *((1 / turns, _SHORT) for turns in (1, 2)),
]
_EDGE_WIDTH = 16


def spread_decay(config: HistoryOdeConfig, width: int) -> Decay:
    """Columns with a range of lifetimes: half in visits, and half in days if there is an ODE."""
    in_days = width // 2 if config.has_ode else 0
    visits, days = np.geomspace(0.7, 30, width - in_days), np.geomspace(0.5, 400, in_days)
    return Decay(visits.tolist(), days.tolist())


def _log_counts(counts: Tensor) -> Tensor:
    return (counts + 0.02).log() / 3


class UserState(NamedTuple):
    taste: Tensor  # [examples, 2 * dim], decayed sums of the visits' vectors, at length 1
    activity: Tensor  # [examples, any], decayed counts of the visits


class UserStates(nn.Module):
    """A user's decaying states. Each visit adds its vector to `taste`, and 1 to `activity`."""

    def __init__(self, config: HistoryOdeConfig) -> None:
        super().__init__()
        self.jump = nn.Linear(config.dim, 2 * config.dim, bias=False)
        self.taste = spread_decay(config, 2 * config.dim)
        self.activity = Decay(_VISITS, _DAYS if config.has_ode else [])

    def forward(self, visits: Tensor, inputs: Inputs) -> UserState:
        def at_request(decay: Decay, sizes: Tensor) -> Tensor:
            states = decay.solve(inputs.visits, sizes).index_select(0, inputs.requests.last_visit)
            return states * decay(inputs.requests.wait)

        counts = at_request(self.activity, visits.new_ones(len(visits), self.activity.width))
        return UserState(unit(at_request(self.taste, self.jump(visits))), _log_counts(counts))


class NodeStates(nn.Module):
    """A decaying state for each of a user's items, updated at each visit that has the item.

    It has three kinds of columns. Counting columns add 1 and decay, and so count recent visits.
    Rotating columns build up when visits come at the same hour or weekday. Edge columns add a
    message from the previous visit, and so record which items this one has followed.
    """

    def __init__(self, config: HistoryOdeConfig) -> None:
        super().__init__()
        days = _DAYS if config.has_ode else []
        turning = _TURNING if config.ode == "rotation" else []
        self.rotation = Rotation([period for period, _ in turning]) if turning else None
        self.message = nn.Linear(config.dim, _EDGE_WIDTH, bias=False)
        lifetimes = [lifetime for _, lifetime in turning]
        self.decay = Decay([_LONG] * _EDGE_WIDTH + _VISITS, days, complex_days=lifetimes)
        self._sizes = [_EDGE_WIDTH, len(_VISITS) + len(days), 2 * len(turning)]
        self.width = 1 + sum(self._sizes[1:])

    def forward(self, visits: Tensor, inputs: Inputs) -> Tensor:
        """Read the own candidates' states, `[own candidates, width]`."""
        nodes, requests, example = inputs.nodes, inputs.requests, inputs.own.example
        messages = unit(self.message(visits))
        incoming = F.pad(messages[:-1], (0, 0, 1, 0)) * inputs.visits.continues
        sizes = [
            incoming.index_select(0, nodes.visit),
            visits.new_ones(len(nodes.day), self._sizes[1]),
        ]
        if self.rotation:
            sizes.append(self.rotation.phases(nodes.day))
        states = self.decay.solve(nodes.jumps, torch.cat(sizes, dim=1))
        states = states.index_select(0, inputs.states.jump) * self.decay(inputs.states.elapsed)

        edges, counts, turning = states.split(self._sizes, dim=1)
        latest = messages.index_select(0, requests.last_visit).index_select(0, example)
        parts = [(edges * latest).sum(dim=1, keepdim=True)]
        if self.rotation:
            phases = self.rotation.phases(requests.day).index_select(0, example)
            parts.append(self.rotation.turn(turning, phases))
        shrunk = torch.cat(parts, dim=1) * (1 + counts[:, :1]) ** -0.75
        return torch.cat([_log_counts(counts), shrunk], dim=1)
