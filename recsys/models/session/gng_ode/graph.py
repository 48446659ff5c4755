"""The temporal session graph, and its snapshots at a solver's times (Eq. 13).

A batch is one graph. Its nodes are numbered by the time at which they *wake*: until then the ODE
function has nothing to compute for them. A snapshot therefore concerns only the first `awake`
nodes, which halves the function's matrix products.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from recsys.data.arrays import Floats, Ints, inverse, stable_order, stable_order_of_reals
from recsys.data.batch import SessionBatch
from recsys.models.base import tensor
from recsys.models.session.gng_ode.clock import SLACK
from recsys.models.session.gng_ode.config import GngOdeConfig
from recsys.models.sparse import Csr, SparseMatrix


class Edges(NamedTuple):
    source: Tensor  # [edges]
    target: Tensor  # [edges]
    log_share: Tensor  # [edges]
    presence: Tensor  # [awake], the sum of a node's edges' shares, at most 1


class Snapshot(NamedTuple):
    awake: int
    span: Tensor  # [awake, 1], ODE time in a unit of s or, for an interval, in that interval
    adjacency: SparseMatrix | None  # [awake, awake] with the GCN's weights; None under attention
    edges: Edges | None  # for attention


@dataclass(frozen=True)
class TemporalGraph:
    """Edges run both ways, without self loops. A repeated transition counts each time."""

    source: Ints  # [edges]
    target: Ints  # [edges], sorted
    time: Floats  # [edges]
    wake: Floats  # [nodes], sorted
    horizon: Floats  # [nodes]
    rests: bool  # whether a node stands still until it wakes, or drifts as one without edges
    attention: bool

    @classmethod
    def of(
        cls, batch: SessionBatch, click_time: Floats, horizon: Floats, config: GngOdeConfig
    ) -> tuple[SessionBatch, "TemporalGraph"]:
        """Returns the batch with its nodes renumbered, and the graph."""
        if not config.t_alignment:
            click_time = np.full_like(click_time, -np.inf)
        earlier, later, click = batch.transitions()
        moved = earlier != later
        source = np.append(earlier[moved], later[moved])
        target = np.append(later[moved], earlier[moved])
        time = np.tile(click_time[click[moved]], 2)

        if config.align_nodes:
            wake = click_time[batch.node_first]
        elif config.ode in ("gng", "gcn"):
            wake = np.full(batch.nodes, np.inf)
            np.minimum.at(wake, target, time)
        else:
            wake = np.full(batch.nodes, -np.inf)

        order = stable_order_of_reals(wake)
        batch, number = batch.with_node_order(order), inverse(order)
        edges = stable_order(number[target])
        return batch, cls(
            source=number[source[edges]],
            target=number[target[edges]],
            time=time[edges],
            wake=wake[order],
            horizon=horizon[batch.node_session],
            rests=config.align_nodes,
            attention=config.ode == "gng" and config.convolution == "attention",
        )

    def at(self, s: float) -> Snapshot:
        awake = int(self.wake.searchsorted(s + SLACK, side="right"))
        return self._snapshot((self.time <= s + SLACK).astype(np.float64), self.horizon[:awake])

    def during(self, start: float, stop: float) -> Snapshot:
        """Each edge and resting node counts for the share of the interval for which it exists."""
        awake, length = int(self.wake.searchsorted(stop)), stop - start
        moving = np.minimum(stop - self.wake[:awake], length) if self.rests else length
        share = np.clip((stop - self.time) / length, 0, 1)
        return self._snapshot(share, self.horizon[:awake] * moving)

    def _snapshot(self, share: Floats, span: Floats) -> Snapshot:
        present, awake = np.flatnonzero(share), len(span)
        source, target, share = self.source[present], self.target[present], share[present]
        degree = np.bincount(target, share, minlength=awake)
        if self.attention:
            edges = Edges(*map(tensor, (source, target, np.log(share), np.minimum(degree, 1.0))))
            return Snapshot(awake, tensor(span[:, None]), None, edges)
        # A degree of at least 1 lets a lone edge fade in with its share.
        norm = 1 / np.sqrt(np.maximum(degree, 1))
        symmetric = Csr.of_sorted(target, source, share * norm[source] * norm[target], awake)
        return Snapshot(awake, tensor(span[:, None]), SparseMatrix(symmetric, symmetric), None)


def neighbour_means(batch: SessionBatch) -> SparseMatrix:
    """The static graph: row 2i averages node i's incoming edges, and row 2i + 1 its outgoing."""
    earlier, later, _ = batch.transitions()
    rows, columns = np.append(2 * later, 2 * earlier + 1), np.append(earlier, later)
    shape = (2 * batch.nodes, batch.nodes)
    return SparseMatrix.of(rows, columns, 1 / np.bincount(rows)[rows], shape)
