"""The GNG-ODE model: initial states, an ODE over the session's temporal graph, and a readout."""

from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor

from recsys.core.warning_list import warn
from recsys.data.batch import SessionBatch
from recsys.data.train_data import TrainData
from recsys.models.base import Preset
from recsys.models.ops import unit
from recsys.models.session.gng_ode import literal
from recsys.models.session.gng_ode.clock import clock
from recsys.models.session.gng_ode.config import PAPER, WARM, GngOdeConfig
from recsys.models.session.gng_ode.graph import TemporalGraph, neighbour_means
from recsys.models.session.gng_ode.initial_states import build_encoder
from recsys.models.session.gng_ode.ode_functions import build_function
from recsys.models.session.gng_ode.shuffled_gaps import ShuffledGaps
from recsys.models.session.gng_ode.solvers import Plan, solve
from recsys.models.session.gng_ode.timing import TimingLayer, timing
from recsys.models.session.neural import NeuralSessionModel
from recsys.models.session.nodes import Nodes
from recsys.models.session.readout import AttentionReadout
from recsys.models.session.targets import Targets
from recsys.models.sparse import SparseMatrix


class Structure(NamedTuple):
    static: SparseMatrix | None  # the graph of the encoder `ggnn`, in the tuned form
    temporal: Plan | literal.Graph | None  # the graph of the ODE
    timing: Tensor | None


class GngOde(NeuralSessionModel):
    config_type = GngOdeConfig
    presets: ClassVar[dict[str, Preset]] = {"paper": PAPER}
    warm_defaults: ClassVar[dict[str, Any]] = WARM
    references = ({"model.backend": "dgl"}, {"model.backend": "torch"})
    config: GngOdeConfig

    def __init__(self, config: GngOdeConfig, items: int) -> None:
        super().__init__(config, items)
        self.encoder = build_encoder(config)
        self.function = build_function(config)
        self.readout = AttentionReadout(config.dim, config.dropout, recency=config.recency)
        self.timing = TimingLayer(config.dim) if config.timing else None
        self._warned = False
        self.shuffled = ShuffledGaps() if config.gaps == "shuffled" else None
        self.draw_uniform()

    @classmethod
    def backend_fault(cls, config: GngOdeConfig, device: torch.device) -> str | None:
        if config.backend != "dgl" or literal.uses_dgl(config, device):
            return None
        need = "the extra `dgl`, on Python 3.11" if device.type == "cpu" else "--device cpu"
        return f"model.backend=dgl needs {need}. model.backend=torch is the same form without DGL."

    def fit(self, data: TrainData) -> None:
        super().fit(data)
        if self.shuffled:
            self.shuffled.fit(data)

    def arrange(self, batch: SessionBatch) -> tuple[SessionBatch, Structure]:
        config, median_gap = self.config, self.median_gap.value
        if config.gaps != "real":
            batch = batch.with_gaps(self.shuffled.draw(batch) if self.shuffled else median_gap)
        times = clock(batch, config, median_gap)
        temporal: Plan | literal.Graph | None = None
        if config.backend != "tuned":
            temporal = literal.Graph.of(batch, *times, config)
        elif self.function is not None:
            batch, graph = TemporalGraph.of(batch, *times, config)
            temporal = Plan.of(graph, config)
        needs_static = config.backend == "tuned" and config.encoder == "ggnn"
        static = neighbour_means(batch) if needs_static else None
        features = timing(batch, median_gap) if config.timing else None
        return batch, Structure(static, temporal, features)

    def encode(
        self, embeddings: Tensor, nodes: Nodes, structure: Structure
    ) -> tuple[Tensor, Tensor]:
        items = self._rescaled(self.dropout(embeddings))
        states = self._rescaled(self.evolve(items, nodes, structure))
        return states, self.readout(states, nodes, items if self.config.residual else None)

    def evolve(self, items: Tensor, nodes: Nodes, structure: Structure) -> Tensor:
        """Evolve the nodes' embeddings to their final states h(T), `[nodes, dim]`."""
        x, temporal = items, structure.temporal
        timed = self.timing(structure.timing) if self.timing else None
        if isinstance(temporal, literal.Graph):
            return literal.evolve(self.encoder, self.function, x, timed, temporal, self.config)
        for layer in self.encoder:
            x = layer(x, structure.static)
        x = self._rescaled((x if timed is None else x + timed).to(items.dtype))
        if self.function is None or temporal is None:
            return x
        states = solve(self.function, x, temporal, nodes.session, self.config)
        if not self.training:
            self._check_bounds(x, states)
        return states

    def can_replay(self) -> bool:
        is_tuned_gcn = self.config.backend == "tuned" and self.config.convolution == "gcn"
        return is_tuned_gcn and self.config.solver != "dopri5"

    def solver_evaluations(self) -> int:
        return self.function.evaluations.value if self.function else 0

    def _rescaled(self, states: Tensor) -> Tensor:
        return unit(states) if self.config.normalise else states

    def _check_bounds(self, start: Tensor, end: Tensor) -> None:
        """Warn once if the solver overshoots: a gated ODE moves towards [-1, 1] (Corollary 1)."""
        may_warn = not self._warned and self.config.ode in ("gng", "gru")
        if not may_warn or end.abs().max() < 1 + start.abs().max().clamp(min=1):
            return
        self._warned = True
        warn(
            "a session lasts too long for %s, which overshoots: its scores mean little. "
            "Train with model.solver=exponential or a lower model.time_scale.",
            self.config.solver,
        )

    def _log_partition(self, queries: Tensor, candidates: Tensor, targets: Targets) -> Tensor:
        if self.config.backend != "tuned":
            return literal.log_partition(queries, candidates, targets)
        return super()._log_partition(queries, candidates, targets)
