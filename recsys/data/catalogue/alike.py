"""Approximate nearest neighbours of items, by the cosine of their features."""

from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from recsys.data.arrays import Ints, changes, offsets_of, positions_in_rows, stable_order
from recsys.data.catalogue.features import Features

_PRODUCTS_PER_ITEM, _MOST_PRODUCTS = 3000, 2**28  # multiplications allowed in the candidate search
_BLOCK = 2**22  # products at a time
_CANDIDATES = 2  # for each pair that is wanted
_LEAST = 0.1  # Pairs with a lower cosine are dropped.
_HASHES = 32
_LEVELS = 1023  # to which a cosine is rounded for sorting


class Alike(NamedTuple):
    """Pairs of similar items, sorted by `item` and then by falling cosine."""

    item: Ints
    other: Ints
    cosine: np.ndarray

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def take(self, index: Ints | slice) -> Self:
        return type(self)(*(each[index] for each in self))

    def best(self, k: int) -> Self:
        """Sort the pairs, and keep each item's k most similar."""
        level = (self.cosine.clip(0, 1) * _LEVELS).astype(np.int64)
        order = stable_order(self.item * (_LEVELS + 1) + _LEVELS - level)
        return self.take(order[positions_in_rows(self.item[order]) < k])

    def turned(self) -> Self:
        return type(self)(self.other, self.item, self.cosine)


def most_alike(features: Features, k: int, first: int = 0) -> Alike:
    """Find up to k nearest neighbours for each item from index `first` on."""
    return AlikeSearch(features, k, first).pairs(0, len(features) - first)


class AlikeSearch:
    """Searches up to k nearest neighbours for each item from index `first` on.

    Candidates share a token or a SimHash of their vectors. The commonest tokens are skipped when
    finding candidates, but count in their exact cosines. Row 0 is the item `first`.
    """

    def __init__(self, features: Features, k: int, first: int = 0) -> None:
        keys = _rarest(sp.hstack([features.words, _hashes(features.given)], format="csr"), first)
        self._features, self._k, self._first = features, k, first
        self._own, self._postings = keys[first:], keys.T.tocsr()
        lengths = np.diff(self._postings.indptr)[self._own.indices]
        self.products = offsets_of(lengths)[self._own.indptr]  # cumulative cost of the rows

    def pairs(self, low: int, high: int) -> Alike:
        """The pairs of the rows `low:high`."""
        features, k = self._features, self._k
        starts = low + np.flatnonzero(changes(self.products[low:high] // _BLOCK))
        parts = [Alike(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.float32))]
        for start, stop in zip(starts, [*starts[1:], high], strict=False):
            shared = (self._own[start:stop] @ self._postings).tocoo()
            item = shared.row.astype(np.int64) + self._first + start
            pairs = Alike(item, shared.col, shared.data)
            pairs = pairs.take(np.flatnonzero(item != pairs.other)).best(_CANDIDATES * k)
            one, other = features.take(pairs.item), features.take(pairs.other)
            cosine = (one.words * other.words).sum(axis=1) + (one.given * other.given).sum(axis=1)
            pairs = pairs._replace(cosine=cosine).take(np.flatnonzero(cosine >= _LEAST))
            parts.append(pairs.best(k))
        return Alike.join(parts)


def _rarest(keys: sp.csr_array, first: int) -> sp.csr_array:
    """Keep the columns that the fewest rows have, as many as the search can afford."""
    rows = np.bincount(keys.indices, minlength=keys.shape[1])
    askers = np.bincount(keys.indices[keys.indptr[first] :], minlength=keys.shape[1])
    budget = min(_PRODUCTS_PER_ITEM * max(keys.shape[0] - first, 1000), _MOST_PRODUCTS)
    order = np.flatnonzero(askers)
    order = order[stable_order(rows[order])]
    return keys[:, order[(rows * askers)[order].cumsum() <= budget]]


def _hashes(vectors: np.ndarray) -> sp.csr_array:
    """Give each vector several keys, by the sides of random planes that it lies on (SimHash)."""
    [row] = np.nonzero(vectors.any(axis=1))
    bits, random = max(len(row).bit_length() - 6, 5), np.random.default_rng(0)
    given, keys = vectors[row], []
    for number in range(_HASHES):
        sides = given @ random.standard_normal((given.shape[1], bits), np.float32) > 0
        keys.append((number << bits) + sides @ (1 << np.arange(bits)))
    weights = np.tile(np.linalg.norm(given, axis=1) / _HASHES**0.5, _HASHES)
    cells = np.tile(row, _HASHES), np.concatenate(keys)
    return sp.csr_array((weights, cells), (len(vectors), _HASHES << bits))
