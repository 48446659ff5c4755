"""Item features: TF-IDF of catalogue tokens, user-supplied vectors, and a dense projection."""

from typing import NamedTuple, Self

import numpy as np
import pyarrow.compute as pc
import scipy.sparse as sp

from recsys.data.arrays import Floats, Ints
from recsys.data.catalogue.table import Catalogue
from recsys.data.catalogue.tokens import Tokens, quantiles_of, tokens_of

GIVEN_WIDTH = 64
"""The user's own vectors are reduced to this many principal components."""

_SAMPLE = 2**15  # rows that principal components are computed from
_BASIS_TOKENS = 2**14  # Rarer tokens count for likeness, but not in the dense form.
_GIVEN_LENGTH = 1.0  # the norm of the supplied vectors, relative to the tokens' norm of 1


class Features(NamedTuple):
    """Sparse and dense item features. Together they have norm 1, or 0 for an item without any."""

    words: sp.csr_array  # [items, tokens]
    given: np.ndarray  # [items, GIVEN_WIDTH], or [items, 0] if the catalogue has no vectors

    def __len__(self) -> int:
        return len(self.given)

    def take(self, items: Ints | slice) -> Self:
        return type(self)(self.words[items], self.given[items])

    def followed_by(self, other: Self) -> Self:
        words = sp.vstack([self.words, other.words], format="csr")
        return type(self)(words, np.vstack([self.given, other.given]))

    def likeness(self, other: Self) -> np.ndarray:
        """The cosine of each item with each of `other`, `[items, other items]`."""
        return (self.words @ other.words.T).toarray() + self.given @ other.given.T

    def dense(self, basis: np.ndarray) -> np.ndarray:
        """Project on a `principal_basis`, to vectors of length 1 or 0."""
        return _unit(self._leading(len(basis)) @ basis)

    def principal_basis(self, width: int) -> np.ndarray:
        """Find the `width` directions in which items differ most, by a randomised SVD.

        The stronger ones are scaled down, or a few broad categories would drown out the rest.
        """
        random = np.random.default_rng(0)
        rows = self.take(_sample(len(self)))._leading(_BASIS_TOKENS)
        basis = random.standard_normal((rows.shape[1], width + 16), np.float32)
        for _ in range(3):
            basis = np.linalg.qr(rows.T @ (rows @ basis))[0]
        projected = rows @ basis
        variances, turn = np.linalg.eigh(projected.T @ projected)
        [best] = np.nonzero(variances > 1e-4 * variances.max(initial=0))
        best = best[::-1][:width]
        basis = basis @ (turn[:, best] / variances[best] ** 0.25)
        return np.pad(basis, [(0, 0), (0, width - len(best))])

    def _leading(self, columns: int) -> sp.csr_array:
        """The first columns of the given vectors and the tokens, side by side."""
        tokens = self.words[:, : columns - self.given.shape[1]]
        return sp.hstack([sp.csr_array(self.given), tokens], format="csr", dtype=np.float32)


class FeatureSpace(NamedTuple):
    """A feature encoder fitted on one catalogue, which also encodes later rows."""

    tokens: Ints  # that at least two items have, the commonest first
    rarity: Floats  # [tokens], the inverse document frequency
    quantiles: Floats  # see `quantiles_of`
    components: np.ndarray  # [1 + numbers in the user's vectors, GIVEN_WIDTH]; row 0 centres them

    @classmethod
    def fit(cls, catalogue: Catalogue) -> tuple[Self, Features]:
        """Returns the space, and the catalogue's own features in it."""
        found = tokens_of(catalogue, quantiles := quantiles_of(catalogue))
        tokens, column = np.unique(found.token, return_inverse=True)
        shape = len(catalogue), len(tokens)
        matrix = sp.csr_array((found.weight, (found.row, column)), shape)
        items = np.bincount(matrix.indices, minlength=len(tokens))
        kept = np.argsort(-items, kind="stable")[: np.count_nonzero(items > 1)]
        rarity = np.log((1 + len(catalogue)) / items[kept])
        space = cls(tokens[kept], rarity, quantiles, _components(_given(catalogue)))
        return space, space._encode(catalogue, found)

    def encode(self, catalogue: Catalogue) -> Features:
        return self._encode(catalogue, tokens_of(catalogue, self.quantiles))

    def _encode(self, catalogue: Catalogue, found: Tokens) -> Features:
        column = pc.index_in(found.token, pc.cast(self.tokens, "int64")).fill_null(-1).to_numpy()
        known, shape = column >= 0, (len(catalogue), len(self.tokens))
        words = sp.csr_array((found.weight[known], (found.row[known], column[known])), shape)
        words.data = (words.data.clip(max=1) * self.rarity[words.indices]).astype(np.float32)
        lengths = np.sqrt((words * words).sum(axis=1))
        given = _given(catalogue)
        if given.shape[1]:
            is_given = given.any(axis=1, keepdims=True)
            given = (
                _GIVEN_LENGTH * _unit(given @ self.components[1:] - self.components[0]) * is_given
            )
        totals = np.sqrt((lengths > 0) + (given**2).sum(axis=1)).clip(1e-6)
        words.data /= (lengths * totals).repeat(np.diff(words.indptr))
        return Features(words, given / totals[:, None])


def _given(catalogue: Catalogue) -> np.ndarray:
    """Concatenate the catalogue's vector columns, each normalised. A missing vector is zero."""
    parts = [np.zeros((len(catalogue), 0), np.float32)]
    for name in catalogue.columns.of_kind("vector"):
        column = catalogue.values[name].combine_chunks()
        part = np.zeros((len(column), column.type.list_size), np.float32)
        numbers = np.nan_to_num(column.flatten().to_numpy(zero_copy_only=False))
        part[column.is_valid().to_numpy(zero_copy_only=False)] = numbers.reshape(-1, part.shape[1])
        parts.append(_unit(part))
    return np.hstack(parts)


def _components(given: np.ndarray) -> np.ndarray:
    rows = given[_sample(len(given))]
    rows = rows[rows.any(axis=1)]
    mean = rows.sum(axis=0) / max(len(rows), 1)
    best = np.linalg.eigh((rows - mean).T @ (rows - mean))[1][:, ::-1][:, :GIVEN_WIDTH]
    best = np.pad(best, [(0, 0), (0, GIVEN_WIDTH - best.shape[1])])
    return np.vstack([mean @ best, best])


def _sample(rows: int) -> Ints:
    return np.sort(np.random.default_rng(0).permutation(rows)[:_SAMPLE])


def _unit(rows: np.ndarray) -> np.ndarray:
    return rows / np.linalg.norm(rows, axis=1, keepdims=True).clip(1e-6)
