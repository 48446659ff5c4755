"""V-SKNN (Ludewig and Jannach, 2018): votes of the training sessions most like this one."""

from typing import Any, ClassVar

import numpy as np
from pydantic import Field
from scipy import sparse
from torch import Tensor

from recsys.data.arrays import check_numbers, inverse, pack, positions_in_rows, ranges, unpack
from recsys.data.batch import SessionBatch
from recsys.data.draws import Draws
from recsys.data.examples import Examples
from recsys.data.neighbours import Neighbours
from recsys.data.train_data import TrainData
from recsys.models.base import Footprint, Load, Model
from recsys.models.ops import without_ties
from recsys.models.session.config import SessionConfig
from recsys.models.tensors import tensor


class VSknnConfig(SessionConfig):
    sample: int = Field(1000, ge=1, le=1_000_000)
    """How many of the latest sessions that share an item are candidates."""
    neighbours: int = Field(100, ge=1, le=10_000)
    """How many of the most similar candidate sessions vote."""
    decay: float = Field(1.0, ge=0, le=10)
    """The power of both weights by position: 1 is linear, 2 squared."""


class VSknn(Model):
    """V-SKNN. Its index of sessions, latest first, is saved with the weights but on the host."""

    config_type = VSknnConfig
    space: ClassVar[dict[str, Any]] = {"model.neighbours": [50, 100, 500], "model.decay": [1, 2]}

    @classmethod
    def footprint(cls, config: VSknnConfig, load: Load) -> Footprint:
        return Footprint(host=60 * load.examples, advice="Use sequential-rules")

    def fit(self, data: TrainData) -> None:
        parts = [(np.diff(s.offsets), s.items, s.times[s.offsets[1:] - 1]) for s in data.sessions()]
        lengths, items, ends = map(np.concatenate, zip(*parts, strict=True))
        age = inverse(np.argsort(-ends * data.has_times, kind="stable"))
        self.set_extra_state(tensor(np.stack([age.repeat(lengths), items]).astype(np.int32)))

    def get_extra_state(self) -> Tensor:
        """The index as `[2, entries]`: the sessions, and their distinct items."""
        return tensor(np.stack(self._items_of.tocoo().coords).astype(np.int32))

    def set_extra_state(self, state: Tensor) -> None:
        session, item = state.cpu().numpy()
        shape = (check_numbers(session, len(session)).max() + 1, self.items)
        self._items_of = sparse.csr_array((np.ones(len(item), np.float32), (session, item)), shape)
        self._items_of.data[:] = 1
        self._sessions_of = self._items_of.T.tocsr()

    def collate(self, examples: Examples, draws: Draws | None = None) -> Tensor:
        config, batch = self.config, SessionBatch.pack(examples, self.config.max_length)
        row, back = batch.node_session, batch.node_recency()
        weight = (1 - back / batch.lengths[row]) ** config.decay / np.bincount(row)[row]

        # A candidate is among the latest `sample` sessions of each item that it shares.
        starts, stops = (self._sessions_of.indptr[batch.node_item + n] for n in (0, 1))
        node, entry = ranges(starts, np.minimum(stops, starts + config.sample))
        keys = pack(row[node], self._sessions_of.indices[entry])
        pairs, pair = np.unique(keys, return_inverse=True)
        nearest = np.full(len(pairs), config.max_length)
        np.minimum.at(nearest, pair, back[node] + 1)
        owner, session = unpack(pairs)
        kept = np.flatnonzero(positions_in_rows(owner) < config.sample)
        similarity = np.bincount(pair, weight[node], len(pairs))[kept]

        shape = (batch.sessions, max(len(pairs), 1))
        candidates = sparse.coo_array((similarity, (owner[kept], kept)), shape)
        best, values = Neighbours.top(candidates, config.neighbours)
        row, slot = np.nonzero(values)
        best = best[row, slot]
        votes = (values[row, slot] / nearest[best] ** config.decay).astype(np.float32)
        shape = (batch.sessions, self._items_of.shape[0])
        by_session = sparse.csr_array((votes, (row, session[best])), shape)
        return tensor((by_session @ self._items_of).toarray())

    def score(self, inputs: Tensor) -> Tensor:
        return without_ties(inputs)
