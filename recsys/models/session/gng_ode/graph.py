"""The temporal session graph, and its snapshots at a solver's times (Eq. 13).

A batch is one graph. Its nodes are numbered by the time at which they *wake*: until then the ODE
function has nothing to compute for them. A snapshot therefore concerns only the first `awake`
nodes, which halves the function's matrix products. In a padded batch all nodes count as awake, so
that every snapshot has the same shape.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from torch import Tensor

from recsys.data.arrays import Bools, Floats, Ints, inverse, stable_order, stable_order_of_reals
from recsys.data.batch import SessionBatch
from recsys.models.session.gng_ode.clock import SLACK
from recsys.models.session.gng_ode.config import GngOdeConfig
from recsys.models.sparse import Csr, SparseMatrix, with_zeros
from recsys.models.tensors import tensor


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
    """A batch's timed edges, both ways and without self loops. Repeated transitions add up."""

    source: Ints  # [edges]
    target: Ints  # [edges], sorted unless the batch is padded
    time: Floats  # [edges]
    wake: Floats  # [nodes], sorted unless the batch is padded
    horizon: Floats  # [nodes]
    rests: bool  # whether a node is frozen until it wakes, or evolves as one without edges
    attention: bool
    entries: int | None  # of every snapshot, in a padded batch

    @classmethod
    def of(
        cls, batch: SessionBatch, click_time: Floats, horizon: Floats, config: GngOdeConfig
    ) -> tuple[SessionBatch, "TemporalGraph"]:
        """Build the graph. Also returns the batch, with its nodes renumbered by waking time."""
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

        if not (limit := batch.max_transitions):
            order = stable_order_of_reals(wake)
            batch, number = batch.with_node_order(order), inverse(order)
            source, target, wake = number[source], number[target], wake[order]
        edges = slice(None) if limit else stable_order(target)
        return batch, cls(
            source=source[edges],
            target=target[edges],
            time=time[edges],
            wake=wake,
            horizon=horizon[batch.node_session],
            rests=config.align_nodes,
            attention=config.ode == "gng" and config.convolution == "attention",
            entries=limit and 2 * limit,
        )

    def at(self, s: float) -> Snapshot:
        is_awake = self.wake <= s + SLACK
        span = self.horizon * is_awake if self.rests else self.horizon
        return self._snapshot((self.time <= s + SLACK).astype(np.float64), span, is_awake)

    def during(self, start: float, stop: float) -> Snapshot:
        """The mean graph over an interval: edges and nodes are weighted by their time in it."""
        length = stop - start
        moving = np.clip(stop - self.wake, 0, length) if self.rests else length
        share = np.clip((stop - self.time) / length, 0, 1)
        return self._snapshot(share, self.horizon * moving, self.wake < stop)

    def _snapshot(self, share: Floats, span: Floats, is_awake: Bools) -> Snapshot:
        span = span if self.entries else span[: np.count_nonzero(is_awake)]
        present, awake = np.flatnonzero(share), len(span)
        source, target, share = self.source[present], self.target[present], share[present]
        degree = np.bincount(target, share, minlength=awake)
        if self.attention:
            edges = Edges(*map(tensor, (source, target, np.log(share), np.minimum(degree, 1.0))))
            return Snapshot(awake, tensor(span[:, None]), None, edges)
        # A degree of at least 1 lets a lone edge fade in with its share.
        norm = 1 / np.sqrt(np.maximum(degree, 1))
        entries = target, source, share * norm[source] * norm[target]
        if self.entries:
            symmetric = Csr.of(*with_zeros(*entries, awake, self.entries), awake)
        else:
            symmetric = Csr.of_sorted(*entries, awake)
        return Snapshot(awake, tensor(span[:, None]), SparseMatrix(symmetric, symmetric), None)


def neighbour_means(batch: SessionBatch) -> SparseMatrix:
    """The static graph: row 2i averages node i's incoming edges, and row 2i + 1 its outgoing."""
    earlier, later, _ = batch.transitions()
    rows, columns = np.append(2 * later, 2 * earlier + 1), np.append(earlier, later)
    shape = (2 * batch.nodes, batch.nodes)
    values = 1 / np.bincount(rows)[rows]
    if not (limit := batch.max_transitions):
        return SparseMatrix.of(rows, columns, values, shape)
    return SparseMatrix(
        Csr.of(*with_zeros(rows, columns, values, shape[0], 2 * limit), shape[0]),
        Csr.of(*with_zeros(columns, rows, values, shape[1], 2 * limit), shape[1]),
    )
