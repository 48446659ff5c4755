"""The base class of models that score by the product of a user's and an item's vector."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recsys.data.arrays import UNKNOWN, Ints
from recsys.data.catalogue.table import Catalogue
from recsys.data.draws import Draws
from recsys.data.histories import Histories
from recsys.data.train_data import TrainData
from recsys.models.base import Footprint, Load, Model, Queries, Reason
from recsys.models.catalogue_encoder import CatalogueEncoder
from recsys.models.collaborative.adjacency import recency
from recsys.models.collaborative.config import DEFAULTS, EmbeddingConfig
from recsys.models.collaborative.graph import Graph
from recsys.models.products import item_products
from recsys.models.reasons import confirmed
from recsys.models.sparse import Csr

_BYTES_PER_CLICK = 24  # in the histories, and in the order of an epoch
_NEW_ITEM_WEIGHT = 3  # a request's item against a stored one; chosen on validation data
_FEATURE_SCALE = 0.04  # At full scale they outgrow the propagated vectors, and overfit.


class EmbeddingModel(Model):
    """One table of users and items. A subclass adds `vectors`, `targets` and their `loss`.

    Features are added to an item's final vector, after any propagation. An item without an edge
    thus has only its feature vector, which id dropout trains.
    """

    defaults: ClassVar[Mapping[str, Any]] = DEFAULTS
    id_tables: ClassVar[Mapping[str, tuple[str, ...]]] = {"table": ("users", "items")}

    def __init__(
        self, config: EmbeddingConfig, items: int, users: int, decay: float = 0, window: int = 0
    ) -> None:
        super().__init__(config, items)
        self.users, self._decay = users, decay
        self.graph = Graph(users, items, decay, window)
        self.table = nn.Parameter(torch.empty(users + items, config.dim))
        if config.init_std is None:
            for part in self.table.detach().split([users, items]):
                nn.init.xavier_uniform_(part)
        else:
            nn.init.normal_(self.table, std=config.init_std)
        self.described = None
        if config.features:
            self.described = CatalogueEncoder(items, self.final_width(config), config)
        self._vectors: Tensor | None = None

    @classmethod
    def final_width(cls, config: Any) -> int:
        """The width of the final vectors."""
        return config.dim

    @classmethod
    def footprint(cls, config: EmbeddingConfig, load: Load) -> Footprint:
        """Count a share of the table, Adam's moments and the gradient, and the final table."""
        table = 4 * (load.users + load.items) * config.dim
        tables = 4 * table // load.shares + table + 2 * load.items * config.features
        return Footprint(tables, _BYTES_PER_CLICK * load.examples, "Lower model.dim", 4 * table)

    def vectors(self) -> Tensor:
        """The final vectors of all users and items, `[nodes, any]`, which scoring multiplies."""
        raise NotImplementedError

    def targets(self, interactions: Ints, draws: Draws) -> Any:
        """Build the argument of `loss`, from positions among the graph's interactions."""
        raise NotImplementedError

    def fit(self, data: TrainData) -> None:
        assert data.histories is not None
        self.graph.fill(data.histories)
        if self.described:
            self.described.fit(data)

    def can_add_items(self) -> bool:
        """`add_items` can't extend a table that a subclass has added."""
        return self.described is not None and len(self.id_tables) == 1

    def add_items(self, catalogue: Catalogue) -> None:
        assert self.described is not None
        self.described.add_items(catalogue)
        self.graph.add_nodes(count := len(catalogue))
        self.table = nn.Parameter(F.pad(self.table.detach(), (0, 0, 0, count)))
        self.items += count
        if self._vectors is not None:
            self.before_scoring()

    def collate(self, examples: Any, draws: Draws | None = None) -> Any:
        return self._node_weights(examples) if draws is None else self.targets(examples, draws)

    def before_scoring(self) -> None:
        self._vectors = self.vectors().detach()

    def score(self, inputs: Csr) -> Tensor:
        vectors = self._final()
        return item_products(inputs.times(vectors), vectors[self.users :].T)

    def queries(self, inputs: Csr) -> Queries:
        return Queries(inputs.times(self._final()))

    @torch.no_grad()
    def reasons(self, examples: Histories, row: Ints, column: Ints) -> list[Reason]:
        """Name the user's item that adds most to each score, taking a user as their items' mean."""
        strangers = replace(examples, users=np.full(len(examples), UNKNOWN), added=None)
        weights, vectors = self._node_weights(strangers).values, self._final()[self.users :]
        if examples.added is not None:
            is_added = examples.later() < examples.added[examples.rows]
            weights[torch.from_numpy(is_added)] *= _NEW_ITEM_WEIGHT
        reasons = []
        for user, item in zip(row, column, strict=True):
            own = slice(*examples.offsets[user : user + 2])
            items, weight = examples.items[own], weights[own] / weights[own].sum()
            products = (vectors[items] @ vectors[item]).cpu()
            if not (products > 0).any():
                reasons.append(Reason("none"))
                continue
            best = int(items[int((weight * (products - weight @ products)).argmax())])
            have_users = self.graph.degree[[self.users + item, self.users + best]].all()
            reasons.append(Reason("because" if have_users else "like", best))
        return confirmed(self, examples, row, column, reasons)

    def index_vectors(self) -> dict[str, Tensor]:
        users, items = self._final().split([self.users, self.items])
        return {"users": users, "items": items}

    def train(self, mode: bool = True) -> Self:
        """Set the mode, and drop the cached final vectors."""
        self._vectors = None
        return super().train(mode)

    def _described(self, final: Tensor, items: Tensor | slice) -> Tensor:
        """Add the scaled features of `items` to their final vectors."""
        assert self.described is not None
        return self.described(final / _FEATURE_SCALE, items) * _FEATURE_SCALE

    def _with_features(self, final: Tensor) -> Tensor:
        """Add any features to the items' rows of a whole table, `[nodes, any]`."""
        if not self.described:
            return final
        users, items = final.split([self.users, self.items])
        return torch.cat([users, self._described(items, slice(None))])

    def _final(self) -> Tensor:
        return self._vectors if self._vectors is not None else self.vectors()

    def _node_weights(self, histories: Histories) -> Csr:
        """Express each user as weights on their own node and on items it wasn't trained on.

        Those are all of a new user's items, and the ones that a request adds to a known user's.
        They are averaged, favouring recent and rare ones, and get their share of the recency
        weights.
        """
        is_known, count = histories.users != UNKNOWN, len(histories)
        is_new = ~is_known[histories.rows]
        if histories.added is not None:
            is_new |= histories.later() < histories.added[histories.rows]
        row, node = histories.rows[is_new], self.users + histories.items[is_new]
        degree, recent = self.graph.degree[node], recency(histories.later(), self._decay)
        if self.described:  # Features are worth one interaction.
            degree = np.maximum(degree, self.described.has_row[node - self.users].cpu().numpy())
        # An item without edges or features counts only if the user has no other.
        trust = np.where(degree > 0, 1, 1e-6)
        weight = recent[is_new] / np.sqrt(degree + 1) * trust
        weight /= np.bincount(row, weight)[row]
        new = _NEW_ITEM_WEIGHT * np.bincount(row, recent[is_new] * trust, count)
        old = np.bincount(histories.rows[~is_new], recent[~is_new], count)
        share = np.divide(new, new + old, out=np.zeros(count), where=new > 0)
        [known] = is_known.nonzero()
        return Csr.of(
            np.append(known, row),
            np.append(histories.users[known], node),
            np.append(1 - share[known], weight * share[row]),
            count,
        )
