"""Write a dataset's rows as a log again, so that they can be split anew."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from recsys.data.dataset import Dataset, SplitName
from recsys.storage import files

_TIME = pa.timestamp("us", "UTC")


def write_log(dataset: Dataset, splits: Sequence[SplitName], path: Path) -> None:
    """As Parquet. An interaction has the `rating` 1, and a low rating has 0."""
    rows = _clicks if dataset.manifest.task == "session" else _interactions
    with files.parquet_parts(path) as write:
        for split in splits:
            for table in rows(dataset, split):
                write(table)


def _clicks(dataset: Dataset, split: SplitName) -> Iterator[pa.Table]:
    ids = dataset.all_items.ids
    dataset.fetch(shards := dataset.manifest.splits[split].shards)
    for shard in shards:
        for group in range(len(shard.row_groups)):
            sessions = dataset.sessions(shard, group)
            session = np.repeat(np.arange(len(sessions)), np.diff(sessions.offsets))
            yield pa.table(
                {
                    "session": dataset.session_ids(shard, group).take(session),
                    "item": ids.take(sessions.items),
                    "time": pa.array(sessions.times, _TIME),
                }
            )


def _interactions(dataset: Dataset, split: SplitName) -> Iterator[pa.Table]:
    tables = [(1, table) for table in dataset.interactions(split)]
    if split == "train" and len(low := dataset.low_ratings()):
        tables.append((0, low))
    for rating, table in tables:
        columns = {"user": table["user"], "item": table["item"], "time": table["time"].cast(_TIME)}
        yield pa.table(columns | {"rating": np.full(len(table), rating)})
