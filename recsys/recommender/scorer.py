"""Find the best items for requests: in this process, or on Ray workers."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from recsys.data.arrays import Ints
from recsys.data.examples import Examples
from recsys.data.histories import Histories
from recsys.evaluation.ranks import rows_at_a_time, top_scores
from recsys.evaluation.users import hide
from recsys.models.base import Repeats, Votes, to_device
from recsys.recommender.filters import Filter
from recsys.recommender.logs import Part
from recsys.recommender.output import schema_for
from recsys.training.run import Run
from recsys.workers import Wanted

_ById = list[dict[str, float]]


class Scorer:
    def __init__(self, run: Run, device: str) -> None:
        self._model, self.vocabularies = run.load_model()
        self._device = torch.device(device)
        self._rows = rows_at_a_time(len(self.vocabularies.items), run.settings.eval.batch_size)
        self._model.to(self._device)
        with torch.no_grad():
            self._model.before_scoring()

    @torch.no_grad()
    def best(
        self, request: Examples | Histories, disliked: Histories | None, filter_: Filter, k: int
    ) -> tuple[Ints, Ints, Ints, Any]:
        """Of each offer: its row of the request, its place in that row's list, item and score."""
        scores = self._model.score(to_device(self._model.collate(request), self._device))
        filter_.apply(scores, request)
        if disliked is not None:
            hide(scores, disliked)
        values, items = (part.cpu().numpy() for part in top_scores(scores, k))
        row, place = np.nonzero(values > -np.inf)
        return row, place, items[row, place], values[row, place]

    @torch.no_grad()
    def encode(self, requests: list[Any]) -> tuple[Any, Any, _ById, _ById]:
        """Of each request: the query, the softmax's share, its own items' scores, and the votes."""
        count = len(requests)
        found = self._model.queries(self._model.collate(type(requests[0]).join(requests)))
        p_new = found.repeats.new.exp() if found.repeats else torch.ones(count)
        repeats, votes = (self._by_id(each, count) for each in (found.repeats, found.votes))
        return found.vectors.numpy(), p_new.numpy(), repeats, votes

    def _by_id(self, entries: Repeats | Votes | None, requests: int) -> _ById:
        sums: _ById = [{} for _ in range(requests)]
        if entries:
            ids = self.vocabularies.items.decode(entries.item.numpy())
            for row, id_, value in zip(entries[0].tolist(), ids, entries[2].tolist(), strict=True):
                sums[row][id_] = sums[row].get(id_, 0) + value
        return sums

    def lists(self, part: Part, filter_: Filter, k: int) -> pa.Table:
        schema = schema_for("session" if self.vocabularies.users is None else "user")
        ids, tables = self.vocabularies.items.ids, [schema.empty_table()]
        for first in range(0, len(part.ids), self._rows):
            own = slice(first, first + self._rows)
            disliked = part.disliked and part.disliked[own]
            row, place, best, scores = self.best(part.requests[own], disliked, filter_, k)
            columns = part.ids.take(first + row), place + 1, ids.take(best), scores
            tables.append(pa.table(columns, schema=schema))
        return pa.concat_tables(tables)


def lists_on_ray(
    run: Run, parts: Iterable[Part], filter_: Filter, k: int, workers: Wanted
) -> Iterator[pa.Table]:
    from recsys.distributed import cluster
    from recsys.distributed.scoring import map_parts

    with cluster.connected():
        lister = partial(_lister, filter_=filter_, k=k)
        yield from map_parts(lister, parts, cluster.place(workers, "auto"), run=run)


def _lister(device: str, run: Run, filter_: Filter, k: int) -> Callable[[Part], pa.Table]:
    return partial(Scorer(run, device).lists, filter_=filter_, k=k)
