"""Read a log of sessions or users to recommend for."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.core.errors import InputError
from recsys.data.arrays import UNKNOWN
from recsys.data.examples import TIMES
from recsys.data.request_batch import RequestBatch, even_times
from recsys.data.summary import describe_rows
from recsys.data.vocabulary import Vocabulary
from recsys.ingest.database import database
from recsys.ingest.files.locations import find_log
from recsys.ingest.logs.read import read_clicks
from recsys.ingest.logs.requests import requests
from recsys.recommender.scorer import Part, Scorer

_log = logging.getLogger(__name__)


def log_parts(scorer: Scorer, log: Any, given: Mapping[str, Any] | None) -> Iterator[Part]:
    """Yield the queries of the log's sessions or users, without those that can't be scored."""
    run, task, known = scorer.run, scorer.task, scorer.vocabularies
    (options, earlier), size = run.log_options(given), len(known.items)
    any_known, unknown_rows = False, 0
    with database() as db:
        found = find_log(log, options.layout)
        clicks = read_clicks(db, found, None, options, earlier, known=known, for_lists=True)
        task.group_requests(db, clicks, known)
        facts = vars(clicks) | {"columns": clicks.columns.names, "kept": clicks.kept}
        _log.info("%s", "\n".join(describe_rows(facts)))
        logged = db.table("SELECT DISTINCT item FROM clicks ORDER BY item")["item"]
        every_item = _extended(known.items, logged.combine_chunks())
        for each in requests(db, clicks, every_item):
            # Renumber the unknown items, so that a part carries only its own ones' ids.
            items, is_unknown = each.items.copy(), each.items >= size
            others, index = np.unique(items[is_unknown], return_inverse=True)
            items[is_unknown] = size + index
            has_times = clicks.has_times and run.data.has_times
            times = each.times if has_times else even_times(len(items), run.data.median_gap)
            users, wait = task.user_numbers(each.ids, known), np.full(len(each.ids), np.nan)
            columns, unknown = {TIMES: times}, every_item.ids.take(others)
            batch = RequestBatch(users, wait, each.offsets, items, columns, each.liked, unknown)

            queries = scorer.queries(batch)
            has_known = queries.has_known()
            any_known, unknown_rows = any_known or any(has_known), unknown_rows + len(index)
            kept = np.flatnonzero(has_known) if scorer.needs_known else np.arange(len(queries))
            yield Part(each.ids.take(kept), queries[kept], skipped=len(queries) - len(kept))
    if not any_known:
        raise InputError(
            f"The model knows none of the log's items. Its ids are like {known.items.example!r}."
        )
    if unknown_rows:
        fate = "Only their own sessions are offered those"
        if scorer.needs_known:
            fate = "They are left out"
        _log.info("Rows whose item the model doesn't know: %s. %s.", f"{unknown_rows:,}", fate)


def _extended(items: Vocabulary, ids: pa.Array) -> Vocabulary:
    """Return `items`, followed by the `ids` that it lacks."""
    others = ids.filter(items.encode(ids.to_pylist()) == UNKNOWN)
    return Vocabulary(pa.concat_arrays([items.ids, others.cast(items.ids.type)]))
