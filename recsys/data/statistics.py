"""The counts of a training split that models and baselines share."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from recsys.data.arrays import Bools, Floats, Ints
from recsys.data.catalogue.alike import Alike
from recsys.data.catalogue.features import Features, FeatureSpace
from recsys.data.counting.catalogue import shared_alike, shared_features
from recsys.data.counting.transitions import count_transitions
from recsys.data.neighbours import Neighbours, similar_items
from recsys.data.train_data import TrainData
from recsys.data.trending import rises, trending_scores

T = TypeVar("T")


class Statistics:
    """Popularity, trends, transitions and similar items. Results are shared: don't change them.

    Counting is collective, so all workers must call the same methods in the same order.
    """

    def __init__(self, data: TrainData) -> None:
        self._data, self._sharing, self._items = data, data.sharing, len(data.item_counts)
        self.popularity = data.item_counts  # [items], each one's clicks

    def cold(self) -> Bools:
        """For each item, whether it is known from the catalogue alone, and never had a click."""
        totals = self.popularity if self._data.total_counts is None else self._data.total_counts
        return (totals == 0) & (self._data.catalogue is not None)

    def trending(self) -> Floats:
        """A score for each item, by its recent clicks."""

        def scores() -> list[Floats]:
            return [trending_scores(self._data.timed_items(), self.popularity)]

        return self._cached("trending", lambda: self._sharing.compute_once(scores)[0])

    def rises(self) -> tuple[Ints, Floats]:
        """Return recently clicked items and their `rises`. Without times, row order is used."""

        def count() -> list[np.ndarray]:
            if self._data.has_times:
                return [*rises(self._data.timed_items())]
            parts = self._data.sessions()
            return [*rises((each.items, each.rows) for each in parts if each.rows is not None)]

        items, values = self._cached("rises", lambda: self._sharing.compute_once(count))
        return items, values

    def transitions(
        self, weights: Floats, k: int, *, backward: float = 0, rows: slice = slice(None)
    ) -> Neighbours:
        """The k items that most follow each item in sessions.

        A click that comes n later adds `weights[n - 1]`, which is at least 0. One that comes n
        earlier adds `backward` times that. The result has only the items in `rows`, which may
        differ between the workers.
        """
        return count_transitions(
            self._data.sessions,
            self._sharing,
            self._items,
            weights,
            k,
            backward=backward,
            rows=rows,
        )

    def features(self) -> tuple[FeatureSpace, Features]:
        """The space of the catalogue's features, and each item's. It needs a catalogue."""
        catalogue = self._data.catalogue
        assert catalogue is not None
        return self._cached("features", lambda: shared_features(catalogue, self._sharing))

    def alike(self, k: int) -> Alike:
        """For each item, up to k others whose `features` are most like its own."""
        _, features = self.features()
        return self._cached(("alike", k), lambda: shared_alike(features, k, self._sharing))

    def similar_items(
        self, k: int, weigh: Callable[[Ints, Ints, Floats], Floats], name: str | None = None
    ) -> Neighbours:
        """For each item i, the k items j with the highest `weigh(i, j, users who have both)`.

        The result is cached on disk only if `name` is given, which must identify `weigh`.
        """
        assert self._data.histories is not None
        count = similar_items(self._data.histories, self._items, k, weigh, name)
        return Neighbours.of(self._sharing.edges(count, range(self._items)), range(self._items), k)

    def _cached(self, key: object, compute: Callable[[], T]) -> T:
        """Keep a result with the dataset. If any worker lacks it, all compute it."""
        cache = self._data.statistics_cache
        if not all(self._sharing.workers.gather(key in cache)):
            cache[key] = compute()
        return cache[key]
