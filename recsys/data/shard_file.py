"""Write one shard of sessions."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recsys.data.dataset import Shard
from recsys.data.examples import Sessions
from recsys.storage import files

ROW_GROUP_CLICKS = 16_384
"""A row group is the window within which a lane shuffles, and all of it that memory holds."""


def write_shard(path: Path, ids: pa.Array, sessions: Sessions) -> Shard:
    offsets = sessions.offsets
    table = pa.table(
        {
            "session": ids,
            "items": pa.ListArray.from_arrays(offsets, sessions.items),
            "times": pa.ListArray.from_arrays(offsets, sessions.times),
        }
    )
    if sessions.is_new is not None:
        table = table.append_column("is_new", pa.ListArray.from_arrays(offsets, sessions.is_new))
    firsts = np.flatnonzero(np.diff(offsets[:-1] // ROW_GROUP_CLICKS, prepend=-1))
    bounds = np.append(firsts, len(table))
    with (
        files.replacing(path) as partial,
        pq.ParquetWriter(
            partial,
            table.schema,
            compression="zstd",
            use_dictionary=False,
            write_page_checksum=True,
        ) as writer,
    ):
        for first, count in zip(firsts, np.diff(bounds), strict=True):
            writer.write_table(table.slice(first, count))
    examples = np.diff(sessions.targets()[0].searchsorted(bounds))
    return Shard(file=path.name, sequences=len(table), row_groups=examples.tolist())
