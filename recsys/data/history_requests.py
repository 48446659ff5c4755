"""Build a history model's queries from requests and the users' stored histories."""

from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from recsys.data.arrays import UNKNOWN, Bools, Ints, changes, offsets_of, positions_in_rows
from recsys.data.examples import TIMES, ClickColumns
from recsys.data.queries import HistoryQueries
from recsys.data.request import Timing
from recsys.data.request_batch import RequestBatch
from recsys.data.stored.history import HistoryIds
from recsys.data.times import SECOND, parse_duration
from recsys.data.visit_rows import VisitRows
from recsys.data.visits import Timelines, VisitExamples
from recsys.data.vocabulary import Vocabulary

_CURRENT = parse_duration("30d")  # After a longer gap, the stored history counts as out of date.


def time_of_asking(latest: int, now: int | None) -> int:
    """Return the default request time: `now` if the `latest` row is recent, else just after it."""
    after = latest // SECOND * SECOND + SECOND
    if now is None or latest < now - _CURRENT:
        return after
    return max(after, now // SECOND * SECOND)


def history_queries(requests: RequestBatch, stored: HistoryIds, timing: Timing) -> HistoryQueries:
    """Build queries that hold only their own users' rows, and the ids of their unknown items."""
    trained, known = len(stored.vocabularies.items), requests.known
    items, is_other = requests.items.copy(), requests.items >= trained
    others, index = np.unique(items[is_other], return_inverse=True)
    later = pa.concat_arrays([known.ids[trained:], requests.unknown.cast(known.ids.type)])
    numbers, ids = _numbered_as_stored(later.take(others - trained), stored.all_items)
    items[is_other] = numbers[index]
    timelines = merged(stored.timelines(), requests._replace(items=items), timing)

    # A later catalogue may have given the model some of the items that it didn't train on.
    items, is_other = timelines.items.copy(), timelines.items >= trained
    others, index = np.unique(items[is_other], return_inverse=True)
    numbers = known.encode(ids.take(others).to_pylist())
    is_unknown = numbers < trained
    numbers[is_unknown] = len(known) + np.arange(is_unknown.sum())
    items[is_other] = numbers[index]
    timelines = replace(timelines, items=items)
    if not is_unknown.all():  # A visit's items stand in the order of their numbers.
        rows, steps = (timelines.row_users(), items), not timing.knows_request_time
        timelines = Timelines.of(*rows, timelines.columns, len(timelines), steps=steps)
    at = requests.at if timing.knows_request_time or not len(items) else None
    examples = _empty_ones_apart(timelines.requests(at))
    return HistoryQueries(examples, len(known), ids.take(others[is_unknown]))


def merged(stored: Timelines, requests: RequestBatch, timing: Timing) -> Timelines:
    """Merge each request's own rows with its user's stored ones, up to the request time.

    Both must use the same item indices. A row that is in both counts once.
    """
    count, steps = len(requests.users), not timing.knows_request_time
    [known] = (requests.users != UNKNOWN).nonzero()
    own = stored[requests.users[known]]

    def rows_of(user: Ints, item: Ints, time: Ints, columns: ClickColumns) -> VisitRows:
        others = {name: values for name, values in columns.items() if name != TIMES}
        return VisitRows(user, item, time, 0 * item, count, steps, others)

    old, request = (
        rows_of(known[own.row_users()], own.items, own.times, own.columns),
        requests.rows(),
    )
    times = np.where(requests.is_timed[request], requests.columns[TIMES], requests.at[request] - 1)
    new = rows_of(request, requests.items, times, requests.columns)[requests.liked]

    if not timing.has_times:
        if requests.is_log:
            old = old[~_is_retold(old, new)[old.user]]
        return old.followed_by(new).timed_by_position().timelines()
    rows = old.followed_by(new)
    if steps and len(new.user):
        rows = rows[~_is_copy(rows, len(old.user))]
    return rows[rows.time < requests.at[rows.user]].timelines()


def _empty_ones_apart(examples: VisitExamples) -> VisitExamples:
    """Point empty histories past the pool, so that they don't share another user's `start`."""
    if not (is_empty := examples.stop == examples.start).any():
        return examples
    start, stop = (
        np.where(is_empty, len(examples.items), each) for each in (examples.start, examples.stop)
    )
    return replace(examples, start=start, stop=stop, target_stop=stop, end=stop)


def _numbered_as_stored(unknown: pa.Array, stored: Vocabulary) -> tuple[Ints, pa.Array]:
    """Map ids to their stored indices, and new ids to the next ones. Also returns all ids."""
    numbers = stored.encode(unknown.to_pylist())
    if not (is_new := numbers == UNKNOWN).any():
        return numbers, stored.ids
    new = unknown.filter(is_new).cast(stored.ids.type)
    others = Vocabulary(new.unique().sort())
    numbers[is_new] = len(stored) + others.translate(Vocabulary(new))
    return numbers, pa.concat_arrays([stored.ids, others.ids])


def _is_copy(rows: VisitRows, stored: int) -> Bools:
    """Mark the new rows that duplicate one of the first `stored` rows, matched one to one."""
    order = np.lexsort((rows.item, rows.time, rows.user))
    user, time, item = rows.user[order], rows.time[order], rows.item[order]
    group = (changes(user) | changes(time) | changes(item)).cumsum() - 1
    originals = np.bincount(group, order < stored)[group]
    is_copy = np.empty(len(order), bool)
    is_copy[order] = (order >= stored) & (positions_in_rows(group) < 2 * originals)
    return is_copy


def _is_retold(old: VisitRows, new: VisitRows) -> Bools:
    """For each user, whether the old rows are a subsequence of the new, as in a cumulative log.

    Others may lie between those, since preparing leaves rows out.
    """

    def by_user(rows: VisitRows) -> list[list[int]]:
        offsets = offsets_of(np.bincount(rows.user, minlength=rows.users))
        return [rows.item[start:stop].tolist() for start, stop in pairwise(offsets)]

    pairs = zip(by_user(old), map(iter, by_user(new)), strict=True)
    return np.array([all(item in told for item in earlier) for earlier, told in pairs], bool)
