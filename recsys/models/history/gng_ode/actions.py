"""The states that tell kinds of events apart, such as an item in the cart from one just bought."""

import torch
from torch import Tensor, nn

from recsys.data.actions import MOST_ACTIONS
from recsys.models.history.gng_ode.config import HistoryOdeConfig
from recsys.models.history.gng_ode.inputs import Inputs
from recsys.models.history.gng_ode.states import spread_decay

_WIDTH = 8


class ActionStates(nn.Module):
    """Decaying states of a user and of each of their items, driven by event types.

    Each event adds a learned vector for its type. A state is read together with the vector of its
    latest event.
    """

    width = 2 * _WIDTH

    def __init__(self, config: HistoryOdeConfig) -> None:
        super().__init__()
        self.jumps = nn.Parameter(torch.randn(MOST_ACTIONS, _WIDTH))
        self.decay = spread_decay(config, _WIDTH)

    def of_users(self, inputs: Inputs) -> Tensor:
        """Return each user's state at the request, `[examples, width]`."""
        rows, last = inputs.rows, inputs.requests.last_visit
        sizes = self.jumps.new_zeros(len(inputs.visits.gaps), _WIDTH)
        sizes.index_add_(0, rows.visit, self.jumps.index_select(0, rows.action) * rows.share)
        return self._read(self.decay.solve(inputs.visits, sizes), sizes, last, inputs.requests.wait)

    def of_own_items(self, inputs: Inputs) -> Tensor:
        """Return each own item's state at the request, `[own candidates, width]`."""
        sizes = self.jumps.index_select(0, inputs.nodes.action)
        states = self.decay.solve(inputs.nodes.jumps, sizes)
        return self._read(states, sizes, inputs.states.jump, inputs.states.elapsed)

    def _read(self, states: Tensor, sizes: Tensor, latest: Tensor, elapsed: Tensor) -> Tensor:
        now = states.index_select(0, latest) * self.decay(elapsed)
        return torch.cat([now.asinh(), sizes.index_select(0, latest)], dim=1)
