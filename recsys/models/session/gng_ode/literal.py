"""The reference implementation: the paper's equations on `torchdiffeq`, with the same weights.

This is the tests' oracle and the benchmark's reference, so it takes no short cuts: it builds the
graph anew at each evaluation, and convolves each term apart. It covers the encoder, the ODE and the
softmax. The clock, the readout and the call of Dopri5 are shared, and have tests of their own.
"""

import os
from functools import cache, partial
from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recsys.data.arrays import Floats
from recsys.data.batch import SessionBatch
from recsys.models.session.gng_ode.clock import SLACK
from recsys.models.session.gng_ode.config import GngOdeConfig
from recsys.models.session.gng_ode.solvers import dopri5
from recsys.models.session.targets import Targets
from recsys.models.tensors import tensor


class Graph(NamedTuple):
    source: Tensor  # [transitions]
    target: Tensor  # [transitions]
    time: Tensor  # [transitions], the later click's
    first_click: Tensor  # [nodes], when the node starts to move
    horizon: Tensor  # [nodes, 1]
    session: Tensor  # [nodes]

    @classmethod
    def of(
        cls, batch: SessionBatch, click_time: Floats, horizon: Floats, config: GngOdeConfig
    ) -> "Graph":
        source, target, click = batch.transitions()
        time = torch.from_numpy(click_time if config.t_alignment else np.zeros_like(click_time))
        first_click = time[batch.node_first] if config.align_nodes else time.new_zeros(batch.nodes)
        session = batch.node_session
        edges = tensor(source), tensor(target), time[click]
        return cls(*edges, first_click, tensor(horizon[session, None]), tensor(session))


def evolve(
    encoder: nn.ModuleList,
    function: Any,
    embeddings: Tensor,
    timing: Tensor | None,
    graph: Graph,
    config: GngOdeConfig,
) -> Tensor:
    x = embeddings
    for layer in encoder:
        x = _ggnn(layer, x, graph, config) if config.encoder == "ggnn" else layer(x, None)
    x = (x if timing is None else x + timing).to(embeddings.dtype)
    h = x = F.normalize(x) if config.normalise else x
    if function is None:
        return x

    def slope(s: float | Tensor, h: Tensor) -> Tensor:
        edge, node = ((t <= float(s) + SLACK).to(h.dtype) for t in (graph.time, graph.first_click))
        return graph.horizon * node[:, None] * _field(function, x, h, graph, edge, config)[0]

    if config.solver == "dopri5":
        return dopri5(slope, h, graph.session, config)
    grid = torch.linspace(0, 1, config.steps + 1, dtype=torch.float64)
    if config.solver != "exponential":
        from torchdiffeq import odeint

        return odeint(slope, h, grid.to(h), method=config.solver)[-1]
    for stop in grid[1:].tolist():
        edge, node = (
            ((stop - t) * config.steps).clamp(0, 1).to(h.dtype)
            for t in (graph.time, graph.first_click)
        )
        dt = graph.horizon * node[:, None] / config.steps
        dh, z, g = _field(function, x, h, graph, edge, config)
        h = h + (dt * dh if z is None else (1 - torch.exp(-dt * (1 - z))) * (g - h))
    return h


def log_partition(queries: Tensor, candidates: Tensor, targets: Targets) -> Tensor:
    logits = (queries @ candidates.T).to(queries.dtype)
    if targets.bias is not None:
        logits = logits + targets.bias
    return logits.flatten().index_fill(0, targets.masked, -1e4).view_as(logits).logsumexp(dim=1)


def _ggnn(layer: Any, h: Tensor, graph: Graph, config: GngOdeConfig) -> Tensor:
    def mean(source: Tensor, target: Tensor) -> Tensor:
        weight = 1 / torch.bincount(target, minlength=len(h))[target].to(h.dtype)
        return _aggregator(source, target, len(h), config)(h, weight)

    incoming = layer.incoming(mean(graph.source, graph.target))
    outgoing = layer.outgoing(mean(graph.target, graph.source))
    return layer.gru(torch.cat([incoming, outgoing], dim=1), h)  # Eq. 3


def _field(
    f: Any, x: Tensor, h: Tensor, graph: Graph, share: Tensor, config: GngOdeConfig
) -> tuple[Tensor, Any, Any]:
    """Return dh/dt, and the gates z and g if the function has them. `share` weighs edges."""
    f.evaluations.add()
    if config.ode == "mlp":
        return f.second(F.gelu(f.first(h))), None, None
    present = (share > 0) & (graph.source != graph.target)  # Eq. 13
    source = torch.cat([graph.source[present], graph.target[present]])
    target = torch.cat([graph.target[present], graph.source[present]])
    share = share[present].repeat(2)
    aggregate = _aggregator(source, target, len(h), config)
    degree = h.new_zeros(len(h)).index_add(0, target, share)
    norm = degree.clamp(min=1).rsqrt()
    gcn = partial(aggregate, weight=share * norm[source] * norm[target])
    if config.ode == "gcn":
        return f.second(gcn(f.first(gcn(h)).relu())), None, None

    def convolve(features: Tensor, part: str, of: str, gate: int = 0) -> Tensor:
        values = F.linear(features, getattr(f, f"{part}_{of}").weight.split(config.dim)[gate])
        if config.ode == "gru":
            return values
        if config.convolution == "gcn":
            return gcn(values)
        left, right = f.attention[part]["xh".index(of), gate]
        weight = share * F.leaky_relu((values @ left)[source] + (values @ right)[target], 0.2).exp()
        total = h.new_zeros(len(h)).index_add(0, target, weight)
        return aggregate(values, weight / total[target] * degree.clamp(max=1)[target])

    b_r, b_z = f.gates_bias.chunk(2)
    r = torch.sigmoid(convolve(x, "gates", "x", 0) + convolve(h, "gates", "h", 0) + b_r)  # Eq. 8
    z = torch.sigmoid(convolve(x, "gates", "x", 1) + convolve(h, "gates", "h", 1) + b_z)
    g = torch.tanh(convolve(x, "goal", "x") + convolve(r * h, "goal", "h") + f.goal_bias)
    return (1 - z) * (g - h), z, g  # Eq. 7


def uses_dgl(config: GngOdeConfig, device: torch.device) -> bool:
    """Whether DGL aggregates. Only on a CPU: its wheels on PyPI have no CUDA kernels."""
    return config.backend == "dgl" and device.type == "cpu" and find_spec("dgl") is not None


def _aggregator(source: Tensor, target: Tensor, nodes: int, config: GngOdeConfig) -> Any:
    """Return a function of `[nodes, dim]` and edge weights that sums each node's neighbours."""
    if uses_dgl(config, source.device) and len(source):
        dgl = _import_dgl()
        graph = dgl.graph((source, target), num_nodes=nodes)

        def aggregate(values: Tensor, weight: Tensor) -> Tensor:
            dtype = torch.promote_types(values.dtype, torch.float32)
            with torch.autocast("cpu", enabled=False):  # DGL 1.1 has no bf16 on a CPU.
                return dgl.ops.u_mul_e_sum(graph, values.to(dtype), weight[:, None].to(dtype))

        return aggregate

    def index_add(values: Tensor, weight: Tensor) -> Tensor:
        messages = values.index_select(0, source) * weight[:, None]
        return messages.new_zeros(values.shape).index_add(0, target, messages)

    return index_add


@cache
def _import_dgl() -> Any:
    os.environ.setdefault("DGLBACKEND", "pytorch")  # Else it prints, and writes to the home folder.
    import dgl

    return dgl
