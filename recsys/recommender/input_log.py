"""Read a log of sessions or users to recommend for."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.core.arguments import argument
from recsys.core.errors import InputError
from recsys.core.warning_list import warn
from recsys.data.actions import ACTIONS
from recsys.data.arrays import UNKNOWN
from recsys.data.examples import TIMES
from recsys.data.request_batch import NO_TIME, RequestBatch, even_times
from recsys.data.summary import describe_rows
from recsys.data.times import MOST_MISDATED, exact_time, latest_plausible_time
from recsys.data.vocabulary import Vocabulary
from recsys.ingest.database import Database, database
from recsys.ingest.files.locations import find_log
from recsys.ingest.logs.read import read_clicks
from recsys.ingest.logs.requests import requests
from recsys.recommender.scorer import Part, Scorer

_log = logging.getLogger(__name__)


def log_parts(
    scorer: Scorer, log: Any, given: Mapping[str, Any] | None, at: int | None
) -> Iterator[Part]:
    """Yield a log's sessions or users as batches of queries. Raises if the model knows none."""
    run, task, known = scorer.run, scorer.task, scorer.named
    (options, earlier), size = run.log_options(given), len(known.items)
    any_known, known_rows, unknown_rows = False, 0, 0
    with database() as db:
        found = find_log(log, options.layout)
        clicks = read_clicks(db, found, None, options, earlier, known=known, for_lists=True)
        task.group_requests(db, clicks, known)
        has_times = clicks.has_times and run.data.has_times
        if at is None:
            at = scorer.default_time(_last_time(db) if has_times else None)
        if at is not None and not has_times:
            warn("the log has no times, so all of its rows are taken to have just happened.")
        facts = vars(clicks) | {"columns": clicks.columns.names, "kept": clicks.kept}
        _log.info("%s", "\n".join(describe_rows(facts)))
        logged = db.table("SELECT DISTINCT item FROM clicks ORDER BY item")["item"]
        every_item = _extended(known.items, logged.combine_chunks())
        for each in requests(db, clicks, every_item):
            # Renumber the unknown items, so that each part carries only the ids that it uses.
            items, is_unknown = each.items.copy(), each.items >= size
            others, index = np.unique(items[is_unknown], return_inverse=True)
            items[is_unknown] = size + index
            times = each.times if has_times else even_times(each.barring, run.data.median_gap)
            actions = {ACTIONS: each.actions} if len(run.data.actions) > 1 else {}
            batch = RequestBatch(
                users=task.user_numbers(each.ids, known),
                at=np.full(len(each.ids), NO_TIME if at is None else at),
                is_timed=np.full(len(each.ids), has_times),
                offsets=each.offsets,
                items=items,
                columns={TIMES: times} | actions,
                liked=each.liked,
                unknown=every_item.ids.take(others),
                barring=each.barring,
                user_ids=each.ids.to_pylist(),
                known=known.items,
                is_log=True,
            )
            part = scorer.part(each.ids, batch, at)
            any_known = any_known or bool(part.is_known.any())
            known_rows += len(items) - len(index)
            unknown_rows += len(index)
            yield part
    if not known_rows:
        problem = f"model knows none of the log's items. Its ids are like {known.items.example!r}."
        if not any_known:
            raise InputError(f"The {problem}")
        warn("the %s", problem)
    elif not any_known:
        advice = "" if at is None else f" before {exact_time(at)}. Give a later {argument('at')}"
        raise InputError(f"The log shows no interest in an item that the model knows{advice}.")
    if unknown_rows:
        fate = "They are left out"
        if scorer.repeats_unknown:
            fate = f"Such an item is offered only to the {task.owner}s that had it"
        _log.info("Rows whose item the model doesn't know: %s. %s.", f"{unknown_rows:,}", fate)


def _extended(items: Vocabulary, ids: pa.Array) -> Vocabulary:
    """Return `items`, followed by the `ids` that it lacks."""
    others = ids.filter(items.encode(ids.to_pylist()) == UNKNOWN)
    return Vocabulary(pa.concat_arrays([items.ids, others.cast(items.ids.type)]))


def _last_time(db: Database) -> int | None:
    """The time of the latest click, apart from a few that are dated in the future."""
    is_future = f"time > {latest_plausible_time()}"
    latest: int | None = db.value(
        f"""SELECT if(avg(({is_future})::INTEGER) < {MOST_MISDATED},
            max(time) FILTER (NOT {is_future}), max(time)) FROM clicks"""
    )
    return latest
