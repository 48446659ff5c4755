"""One small log, which the tests save in many ways."""

import pyarrow as pa

from recsys.data.times import SECOND

CLEAN = "session_id,item_id,timestamp\na,007,1700000001\na,7,1700000000\na,NA,1700000002\n"
TABLE = pa.table(
    {"session": ["a"] * 3, "item": ["007", "7", "NA"], "ts": [1_700_000_000 + n for n in (1, 0, 2)]}
)
START = 1_700_000_000 * SECOND
EXPECTED = {"a": (["7", "007", "NA"], [START, START + SECOND, START + 2 * SECOND])}


def items_of(sessions):
    return {id_: items for id_, (items, _) in sessions.items()}
