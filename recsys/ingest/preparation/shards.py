"""Write a prepared dataset's vocabularies and splits from DuckDB's tables to Parquet files."""

import hashlib
import json
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recsys.data.actions import ACTIONS, IS_TARGET
from recsys.data.arrays import Ints, ranges
from recsys.data.bars import BARRED
from recsys.data.dataset import DISLIKED, ITEMS, USERS, split_file
from recsys.data.examples import TIMES, Sessions
from recsys.data.manifest import SPLITS, Split, SplitName
from recsys.data.shard_file import Shard, write_shard
from recsys.data.times import SECOND
from recsys.ingest.database import Database
from recsys.ingest.logs.clicks import Clicks
from recsys.storage import files

_GAPS = 2**22  # sampled from all shards, for the median
_GAPS_OF_A_SHARD = 2**16  # at most
_CLICKS_AT_ONCE = 2**16  # Small shards share a query, since each one costs milliseconds.
_STORED_AS = {"action": ACTIONS, "is_target": IS_TARGET}


class Written(NamedTuple):
    content_hash: str  # of the values, not of Parquet's bytes
    splits: dict[SplitName, Split]
    items: int
    users: int | None = None
    median_gap: float | None = None
    knows_request_time: bool | None = None
    bars: int = 0


def write_sessions(db: Database, folder: Path, clicks: Clicks, given: set[str]) -> Written:
    writer = _SessionWriter(db, folder, clicks)
    splits = {name: writer.write_split(name) for name in SPLITS}
    return Written(writer.hash.hexdigest(), splits, writer.items, median_gap=writer.median_gap)


def write_interactions(db: Database, folder: Path, clicks: Clicks, given: set[str]) -> Written:
    """Write a collaborative dataset. Every worker holds the whole graph: a split is one shard."""
    writer, splits = _Writer(db, folder, clicks), {}
    columns = "user, item, time" if clicks.has_times else "user, item"
    known_users = db.count("users WHERE known")
    writer.write_query(USERS, "SELECT id FROM users ORDER BY number")
    if db.count("disliked"):
        writer.write_query(DISLIKED, f"SELECT {columns} FROM disliked ORDER BY ALL")
    for number, name in enumerate(SPLITS):
        own, file = f"FROM split_rows WHERE split = {number}", split_file(name)
        split = splits[name] = writer.new_split(number)
        [(rows, users, split.unknown_targets, split.unknown_users)] = db.rows(
            f"""SELECT count(*), count(DISTINCT user), count(*) FILTER (item >= {writer.items}),
                count(*) FILTER (user >= {known_users}) {own}"""
        )
        if rows:
            writer.write_query(file, f"SELECT {columns} {own} ORDER BY user, time, row")
            split.shards.append(Shard(file=file, sequences=users, row_groups=[rows]))
    bars = writer.write_bars()
    return Written(writer.hash.hexdigest(), splits, writer.items, known_users, bars=bars)


def write_visits(db: Database, folder: Path, clicks: Clicks, given: set[str]) -> Written:
    """Write a history dataset. Every worker holds all the timelines: a split is one file."""
    writer, splits = _Writer(db, folder, clicks), {}
    columns = ("user, item, time" if clicks.has_times else "user, item") + writer.of_events
    writer.hash.update(f"visits split by {clicks.options.split}".encode())
    writer.write_query(USERS, "SELECT id FROM users ORDER BY number")
    for number, name in enumerate(SPLITS):
        own, visits = f"WHERE split = {number}", "count(DISTINCT (user, time, step))"
        split = splits[name] = writer.new_split(number)
        [(split.rows, split.visits)] = db.rows(f"SELECT count(*), {visits} FROM split_rows {own}")
        [(examples, users, split.targets, split.repeats, split.unknown_targets)] = db.rows(
            f"""SELECT {visits}, count(DISTINCT user), count(*), count(*) FILTER (is_repeat),
                count(*) FILTER (NOT is_known) FROM targets {own}"""
        )
        if split.rows:
            query = f"SELECT {columns} FROM split_rows {own} ORDER BY user, time, step, item"
            writer.write_query(split_file(name), query, hashes_times=True)
        if examples:
            shard = Shard(file=split_file(name), sequences=users, row_groups=[examples])
            split.shards.append(shard)
    knows_time, bars = clicks.options.split == "time", writer.write_bars()
    return Written(
        writer.hash.hexdigest(), splits, writer.items, knows_request_time=knows_time, bars=bars
    )


class _Writer:
    def __init__(self, db: Database, folder: Path, clicks: Clicks) -> None:
        self._db, self._folder, self._has_times = db, folder, clicks.has_times
        self.of_events = "".join(f", {n} AS {_STORED_AS[n]}" for n in clicks.event_columns)
        self.items = db.count("items WHERE known")
        self.hash = hashlib.sha256(str(self.items).encode())
        if clicks.event_columns:
            self.hash.update(json.dumps(clicks.actions).encode())
        self.write_query(ITEMS, "SELECT id, count FROM items ORDER BY number")

    def new_split(self, number: int) -> Split:
        [span] = self._db.rows(
            f"SELECT min(time), max(time) FROM split_rows WHERE split = {number}"
        )
        return Split(shards=[], times=span if self._has_times and None not in span else None)

    def write_bars(self) -> int:
        """Write the table `bars` as `BARS`, if it has any rows. Returns how many are stored."""
        if not self._db.count("bars"):
            return 0
        rows = "SELECT owner AS user, item, time FROM bars"
        if not self._has_times:
            placed = """SELECT id, row, row_number() OVER (PARTITION BY id ORDER BY row) AS so_far
                FROM split_rows JOIN users ON split_rows.user = users.number"""
            rows = f"""SELECT owner AS user, item, coalesce(so_far, 0) * {SECOND} - 1 AS time
                FROM bars ASOF LEFT JOIN ({placed}) own ON owner = id AND bars.row > own.row"""
        distinct = f"SELECT DISTINCT * FROM ({rows}) ORDER BY ALL"
        return self.write_query(BARRED, distinct, hashes_times=True)

    def write_query(self, file: str, query: str, *, hashes_times: bool = False) -> int:
        """Write, hash and count a query's rows. `time` is hashed only with `hashes_times`."""
        table = self._db.table(query)
        self.hash.update(f"{file} {len(table)}".encode())
        for column in (
            table[name] for name in table.column_names if hashes_times or name != "time"
        ):
            numbers = pa.types.is_primitive(column.type)
            self.hash.update(
                column.to_numpy().tobytes() if numbers else json.dumps(column.to_pylist()).encode()
            )
        with files.replacing(self._folder / file) as path:
            pq.write_table(table, path, row_group_size=len(table) or 1, write_page_checksum=True)
        return len(table)


class _SessionWriter(_Writer):
    def __init__(self, db: Database, folder: Path, clicks: Clicks) -> None:
        super().__init__(db, folder, clicks)
        self._gaps: list[Ints] = [np.zeros(0, np.int64)]
        numbers = db.table("SELECT number FROM codes LEFT JOIN items USING (item) ORDER BY item")
        self._numbers = numbers["number"].fill_null(0).to_numpy()

    @property
    def median_gap(self) -> float:
        """The median of the training split's gaps above zero, in seconds, from a sample."""
        gaps = np.concatenate(self._gaps)
        return float(np.median(gaps)) / SECOND if len(gaps) else 1.0

    def write_split(self, name: SplitName) -> Split:
        number = SPLITS.index(name)
        split = self.new_split(number)
        sizes = self._db.rows(
            f"SELECT shard, count(*) FROM split_rows WHERE split = {number} GROUP BY 1 ORDER BY 1"
        )
        writes: list[Future[Shard]] = []
        with ThreadPoolExecutor(1) as pool:  # It writes one shard while the next is fetched.
            for shard, ids, sessions in self._shards(number, sizes):
                self._count(split, sessions)
                if name == "train":
                    self._sample_gaps(sessions, min(_GAPS_OF_A_SHARD, _GAPS // len(sizes)))
                if writes:
                    writes[-1].result()
                file = self._folder / f"{name}-{shard:02}.parquet"
                writes.append(pool.submit(write_shard, file, ids, sessions))
        split.shards = [write.result() for write in writes]
        return split

    def _count(self, split: Split, sessions: Sessions) -> None:
        _, targets = sessions.targets()
        split.unknown_targets += int((sessions.items[targets] >= self.items).sum())
        split.repeats += int(sessions.repeats().sum())
        if self._has_times:
            began = int(sessions.times[sessions.offsets[:-1]].max())
            split.last_start = max(began, split.last_start or began)

    def _sample_gaps(self, sessions: Sessions, most: int) -> None:
        _, later = replace(sessions, columns={}).targets()  # whatever their kinds of events
        gaps = sessions.times[later] - sessions.times[later - 1]
        self._gaps.append(gaps[gaps > 0][:most].copy())

    def _shards(
        self, split: int, sizes: list[tuple[int, int]]
    ) -> Iterator[tuple[int, pa.Array, Sessions]]:
        """Each shard's number, its sessions' ids, and those sessions. `sizes` has its clicks."""
        in_split = f"WHERE split = {split}"
        columns = f"slot, item, is_new, time AS {TIMES}{self.of_events}"
        columns += "" if self._has_times else ", row"
        at_once = max(1, _CLICKS_AT_ONCE // max((size for _, size in sizes), default=1))
        for first in range(0, len(sizes), at_once):
            shards = sizes[first : first + at_once]
            own = f"{in_split} AND shard BETWEEN {shards[0][0]} AND {shards[-1][0]}"
            clicks = self._db.table(
                f"SELECT {columns} FROM split_rows {own} ORDER BY shard, slot, time, row"
            )
            named = self._db.table(f"SELECT slot, id FROM sessions {own} ORDER BY slot")
            for shard, size in shards:
                yield shard, *self._sessions(split, shard, clicks[:size], named)
                clicks = clicks[size:]

    def _sessions(
        self, split: int, shard: int, clicks: pa.Table, named: pa.Table
    ) -> tuple[pa.Array, Sessions]:
        columns = {name: clicks[name].to_numpy() for name in clicks.column_names}
        slot, codes, is_new = (columns.pop(name) for name in ("slot", "item", "is_new"))
        items, rows = self._numbers[codes], columns.pop("row", None)
        starts = np.flatnonzero(np.diff(slot, prepend=-1))
        offsets = np.append(starts, len(clicks))
        ids = named["id"].take(np.searchsorted(named["slot"].to_numpy(), slot[starts]))
        if not self._has_times:
            columns[TIMES] = ranges(0 * starts, np.diff(offsets))[1] * SECOND
        self.hash.update(json.dumps([split, shard, ids.to_pylist()]).encode())
        for values in (offsets, items, *columns.values()):
            self.hash.update(values.tobytes())
        if is_new.all():
            return ids, Sessions(offsets, items, columns, rows=rows)
        self.hash.update(is_new.tobytes())
        return ids, Sessions(offsets, items, columns, is_new, rows)
