"""The latest clicks that a session model trained on, kept to recognise them in a later log.

They are a table of `item` ids and `time`s, oldest first. It doesn't say whose clicks they were.
"""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa

CLICKS = pa.schema({"item": pa.string(), "time": pa.int64()})
REMEMBERED = 2_000_000
"""The most clicks that a run remembers."""


def latest(parts: Iterable[pa.Table]) -> pa.Table:
    """Join tables of clicks, and keep the latest. Memory holds about twice as many at most."""
    held, count = [CLICKS.empty_table()], 0
    for part in parts:
        held.append(part)
        if (count := count + len(part)) > 2 * REMEMBERED:
            held, count = [_trimmed(pa.concat_tables(held))], REMEMBERED
    clicks = pa.concat_tables(held)
    return _last(_trimmed(clicks) if count > REMEMBERED else clicks, REMEMBERED)


def _trimmed(clicks: pa.Table) -> pa.Table:
    """The latest clicks in any order. Only those of the oldest time that is kept are sorted."""
    times = clicks["time"].to_numpy()
    oldest = np.partition(times, -REMEMBERED)[-REMEMBERED]
    later = clicks.filter(times > oldest)
    tied = _last(clicks.filter(times == oldest), REMEMBERED - len(later))
    return pa.concat_tables([tied, later]).combine_chunks()


def _last(clicks: pa.Table, most: int) -> pa.Table:
    in_order = clicks.sort_by([("time", "ascending"), ("item", "ascending")])
    return in_order.slice(max(len(clicks) - most, 0))
