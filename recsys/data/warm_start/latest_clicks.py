"""The latest clicks that a session model has learned, kept to recognise them in a later log.

They are a table of `item` ids and `time`s, oldest first. It doesn't say whose clicks they were.
"""

from collections.abc import Iterable

import pyarrow as pa

CLICKS = pa.schema({"item": pa.string(), "time": pa.int64()})
REMEMBERED = 2_000_000
"""The most clicks that a run remembers."""


def latest(parts: Iterable[pa.Table]) -> pa.Table:
    """Join tables of clicks, and keep the latest. Memory holds about twice as many at most."""
    clicks = CLICKS.empty_table()
    for part in parts:
        if len(clicks := pa.concat_tables([clicks, part])) > 2 * REMEMBERED:
            clicks = _trimmed(clicks)
    return _trimmed(clicks)


def _trimmed(clicks: pa.Table) -> pa.Table:
    in_order = clicks.sort_by([("time", "ascending"), ("item", "ascending")])
    return in_order.slice(max(len(clicks) - REMEMBERED, 0))
