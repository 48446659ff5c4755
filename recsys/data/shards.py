"""Write the tables that `splits` or `user_splits` made as Parquet files."""

import hashlib
import json
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recsys import files
from recsys.data.arrays import ranges
from recsys.data.dataset import DISLIKED, ITEMS, SPLITS, USERS, Shard, Split, SplitName
from recsys.data.splits import Outcome, count_rows
from recsys.data.times import SECOND

ROW_GROUP_CLICKS = 16_384
"""A row group is the window within which a lane shuffles, and all of it that memory holds."""


class Written(NamedTuple):
    content_hash: str  # of the values, not of Parquet's bytes
    splits: dict[SplitName, Split]
    median_gap: float | None


def write_sessions(
    db: duckdb.DuckDBPyConnection, folder: Path, outcome: Outcome, *, has_times: bool
) -> Written:
    writer = _SessionWriter(db, folder, outcome.items, has_times)
    writer.write_query(ITEMS, "SELECT id, count FROM items ORDER BY number")
    splits = {name: writer.write_split(name) for name in SPLITS}
    gap = _median_gap(db) if has_times else None
    return Written(writer.content_hash, splits, gap / SECOND if gap else 1.0)


def write_interactions(
    db: duckdb.DuckDBPyConnection, folder: Path, outcome: Outcome, *, has_times: bool
) -> Written:
    """Every worker holds the whole graph, so a split is one shard."""
    writer, splits = _Writer(db, folder, outcome.items, has_times), {}
    writer.write_query(ITEMS, "SELECT id, count FROM items ORDER BY number")
    writer.write_query(USERS, "SELECT id FROM users ORDER BY number")
    if count_rows(db, "disliked"):
        writer.write_query(DISLIKED, "FROM disliked ORDER BY ALL")
    for split, name in enumerate(SPLITS):
        own, file = f"FROM dealt WHERE split = {split}", f"{name}-00.parquet"
        [(rows, users, of_new_items, of_new_users)] = db.sql(
            f"""SELECT count(*), count(DISTINCT user), count(*) FILTER (item >= {outcome.items}),
                count(*) FILTER (user >= {outcome.users}) {own}"""
        ).fetchall()
        splits[name] = Split(shards=[], unknown_targets=of_new_items, unknown_users=of_new_users)
        if rows:
            writer.write_query(file, f"SELECT user, item {own} ORDER BY user, time, row")
            splits[name].shards.append(Shard(file=file, sequences=users, row_groups=[rows]))
    return Written(writer.content_hash, splits, None)


def _median_gap(db: duckdb.DuckDBPyConnection) -> float | None:
    """The median of the training split's gaps in microseconds, not counting gaps of zero."""
    return db.sql(
        """SELECT median(gap) FROM (
            SELECT time - lag(time) OVER (PARTITION BY slot ORDER BY time) AS gap
            FROM dealt WHERE split = 0
        ) WHERE gap > 0"""
    ).fetchall()[0][0]


class _Writer:
    def __init__(
        self, db: duckdb.DuckDBPyConnection, folder: Path, items: int, has_times: bool
    ) -> None:
        self._db, self._folder, self._items, self._has_times = db, folder, items, has_times
        self._hash = hashlib.sha256(str(items).encode())

    @property
    def content_hash(self) -> str:
        return self._hash.hexdigest()

    def write_query(self, file: str, query: str) -> None:
        table = self._db.sql(query).to_arrow_table()
        self._hash.update(f"{file} {len(table)}".encode())
        for column in table.columns:
            numbers = pa.types.is_integer(column.type)
            self._hash.update(
                column.to_numpy().tobytes() if numbers else json.dumps(column.to_pylist()).encode()
            )
        with files.replacing(self._folder / file) as path:
            pq.write_table(table, path, row_group_size=len(table), write_page_checksum=True)


class _SessionWriter(_Writer):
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
        return Shard(file=file, sequences=len(table), row_groups=examples.tolist())
