"""The ODE functions (Eq. 7 and 8, Table 4). Each sees only the awake nodes."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recsys.models.ops import Count, segment_softmax
from recsys.models.session.gng_ode.config import GngOdeConfig
from recsys.models.session.gng_ode.graph import Edges, Snapshot
from recsys.models.session.gru_gates import relax, reset_and_update


class Relaxation(NamedTuple):
    """The slope of a function with gates: dh/dt = (1 - z) * (goal - h)."""

    z: Tensor
    goal: Tensor

    def change(self, h: Tensor, span: Tensor) -> Tensor:
        return relax(h, self.z, self.goal, span, exactly=False)

    def advance(self, h: Tensor, span: Tensor) -> Tensor:
        """Return h after `span`, exactly if z and goal are constant. It never passes the goal."""
        return relax(h, self.z, self.goal, span, exactly=True)


class Velocity(NamedTuple):
    """The slope dh/dt of a function without gates."""

    value: Tensor

    def change(self, h: Tensor, span: Tensor) -> Tensor:
        return (self.value * span).expand_as(h)

    def advance(self, h: Tensor, span: Tensor) -> Tensor:
        """Return h after `span`. With nothing to decay, the exponential step is Euler's."""
        return h + self.change(h, span)


Drift = Relaxation | Velocity


class OdeFunction(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.evaluations = Count()  # by the solvers

    def project(self, x: Tensor) -> list[Tensor]:
        """The terms that depend only on the constant input x, `[nodes, any]` each."""
        return []

    def forward(self, h: Tensor, projected: list[Tensor], graph: Snapshot) -> Drift:
        raise NotImplementedError

    def without_edges(self) -> Drift:
        """The drift of any node that has no edge. Only functions of the graph have one."""
        raise NotImplementedError


class GruFunction(OdeFunction):
    """Eq. 8 with plain linear maps. The gates r and z lie side by side and share a product."""

    def __init__(self, dim: int) -> None:
        super().__init__()
        self.gates_x = nn.Linear(dim, 2 * dim, bias=False)
        self.gates_h = nn.Linear(dim, 2 * dim, bias=False)
        self.gates_bias = nn.Parameter(torch.zeros(2 * dim))
        self.goal_x = nn.Linear(dim, dim, bias=False)
        self.goal_h = nn.Linear(dim, dim, bias=False)
        self.goal_bias = nn.Parameter(torch.zeros(dim))

    def project(self, x: Tensor) -> list[Tensor]:
        return [self.gates_x(x), self.goal_x(x)]

    def forward(self, h: Tensor, projected: list[Tensor], graph: Snapshot) -> Drift:
        gates = self.mix("gates", projected[0], self.gates_h(h), graph)
        reset, z = reset_and_update(gates.add_(self.gates_bias), h)
        goal = self.mix("goal", projected[1], self.goal_h(reset), graph)
        return Relaxation(z, goal.add_(self.goal_bias).tanh_())

    def mix(self, part: str, from_x: Tensor, from_h: Tensor, graph: Snapshot) -> Tensor:
        return from_h.add_(from_x)

    def without_edges(self) -> Drift:
        return Relaxation(self.gates_bias.chunk(2)[1].sigmoid(), self.goal_bias.tanh())


class GngFunction(GruFunction):
    """Eq. 8 with a GCN, which is linear: the x and h terms are added first, then aggregated."""

    def mix(self, part: str, from_x: Tensor, from_h: Tensor, graph: Snapshot) -> Tensor:
        assert graph.adjacency is not None
        return graph.adjacency @ from_h.add_(from_x)


class AttentionGngFunction(GruFunction):
    """Eq. 8 with one-head graph attention, of its own for each of the six maps."""

    def __init__(self, dim: int) -> None:
        super().__init__(dim)
        # [x or h, gate, the edge's source or target, dim]
        self.attention = nn.ParameterDict(
            {"gates": torch.zeros(2, 2, 2, dim), "goal": torch.zeros(2, 1, 2, dim)}
        )

    def mix(self, part: str, from_x: Tensor, from_h: Tensor, graph: Snapshot) -> Tensor:
        assert graph.edges is not None
        for_x, for_h = self.attention[part]
        return _attend(from_x, for_x, graph.edges) + _attend(from_h, for_h, graph.edges)


def _attend(features: Tensor, vectors: Tensor, edges: Edges) -> Tensor:
    parts = []
    for values, ends in zip(features.chunk(len(vectors), dim=1), vectors, strict=True):
        as_source, as_target = (values @ ends.T).unbind(dim=1)
        logits = as_source.index_select(0, edges.source) + as_target.index_select(0, edges.target)
        logits = F.leaky_relu(logits, 0.2) + edges.log_share
        weights = segment_softmax(logits, edges.target, len(values))
        messages = values.index_select(0, edges.source) * weights[:, None]
        parts.append(messages.new_zeros(values.shape).index_add_(0, edges.target, messages))
    return torch.cat(parts, dim=1) * edges.presence[:, None]


class MlpFunction(OdeFunction):
    def __init__(self, dim: int) -> None:
        super().__init__()
        self.first = nn.Linear(dim, dim)
        self.second = nn.Linear(dim, dim)

    def forward(self, h: Tensor, projected: list[Tensor], graph: Snapshot) -> Drift:
        return Velocity(self.second(F.gelu(self.first(h))))


class GcnFunction(MlpFunction):
    def forward(self, h: Tensor, projected: list[Tensor], graph: Snapshot) -> Drift:
        assert graph.adjacency is not None
        hidden = self.first(graph.adjacency @ h).relu_()
        return Velocity(self.second(graph.adjacency @ hidden))

    def without_edges(self) -> Drift:
        return Velocity(self.second.bias)


def build_function(config: GngOdeConfig) -> OdeFunction | None:
    if config.ode == "none":
        return None
    gng = AttentionGngFunction if config.convolution == "attention" else GngFunction
    types = {"gng": gng, "gcn": GcnFunction, "gru": GruFunction, "mlp": MlpFunction}
    return types[config.ode](config.dim)
