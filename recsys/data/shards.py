"""Write the tables that `splits` made as Parquet files."""

import hashlib
import json
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recsys import files
from recsys.data.arrays import ranges
from recsys.data.dataset import ITEMS, SPLITS, Shard, Split, SplitName
from recsys.data.times import SECOND

ROW_GROUP_CLICKS = 16_384
"""A row group is the window within which a lane shuffles, and all of it that memory holds."""


class ShardWriter:
    """Writes a dataset's content to `folder`, and hashes the values, not Parquet's bytes."""

    def __init__(
        self, db: duckdb.DuckDBPyConnection, folder: Path, *, items: int, has_times: bool
    ) -> None:
        self._db, self._folder, self._items, self._has_times = db, folder, items, has_times
        self._hash = hashlib.sha256(str(items).encode())

    @property
    def content_hash(self) -> str:
        return self._hash.hexdigest()

    def write_items(self) -> None:
        table = self._db.sql("SELECT id, count FROM items ORDER BY number").to_arrow_table()
        self._hash.update(json.dumps(table.to_pydict()).encode())
        with files.replacing(self._folder / ITEMS) as path:
            pq.write_table(table, path)

    def write_split(self, name: SplitName) -> Split:
        split = SPLITS.index(name)
        numbers = self._db.sql(f"SELECT DISTINCT shard FROM dealt WHERE split = {split} ORDER BY 1")
        shards, unknown_targets = [], 0
        for (number,) in numbers.fetchall():
            table = self._sessions(split, number)
            items = table["items"].combine_chunks()
            unknown = items.values.to_numpy() >= self._items
            unknown_targets += int(unknown.sum() - unknown[items.offsets.to_numpy()[:-1]].sum())
            shards.append(self._write_shard(f"{name}-{number:02}.parquet", table))
        return Split(shards=shards, unknown_targets=unknown_targets)

    def _sessions(self, split: int, shard: int) -> pa.Table:
        clicks = self._db.sql(
            f"""SELECT slot, session, item, time FROM dealt
            WHERE split = {split} AND shard = {shard} ORDER BY slot, time, row"""
        ).to_arrow_table()
        starts = np.flatnonzero(np.diff(clicks["slot"].to_numpy(), prepend=-1))
        offsets = np.append(starts, len(clicks))
        ids, items = clicks["session"].take(starts), clicks["item"].to_numpy()
        if self._has_times:
            times = clicks["time"].to_numpy()
        else:
            times = ranges(0 * starts, np.diff(offsets))[1] * SECOND
        self._hash.update(json.dumps([split, shard, ids.to_pylist()]).encode())
        for values in (offsets, items, times):
            self._hash.update(values.tobytes())
        return pa.table(
            {
                "session": ids,
                "items": pa.ListArray.from_arrays(offsets, items),
                "times": pa.ListArray.from_arrays(offsets, times),
            }
        )

    def _write_shard(self, file: str, table: pa.Table) -> Shard:
        offsets = table["items"].combine_chunks().offsets.to_numpy()
        firsts = np.flatnonzero(np.diff(offsets[:-1] // ROW_GROUP_CLICKS, prepend=-1))
        bounds = np.append(firsts, len(table))
        with (
            files.replacing(self._folder / file) as path,
            pq.ParquetWriter(
                path, table.schema, compression="zstd", write_page_checksum=True
            ) as writer,
        ):
            for first, sessions in zip(firsts, np.diff(bounds), strict=True):
                writer.write_table(table.slice(first, sessions))
        examples = np.diff(offsets[bounds]) - np.diff(bounds)
        return Shard(file=file, sessions=len(table), row_groups=examples.tolist())
