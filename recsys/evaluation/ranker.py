"""Rank the catalogue for queries. Evaluation and every way of recommending go through here."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from recsys.data.arrays import UNKNOWN, Bools, Floats, Ints
from recsys.data.item_filter import NO_FILTER, ItemFilter
from recsys.data.queries import QueryBatch
from recsys.evaluation.ranks import CUTOFFS, MISS
from recsys.evaluation.top_k import best_first, top_scores
from recsys.models.base import Model
from recsys.models.tensors import to_device

_MAX_SCORES = 2**25  # in one batch: 128 MB

Filters = ItemFilter | list[ItemFilter]
"""One filter for all queries, or a list with each query's own."""


class TopK(NamedTuple):
    """The entries of several queries' lists, end to end, each list's best first."""

    row: Ints  # the query
    rank: Ints  # from 1
    column: Ints  # of the scores, which for a known item is its number
    scores: Floats

    def entries(self, index: Bools | Ints) -> "TopK":
        """Select some of the entries."""
        return TopK(self.row[index], self.rank[index], self.column[index], self.scores[index])

    @classmethod
    def joined(cls, parts: Sequence["TopK"]) -> "TopK":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))


def scoring(model: Model, device: torch.device) -> Callable[[Any], Tensor]:
    """The function from examples to the model's scores."""
    return lambda examples: model.score(to_device(model.collate(examples), device))


class Ranker:
    """Turns queries and a filter into the top k items, or into the ranks of target items.

    `score` maps `QueryBatch.for_model()` to `[queries, items]`. A model that recommends a query's
    own unknown items adds columns for those. With `needs_known`, a query without a known user or
    item gets no items.
    """

    def __init__(
        self,
        score: Callable[[Any], Tensor],
        items: int,
        batch_size: int,
        *,
        needs_known: bool = True,
        columns: int | None = None,  # that `score` gives, if not one for each item
    ) -> None:
        self._score, self._items, self._needs_known = score, items, needs_known
        self._batch_size = min(batch_size, max(1, _MAX_SCORES // (columns or items)))
        self.best_rank = np.full(items, max(CUTOFFS) + 1)  # in any call of `ranks`, for coverage

    @classmethod
    def of(cls, model: Model, device: torch.device, batch_size: int) -> "Ranker":
        return cls(scoring(model, device), model.items, batch_size)

    @torch.no_grad()
    def scores(self, queries: QueryBatch, filters: Filters = NO_FILTER) -> Tensor:
        """Score one batch. An item that may not be offered scores -inf."""
        scores = self._score(queries.for_model())
        width = self._width(scores)
        skips_unknown = self._needs_known and width <= self._items
        if skips_unknown and not (has_known := queries.has_known()).all():
            scores[torch.from_numpy(np.flatnonzero(~has_known))] = -torch.inf
        for filter_, rows, own in _runs(filters, queries):
            self._apply(filter_, scores[rows], own)
        if (bars := queries.barred) is not None:
            is_scored = (bars.items != UNKNOWN) & (bars.items < width)
            self._hide(scores, bars.rows[is_scored], bars.items[is_scored])
        return scores

    def top_k(self, queries: QueryBatch, filters: Filters, k: int) -> TopK:
        """Find the `k` best items, or all that the filter leaves, for one or more queries."""
        found = []
        for first, batch in self._batches(queries):
            own = filters[first : first + len(batch)] if isinstance(filters, list) else filters
            values, columns = best_first(self.scores(batch, own), k)
            row, nth = np.nonzero(values > -np.inf)
            found.append(TopK(first + row, nth + 1, columns[row, nth], values[row, nth]))
        return TopK.joined(found)

    def ranks(self, queries: QueryBatch, row: Ints, column: Ints) -> Ints:
        """Rank targets, each given by its query's `row`, in ascending order, and its `column`.

        Ties count against the model. A target that is `UNKNOWN` or not offered gets `MISS`.
        """
        ranks = np.full(len(row), MISS)
        for first, batch in self._batches(queries):
            scores = self.scores(batch)
            best = self._update_best_ranks(scores)
            own = slice(*row.searchsorted([first, first + len(batch)]))
            ranks[own] = self._target_ranks(scores, best, row[own] - first, column[own])
        return ranks

    def _apply(self, filter_: ItemFilter, scores: Tensor, queries: QueryBatch) -> None:
        if scores.shape[1] > self._items:
            _filter_unknown(scores, self._items, queries, filter_)
        if filter_.barred is not None:
            barred = torch.from_numpy(filter_.barred).to(scores.device)
            scores[:, : self._items].masked_fill_(barred, -torch.inf)
        for hidden in queries.hidden(exclude_seen=filter_.exclude_seen):
            self._hide(scores, hidden.rows, hidden.items)

    def _batches(self, queries: QueryBatch) -> Iterator[tuple[int, QueryBatch]]:
        """Yield each batch with the row at which it starts."""
        size, count = self._batch_size, len(queries)
        for first in range(0, count, size):
            yield first, queries if count <= size else queries[first : first + size]

    def _update_best_ranks(self, scores: Tensor) -> Tensor:
        """Update `best_rank` for the coverage of known items, and return each row's top scores."""
        values, items = self._top_scores(scores, max(CUTOFFS) + 1)
        ranks = (values[:, None, :] >= values[:, :, None]).sum(dim=2)
        offered = (values > -torch.inf) & (items < self._items)
        np.minimum.at(self.best_rank, items[offered].cpu().numpy(), ranks[offered].cpu().numpy())
        return values

    def _target_ranks(self, scores: Tensor, best: Tensor, row: Ints, column: Ints) -> Ints:
        """Rank the targets. One that is among its row's `best` scores needs no full pass."""
        is_scored = (column != UNKNOWN) & (column < self._width(scores))
        own = self._scores_at(scores, row, column * is_scored)
        is_offered = is_scored & (own > -torch.inf).cpu().numpy()
        ranks = (best[torch.from_numpy(row)] >= own[:, None]).sum(dim=1).cpu().numpy()
        if len(lower := np.flatnonzero(is_offered & (ranks == best.shape[1]))):
            ranks[lower] = self._count_at_least(scores, row[lower], own[torch.from_numpy(lower)])
        return np.where(is_offered, ranks, MISS)

    # Only the methods below index scores by column, so that `ShardedRanker` can override them.

    def _width(self, scores: Tensor) -> int:
        return scores.shape[1]

    def _hide(self, scores: Tensor, row: Ints, column: Ints) -> None:
        hide(scores, row, column)

    def _scores_at(self, scores: Tensor, row: Ints, column: Ints) -> Tensor:
        return scores[torch.from_numpy(row), torch.from_numpy(column)]

    def _count_at_least(self, scores: Tensor, row: Ints, thresholds: Tensor) -> Ints:
        return count_at_least(scores, row, thresholds)

    def _top_scores(self, scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
        return top_scores(scores, k)


def _runs(filters: Filters, queries: QueryBatch) -> Iterator[tuple[ItemFilter, slice, QueryBatch]]:
    """Yield (filter, rows, queries) for each run of consecutive queries with the same filter."""
    if not isinstance(filters, list):
        yield filters, slice(None), queries
        return
    first = 0
    for _, run in groupby(filters, key=id):
        rows = slice(first, first + len(list(run)))
        yield filters[first], rows, queries if rows == slice(0, len(filters)) else queries[rows]
        first = rows.stop


def hide(scores: Tensor, row: Ints, column: Ints) -> None:
    if len(row):
        rows, columns = (torch.from_numpy(part).to(scores.device) for part in (row, column))
        scores[rows, columns] = -torch.inf


def _filter_unknown(scores: Tensor, items: int, queries: QueryBatch, filter_: ItemFilter) -> None:
    """Filter the columns after the first `items`, which hold each query's own unknown items."""
    if filter_.exclude_seen:
        scores[:, items:] = -torch.inf
    elif filter_.barred is not None:
        row, extra = (scores[:, items:] > -torch.inf).nonzero().cpu().numpy().T
        barred = filter_.bars_unknown(queries.unknown_ids(row, items + extra).to_pylist())
        hide(scores, row[barred], items + extra[barred])


def count_at_least(scores: Tensor, row: Ints, thresholds: Tensor) -> Ints:
    """For each threshold, count the scores in its row that reach it."""
    if scores.device.type != "cpu":
        parts = zip(
            torch.from_numpy(row).split(len(scores)), thresholds.split(len(scores)), strict=True
        )
        return torch.cat([(scores[i] >= own[:, None]).sum(dim=1) for i, own in parts]).cpu().numpy()
    # On a CPU, torch widens the booleans before it sums them, which takes several times as long.
    values, pairs = scores.numpy(), zip(row, thresholds.numpy(), strict=True)
    return np.array([np.count_nonzero(values[i] >= threshold) for i, threshold in pairs], np.int64)
