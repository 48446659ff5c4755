"""Item-to-item lists for a product page: items bought together, and substitutes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from recsys.core.arguments import argument
from recsys.core.errors import InputError
from recsys.data.arrays import UNKNOWN, Bools, Ints
from recsys.data.catalogue.features import Features, FeatureSpace
from recsys.data.histories import Histories
from recsys.data.item_filter import ItemFilter
from recsys.data.queries import QueryBatch
from recsys.data.request import Request
from recsys.data.vocabulary import Vocabulary
from recsys.evaluation.ranker import Ranker, TopK
from recsys.evaluation.top_k import best_first
from recsys.recommender.baskets import Baskets
from recsys.recommender.scorer import Scorer

_BATCH = 64
_MODELS_LIST = 100  # how many of the model's top items smooth an item's basket counts
_TIE_BREAK = 1e-3  # the weight of the model's vectors beside the catalogue's features


@dataclass(frozen=True)
class _ItemQueries(QueryBatch):
    """A batch of single-item queries. An item is never recommended for itself."""

    ids: pa.Array
    numbers: Ints  # UNKNOWN for an item that only the catalogue has

    def _take(self, index: Ints | slice) -> Self:
        rows = np.arange(len(self))[index]
        return replace(self, ids=self.ids.take(rows), numbers=self.numbers[rows])

    def for_model(self) -> Self:
        return self

    def has_known(self) -> Bools:
        return np.ones(len(self.numbers), bool)

    def hidden(self, *, exclude_seen: bool) -> list[Histories]:
        [row] = np.nonzero(self.numbers != UNKNOWN)
        return [Histories.of(row, self.numbers[row], len(self))]


class SimilarItems:
    """Ranks a model's items for single items. Each list takes one pass over the catalogue."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._items = scorer, scorer.vocabularies.items

    def top_k(self, ids: pa.Array, request: Request, filter_: ItemFilter) -> TopK:
        score = self._alike if request.by == "alike" else self._together
        queries = _ItemQueries(ids, self._items.encode(ids.to_pylist()))
        return Ranker(score, len(self._items), _BATCH).top_k(queries, filter_, request.k)

    def _together(self, queries: _ItemQueries) -> Tensor:
        """Score by co-occurrence in stored baskets, smoothed with the model's own top items.

        An item in no basket is scored by the model's whole ranking.
        """
        scorer, trained = self._scorer, len(self._scorer.stored.vocabularies.items)
        alone = Request(1, None, None, False, at=scorer.default_time())
        requests = [alone._replace(items=[id_]) for id_ in queries.ids.to_pylist()]
        scores = scorer.ranker.scores(scorer.queries(scorer.batch(requests)))[:, : len(self._items)]
        if self._baskets is None:
            return scores
        [row] = np.nonzero(queries.numbers < trained)
        counts, shared = np.zeros((len(queries), 1)), np.zeros(scores.shape)
        counts[row], shared[row, :trained] = self._baskets.expected(queries.numbers[row])
        is_sold = counts[:, 0] > 0
        for chosen, length in ((is_sold, _MODELS_LIST), (~is_sold, len(self._items))):
            if len(rows := np.flatnonzero(chosen)):
                _, best = best_first(scores[rows], length)
                shared[rows[:, None], best] += 1 / (10 + np.arange(best.shape[1]))
        shares = torch.from_numpy(shared / (counts + 1)).to(scores)
        return shares.masked_fill(torch.from_numpy(~is_sold)[:, None] & scores.isinf(), -torch.inf)

    def _alike(self, queries: _ItemQueries) -> Tensor:
        """Score by cosine of catalogue features, or of model vectors for items without any."""
        vectors, catalogue = self._vectors, self._scorer.assortment.catalogue
        if vectors is None and self._features is None:
            raise InputError(
                f"This model has no vectors of items, so it needs {argument('catalogue')}, with "
                "columns that describe them, to say which are alike."
            )
        scores = torch.full((len(queries), len(self._items)), -torch.inf)
        if vectors is not None:
            [row] = np.nonzero(queries.numbers != UNKNOWN)
            scores[row] = vectors[queries.numbers[row]] @ vectors.T
        if catalogue is not None and self._features is not None:
            space, features = self._features
            own = space.encode(catalogue.for_items(Vocabulary(queries.ids)))
            cosines = torch.from_numpy(features.likeness(own).T).to(scores)
            is_described = torch.from_numpy(own.likeness(own).diagonal() > 0)[:, None]
            both = cosines.lerp(scores.nan_to_num(neginf=0), _TIE_BREAK)
            both[(cosines <= 0) & scores.isinf()] = -torch.inf
            scores = both.where(is_described, scores)
        return scores

    @cached_property
    def _baskets(self) -> Baskets | None:
        stored = self._scorer.stored
        if (visits := stored.visits()) is None:
            return None
        return Baskets.of(visits.timelines, len(stored.vocabularies.items))

    @cached_property
    def _vectors(self) -> Tensor | None:
        return self._scorer.item_vectors()

    @cached_property
    def _features(self) -> tuple[FeatureSpace, Features] | None:
        """The items' features, fitted on the whole catalogue so that stock can't affect them."""
        catalogue = self._scorer.assortment.catalogue
        if catalogue is None or not catalogue.has_features:
            return None
        space, _ = FeatureSpace.fit(catalogue)
        return space, space.encode(catalogue.for_items(self._items))
