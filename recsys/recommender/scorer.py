"""Run a trained model on queries, and name the items by id."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
import torch.nn.functional as F
from torch import Tensor

from recsys.data.arrays import UNKNOWN, Bools, Floats, Ints, stable_order
from recsys.data.catalogue.table import Catalogue
from recsys.data.item_filter import ItemFilter
from recsys.data.queries import QueryBatch
from recsys.data.request import Request, Timing
from recsys.data.request_batch import RequestBatch
from recsys.data.times import exact_time
from recsys.data.vocabulary import Vocabularies
from recsys.evaluation.ranker import Filters, Ranker, TopK
from recsys.models.base import Repeats, Votes
from recsys.models.item_encoder import ItemEncoder
from recsys.recommender.assortment import Assortment
from recsys.recommender.barring import StoredBars, with_bars
from recsys.recommender.fallback import trending_ranker, with_repeats
from recsys.recommender.output_file import schema_for
from recsys.recommender.reasons import Explainer, popular_items
from recsys.runs.model_loading import load_model
from recsys.runs.run import Run


class Part(NamedTuple):
    """A chunk of the sessions or users to write recommendations for."""

    ids: pa.Array
    queries: QueryBatch
    is_known: Bools  # see `Scorer.knows`
    at: int | None  # the request time, if any

    def only_known(self) -> "Part":
        kept = np.flatnonzero(self.is_known)
        return Part(self.ids.take(kept), self.queries[kept], self.is_known[kept], self.at)


class Scorer:
    """A run's model, loaded on a device, with its task, its `Assortment` and its `Ranker`."""

    def __init__(self, run: Run, device: str, assortment: Assortment | None = None) -> None:
        """Load the model. A Ray worker is given the driver's `assortment`, so that both agree."""
        self.run, self.task, self.stored = run, run.task, run.stored
        self.timing = Timing(run.data.has_times, run.data.knows_request_time)
        self._model, self.vocabularies = load_model(run)
        self._trending, self._is_popular = (
            self.stored.trending(),
            popular_items(self.stored.item_counts()),
        )
        self._device, self.repeats_unknown = device, self._model.repeats_unknown_items()
        assortment = assortment or Assortment.of(self.stored, can_add=self._model.can_add_items())
        self._offer(assortment, assortment.added)

    @property
    def named(self) -> Vocabularies:
        """The items and the users that a request may name."""
        return replace(self.stored.named, items=self.vocabularies.items)

    def update_catalogue(self, newer: Catalogue) -> None:
        assortment = self.assortment.updated(newer, can_add=self._model.can_add_items())
        self._offer(assortment, assortment.added[len(self.assortment.added) :])

    @torch.no_grad()
    def _offer(self, assortment: Assortment, new_rows: Sequence[Catalogue]) -> None:
        for rows in new_rows:
            self._model.add_items(rows)
        self.assortment, model = assortment, self._model.to(self._device).eval()
        self.vocabularies = replace(self.vocabularies, items=assortment.items)
        self.ranker = Ranker.of(
            model, torch.device(self._device), self.run.settings.eval.batch_size
        )
        self._fallback = trending_ranker(self.trending())
        model.before_scoring()

    def trending(self) -> Floats:
        """Each item's trending score. Items added by a later catalogue score 0."""
        return np.pad(self._trending, (0, len(self.assortment.items) - len(self._trending)))

    def default_time(self, latest: int | None = None, now: int | None = None) -> int | None:
        """Return the default request time: `Task.default_time`, with stored bars as rows."""
        times = (time for time in (latest, self._bars.last_time) if time is not None)
        return self.task.default_time(self.stored, self.timing, max(times, default=None), now)

    def time_used(self, at: int | None) -> dict[str, Any]:
        """Return a result's fields `at` and `knows_request_time`, if the model has them."""
        if (knows := self.timing.knows_request_time) is None:
            return {}
        used = exact_time(at) if knows and at is not None else None
        return {"at": used, "knows_request_time": knows}

    def batch(self, requests: Sequence[Request]) -> RequestBatch:
        data = self.run.data
        return RequestBatch.of(requests, self.named, data.median_gap, data.actions)

    def queries(self, requests: RequestBatch) -> QueryBatch:
        queries = self.task.queries(requests.without_barring(), self.stored, self.timing)
        return with_bars(queries, requests, self._bars)

    @cached_property
    def _bars(self) -> StoredBars:
        return StoredBars(self.stored.bars(), self.run.data.last_time)

    def knows(self, requests: RequestBatch, queries: QueryBatch) -> Bools:
        """Return which requests have a stored user's history or a known item to score from."""
        is_known = requests.users != UNKNOWN
        is_known[requests.rows()[~requests.barring & (requests.items < len(requests.known))]] = True
        return is_known & queries.has_known()

    def part(self, ids: pa.Array, requests: RequestBatch, at: int | None) -> Part:
        queries = self.queries(requests)
        return Part(ids, queries, self.knows(requests, queries), at)

    def item_ids(self, queries: QueryBatch, row: Ints, column: Ints) -> pa.Array:
        """Return the ids of the items at these rows and columns of the queries' scores."""
        ids = self.vocabularies.items.ids
        if (is_known := column < len(ids)).all():
            return ids.take(column)
        unknown = queries.unknown_ids(row[~is_known], column[~is_known]).cast(ids.type)
        known = ids.take(pa.array(column, mask=~is_known))
        return pc.replace_with_mask(known, pa.array(~is_known), unknown)

    def entries(self, ids: pa.Array, top: TopK) -> dict[str, pa.Array]:
        """Return the output columns `item`, `score` and, with a catalogue, `title`."""
        return {"item": ids, "score": pa.array(top.scores), **self.titles(ids)}

    def titles(self, ids: pa.Array) -> dict[str, pa.Array]:
        """Return the column `title`, if there is a catalogue."""
        return {} if self.assortment.catalogue is None else {"title": self.assortment.titles(ids)}

    def top_k(self, queries: QueryBatch, is_known: Bools, filters: Filters, k: int) -> TopK:
        """Rank the top k items: by the model for known queries, and by trend for the rest."""
        if is_known.all():
            return self.ranker.top_k(queries, filters, k)
        is_scored = queries.scorable(repeats_unknown=self.repeats_unknown)
        trending = _top_k_of(self._fallback, queries, ~is_known, filters, k)
        if not is_scored.any():
            return trending
        top = _top_k_of(self.ranker, queries, is_scored, filters, k)
        is_repeat = ~is_known[top.row] & (top.column >= len(self.assortment.items))
        parts = top.entries(is_known[top.row]), with_repeats(trending, top.entries(is_repeat), k)
        both = TopK.joined(parts)
        return both.entries(stable_order(both.row))

    def reasons(
        self, queries: QueryBatch, is_known: Bools, top: TopK, ids: pa.Array
    ) -> dict[str, pa.Array]:
        """Return the columns that explain these entries, whose items are `ids`."""
        explainer = Explainer(
            self._model, self.assortment, self.run.data.actions, self.timing, self._is_popular
        )
        return explainer.columns(queries, is_known, top, ids, self._barred_ids(queries))

    def _barred_ids(self, queries: QueryBatch) -> set[tuple[int, str]]:
        if (bars := queries.barred) is None:
            return set()
        ids = self.item_ids(queries, bars.rows, bars.items).to_pylist()
        return set(zip(bars.rows.tolist(), ids, strict=True))

    def schema(self, *, explain: bool) -> pa.Schema:
        """The columns of `lists`."""
        has_titles = self.assortment.catalogue is not None
        return schema_for(self.task.owner, titles=has_titles, reasons=explain, source=True)

    def lists(self, part: Part, filter_: ItemFilter, k: int, *, explain: bool) -> pa.Table:
        """Return a part's rows of the output file."""
        schema = self.schema(explain=explain)
        if not len(part.ids):
            return schema.empty_table()
        top = self.top_k(part.queries, part.is_known, filter_, k)
        columns = self.entries(self.item_ids(part.queries, top.row, top.column), top)
        if explain:
            columns |= self.reasons(part.queries, part.is_known, top, columns["item"])
        source = pc.if_else(part.is_known[top.row], "model", "trending")
        return pa.table(
            [part.ids.take(top.row), top.rank, *columns.values(), source], schema=schema
        )

    @torch.no_grad()
    def item_vectors(self) -> Tensor | None:
        """Return the items' unit-length vectors, or None if the model has none."""
        encoders = [each for each in self._model.modules() if isinstance(each, ItemEncoder)]
        vectors = encoders[0].catalogue() if encoders else self._model.index_vectors().get("items")
        return None if vectors is None else F.normalize(vectors.float())

    @torch.no_grad()
    def encode(self, queries: QueryBatch) -> dict[str, Any]:
        """Return the fields of an `Encoding` that the model computes."""
        found = self._model.queries(self._model.collate(queries.for_model()))
        p_new = found.repeats.new.exp() if found.repeats else torch.ones(len(queries))
        return {
            "queries": found.vectors.numpy(),
            "p_new": p_new.numpy(),
            "repeats": self._sums_by_id(found.repeats, queries),
            "votes": self._sums_by_id(found.votes, queries),
        }

    def _sums_by_id(
        self, entries: Repeats | Votes | None, queries: QueryBatch
    ) -> list[dict[str, float]]:
        """For each query, add up the entries' values by item."""
        sums: list[dict[str, float]] = [{} for _ in range(len(queries))]
        if entries:
            rows, columns, values = (part.numpy() for part in entries[:3])
            ids = self.item_ids(queries, rows, columns).to_pylist()
            for row, id_, value in zip(rows.tolist(), ids, values.tolist(), strict=True):
                sums[row][id_] = sums[row].get(id_, 0) + value
        return sums


def _top_k_of(ranker: Ranker, queries: QueryBatch, chosen: Bools, filters: Filters, k: int) -> TopK:
    """Rank only the `chosen` queries, keeping their row numbers in the full batch."""
    rows = np.flatnonzero(chosen)
    own = [filters[row] for row in rows] if isinstance(filters, list) else filters
    top = ranker.top_k(queries[rows], own, k)
    return top._replace(row=rows[top.row])
