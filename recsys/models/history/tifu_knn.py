"""TIFU-KNN (Hu et al., SIGIR 2020): decayed item counts, of a user and of the nearest users."""

from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy import sparse
from torch import Tensor, nn

from recsys.core.config import Config
from recsys.data.arrays import Floats, Ints, check_numbers, offsets_of, pack, ranges, unpack
from recsys.data.draws import Draws
from recsys.data.train_data import TrainData
from recsys.data.visits import VisitExamples
from recsys.models.base import Footprint, Load, Model
from recsys.models.history.columns import score_columns
from recsys.models.ops import without_ties
from recsys.models.tensors import tensor

_DISTANCES = 2**23  # between queries and users, that are held at a time
_MAX_VISITS = 1000  # The model reads this many of a history's latest visits.
_ODD = 0x5851F42D4C957F2D  # mixes the bits of a hash


class TifuKnnConfig(Config):
    neighbours: int = Field(300, ge=1, le=100_000)
    """How many of the nearest training users are averaged."""
    alpha: float = Field(0.7, ge=0, le=1)
    """The weight of the user's own vector. The neighbours' mean has the rest."""
    groups: int = Field(7, ge=1, le=10_000)
    """A history's visits are divided into this many groups of equal size."""
    visit_decay: float = Field(0.9, gt=0, le=1)
    """A visit weighs this much less than the one after it."""
    group_decay: float = Field(0.7, gt=0, le=1)
    """A group weighs this much less than the one after it."""
    decay_within: Literal["group", "history"] = "group"
    """Where visits decay: in each group as in the paper, or throughout as in its code."""


class TrainingUsers(nn.Module):
    """The training users' vectors and fingerprints: saved with the weights, but on the host."""

    def __init__(self, items: int) -> None:
        super().__init__()
        self.items = items
        self.store(np.zeros(0, np.int64), sparse.csr_array((0, items), dtype=np.float32))

    def store(self, fingerprints: Ints, vectors: sparse.csr_array) -> None:
        """Keep `[users]` fingerprints, which must be sorted, and `[users, items]` vectors."""
        self.fingerprints, self.vectors = fingerprints, vectors
        self._by_item = vectors.T.tocsr().astype(np.float64)
        self._squares = self._by_item.power(2).sum(axis=0)

    def get_extra_state(self) -> Tensor:
        """`[3, entries]`: each one's user and item, its value's bits, its user's fingerprint."""
        entries = self.vectors.tocoo()
        cells = pack(entries.row.astype(np.int64), entries.col)
        bits = entries.data.astype(np.float64).view(np.int64)
        return tensor(np.stack([cells, bits, self.fingerprints[entries.row]]))

    def set_extra_state(self, state: Tensor) -> None:
        cells, bits, fingerprints = state.cpu().numpy()
        user, item = unpack(cells)
        by_user = np.zeros(check_numbers(user, len(user)).max(initial=-1) + 1, np.int64)
        by_user[user] = fingerprints
        values, shape = bits.view(np.float64).astype(np.float32), (len(by_user), self.items)
        self.store(by_user, sparse.csr_array((values, (user, item)), shape))

    def own_users(self, examples: VisitExamples) -> Ints:
        """For each history, the user whose training rows it begins with, or -1."""
        start, first = np.unique(examples.start, return_index=True)
        owner, row = ranges(start, examples.end[first])
        is_last = np.append(examples.begins[row[1:]], True)  # of a visit
        owner, row = owner[is_last], row[is_last]
        totals = _running_hashes(examples, self.items)
        wanted = totals[row + 1] - totals[start[owner]]
        user = self.fingerprints.searchsorted(wanted).clip(max=len(self.fingerprints) - 1)
        is_found = self.fingerprints[user] == wanted
        row, user = np.append(-1, row[is_found]), np.append(-1, user[is_found])
        longest = row.searchsorted(examples.stop) - 1
        return np.where(row[longest] >= examples.start, user[longest], -1)

    def mean_of_nearest(self, queries: sparse.csr_array, own: Ints, k: int) -> sparse.csr_array:
        """Average the k vectors nearest to each query, other than that of its `own` user."""
        users = len(self.fingerprints)
        k, height = min(k, users), max(1, _DISTANCES // users)
        nearest = np.empty((len(own), k), np.int64)
        for first in range(0, len(own), height):
            part = slice(first, first + height)
            # The query's own squared length would add the same to each of its distances.
            distances = self._squares - 2 * (queries[part] @ self._by_item).toarray()
            row = np.flatnonzero(own[part] >= 0)
            distances[row, own[part][row]] = np.inf
            nearest[part] = distances.argpartition(k - 1, axis=1)[:, :k]
        is_other = nearest != own[:, None]
        shares = (is_other / is_other.sum(axis=1, keepdims=True).clip(1)).astype(np.float32)
        arrays = shares.ravel(), nearest.ravel(), k * np.arange(len(own) + 1)
        return sparse.csr_array(arrays, (len(own), users)) @ self.vectors


class TifuKnn(Model):
    """TIFU-KNN. A user's own training history is excluded from their neighbours.

    That history already has the weight alpha. Models aren't given user ids, so it is recognised by
    a hash of its items and times.
    """

    config_type = TifuKnnConfig
    space: ClassVar[dict[str, Any]] = {
        "model.neighbours": [100, 300, 900],
        "model.alpha": {"low": 0.1, "high": 0.95},
        "model.groups": [3, 7, 15],
        "model.visit_decay": {"low": 0.7, "high": 1},
        "model.group_decay": {"low": 0.4, "high": 1},
    }

    def __init__(self, config: TifuKnnConfig, items: int) -> None:
        super().__init__(config, items)
        self.users = TrainingUsers(items)

    @classmethod
    def footprint(cls, config: TifuKnnConfig, load: Load) -> Footprint:
        return Footprint(host=60 * load.examples, advice="Use frequent")

    def fit(self, data: TrainData) -> None:
        assert data.timelines is not None
        whole = data.timelines[np.flatnonzero(np.diff(data.timelines.offsets))].requests(None)
        totals = _running_hashes(whole, self.items)
        fingerprints = totals[whole.stop] - totals[whole.start]
        order = np.argsort(fingerprints, kind="stable")
        user, item, weight = self._weights(whole[order])
        vectors = sparse.csr_array((weight, (user, item)), (len(whole), self.items))
        self.users.store(fingerprints[order], vectors.astype(np.float32))

    def repeats_unknown_items(self) -> bool:
        return True

    def collate(self, examples: VisitExamples, draws: Draws | None = None) -> Tensor:
        examples, alpha, items = examples.compact(), self.config.alpha, self.items
        example, item, weight = self._weights(examples)
        column, width = score_columns(examples, example, item, items)
        own = sparse.csr_array((weight, (example, column)), (len(examples), width))
        users = self.users.own_users(examples)
        others = (1 - alpha) * self.users.mean_of_nearest(
            own[:, :items], users, self.config.neighbours
        )
        others.resize(own.shape)
        scores, cells = others.toarray(), own.tocoo()
        scores[:, items:] = -np.inf
        known = np.where(cells.col < items, scores[cells.row, cells.col], 0)
        scores[cells.row, cells.col] = known + alpha * cells.data
        return tensor(scores)

    def score(self, inputs: Tensor) -> Tensor:
        return without_ties(inputs)

    def _weights(self, examples: VisitExamples) -> tuple[Ints, Ints, Floats]:
        """List the rows that the model reads: each one's example, item and weight in the vector.

        Where the visits don't divide evenly, the latest groups have one more.
        """
        config, before = self.config, offsets_of(examples.begins)  # the visits before each row
        visits = np.minimum(before[examples.stop] - before[examples.start], _MAX_VISITS)
        start = np.flatnonzero(examples.begins)[before[examples.stop] - visits]
        example, row = ranges(start, examples.stop)
        age = before[examples.stop][example] - before[row + 1]  # the visits after this one
        groups = np.minimum(visits, config.groups)[example]
        size, larger = np.divmod(visits[example], groups)
        is_in_larger = age < larger * (size + 1)
        size = size + is_in_larger
        group_age, age_in_group = np.divmod(np.where(is_in_larger, age, age - larger), size)
        decays = age_in_group if config.decay_within == "group" else age
        weight = config.visit_decay**decays * config.group_decay**group_age / (size * groups)
        return example, examples.items[row], weight


def _running_hashes(examples: VisitExamples, items: int) -> Ints:
    """For each row of the pool and its end, the sum of the hashes of the known rows before it."""
    hashes = examples.times * _ODD + examples.items + 1
    for _ in range(2):
        hashes = (hashes ^ (hashes >> 31)) * _ODD
    return offsets_of(hashes * (examples.items < items))
