"""Find the best items for requests: in this process, or on Ray workers."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from recsys.core.workers import Wanted
from recsys.data.arrays import Floats, Ints
from recsys.data.examples import Examples
from recsys.data.histories import Histories
from recsys.data.prefixes import PartlyKnown, items_in_columns, known_clicks
from recsys.evaluation.prefixes import score_prefixes
from recsys.evaluation.ranks import best_first, rows_at_a_time
from recsys.evaluation.users import hide
from recsys.models.base import Repeats, Votes, to_device
from recsys.recommender.filters import Filter
from recsys.recommender.logs import Part
from recsys.recommender.output import schema_for
from recsys.runs.model_loading import load_model
from recsys.runs.run import Run

_ById = list[dict[str, float]]


class Offers(NamedTuple):
    """The entries of several lists, each list's best first."""

    row: Ints  # of the request
    place: Ints  # in that row's list, from 0
    ids: pa.Array
    scores: Floats


class Scorer:
    """A run's model, ready to score.

    A request's sessions number their items as `data.prefixes` has it. `unknown` holds the ids of
    the items that come after the vocabulary.
    """

    def __init__(self, run: Run, device: str) -> None:
        self._model, self.vocabularies = load_model(run)
        self._device, self._items = torch.device(device), len(self.vocabularies.items)
        self._rows = rows_at_a_time(self._items, run.settings.eval.batch_size)
        self.needs_known = not self._model.repeats_unknown_items()
        self._model.to(self._device)
        with torch.no_grad():
            self._model.before_scoring()

    @torch.no_grad()
    def best(
        self,
        request: Examples | Histories,
        unknown: pa.Array | None,
        disliked: Histories | None,
        filter_: Filter,
        k: int,
    ) -> Offers:
        """The `k` best items that the filter allows, for each row of the request."""
        items = self._items
        if isinstance(request, Histories):
            filter_.apply(scores := self._score(request), request)
        else:
            scores = score_prefixes(self._score, PartlyKnown.of(request, items), items)
            filter_.apply(scores[:, :items], known_clicks(request, items))
            self._filter_unknown(scores, request, unknown, filter_)
        if disliked is not None:
            hide(scores, disliked)
        values, columns = best_first(scores, k)
        row, place = np.nonzero(values > -np.inf)
        ids = self._ids(request, unknown, row, columns[row, place])
        return Offers(row, place, ids, values[row, place])

    def lists(self, part: Part, filter_: Filter, k: int) -> pa.Table:
        schema = schema_for("session" if self.vocabularies.users is None else "user")
        tables = [schema.empty_table()]
        for first in range(0, len(part.ids), self._rows):
            own = slice(first, first + self._rows)
            disliked = part.disliked and part.disliked[own]
            offers = self.best(part.requests[own], part.unknown, disliked, filter_, k)
            columns = part.ids.take(first + offers.row), offers.place + 1, offers.ids, offers.scores
            tables.append(pa.table(columns, schema=schema))
        return pa.concat_tables(tables)

    @torch.no_grad()
    def encode(
        self, requests: list[Any], unknown: list[list[str]]
    ) -> tuple[Any, Any, _ById, _ById]:
        """Of each request: the query, the softmax's share, its own items' scores, and the votes."""
        joined = given = type(requests[0]).join(requests)
        if isinstance(joined, Examples):
            given = PartlyKnown.of(joined, self._items).for_model()
        found = self._model.queries(self._model.collate(given))
        p_new = found.repeats.new.exp() if found.repeats else torch.ones(len(requests))
        repeats, votes = (self._by_id(e, joined, unknown) for e in (found.repeats, found.votes))
        return found.vectors.numpy(), p_new.numpy(), repeats, votes

    def _score(self, request: Examples | Histories) -> Tensor:
        return self._model.score(to_device(self._model.collate(request), self._device))

    def _filter_unknown(
        self, scores: Tensor, request: Examples, unknown: pa.Array | None, filter_: Filter
    ) -> None:
        """Bar items in the columns beyond the catalogue. All are their sessions' own."""
        if scores.shape[1] == self._items:
            return
        beyond = scores[:, self._items :]
        row, column = (beyond > -torch.inf).nonzero().cpu().numpy().T
        ids = self._ids(request, unknown, row, self._items + column)
        barred = filter_.exclude_seen | filter_.bars_unknown(ids.to_pylist())
        beyond[torch.from_numpy(row[barred]), torch.from_numpy(column[barred])] = -torch.inf

    def _ids(
        self, request: Examples | Histories, unknown: pa.Array | None, row: Ints, column: Ints
    ) -> pa.Array:
        """The ids of the items at these places of the scores."""
        ids, is_known = self.vocabularies.items.ids, column < self._items
        if is_known.all():
            return ids.take(column)
        assert isinstance(request, Examples) and unknown is not None
        beyond = items_in_columns(request, row, column, self._items) - self._items
        others = unknown.take(pa.array(beyond, mask=is_known))
        return ids.take(pa.array(column, mask=~is_known)).fill_null(others)

    def _by_id(
        self, entries: Repeats | Votes | None, joined: Any, unknown: list[list[str]]
    ) -> _ById:
        """For each request, the sum of each item's entries."""
        sums: _ById = [{} for _ in unknown]
        if not entries:
            return sums
        rows, items = entries.session.numpy(), self._items
        numbers = items_in_columns(joined, rows, entries.item.numpy(), items)
        ids = self.vocabularies.items.decode(numbers.clip(max=items - 1))
        for entry in np.flatnonzero(numbers >= items):
            ids[entry] = unknown[rows[entry]][numbers[entry] - items]
        for row, id_, value in zip(rows.tolist(), ids, entries[2].tolist(), strict=True):
            sums[row][id_] = sums[row].get(id_, 0) + value
        return sums


def lists_on_ray(
    run: Run, parts: Iterable[Part], filter_: Filter, k: int, workers: Wanted
) -> Iterator[pa.Table]:
    from recsys.distributed import cluster
    from recsys.distributed.scoring import map_parts

    with cluster.connected():
        lister = partial(_lister, filter_=filter_, k=k)
        yield from map_parts(lister, parts, cluster.choose_placement(workers, "auto"), run=run)


def _lister(device: str, run: Run, filter_: Filter, k: int) -> Callable[[Part], pa.Table]:
    return partial(Scorer(run, device).lists, filter_=filter_, k=k)
