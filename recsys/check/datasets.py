"""Synthetic datasets, written without DuckDB. Every worker writes the same ones."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recsys.data.arrays import Ints, changes, offsets_of, pack, ranges, stable_order
from recsys.data.dataset import (
    FORMAT_VERSION,
    ITEMS,
    MANIFEST,
    USERS,
    Dataset,
    split_file,
    visit_shards,
)
from recsys.data.examples import TIMES, Sessions
from recsys.data.manifest import SPLITS, Manifest, Split
from recsys.data.options import PrepareOptions
from recsys.data.shard_file import Shard, write_shard
from recsys.data.synthetic import orders, shop
from recsys.data.times import SECOND
from recsys.storage.documents import write_document

_FILLED = SPLITS[0], SPLITS[-1]
_LANES = 16
_TESTED = 10  # One session, user or row in ten is tested.
_ORDERS_OF_A_USER = 20


class Clicks(NamedTuple):
    """Synthetic clicks, session by session and in time order."""

    user: Ints
    session: Ints
    item: Ints
    time: Ints

    @classmethod
    def of_shops(cls, sessions: int, shops: int) -> "Clicks":
        """Generate the clicks of several shops, each with its own users and items."""
        return cls._of_log(shop(sessions), "session_id", shops)

    @classmethod
    def of_orders(cls, sessions: int, shops: int) -> "Clicks":
        """Generate about that many orders of several shops. Each order is a session."""
        return cls._of_log(orders(sessions // _ORDERS_OF_A_USER), "order_id", shops)

    @classmethod
    def _of_log(cls, log: pa.Table, session_column: str, shops: int) -> "Clicks":
        user, session = log["user_id"].to_numpy(), log[session_column].to_numpy()
        item = log["item_id"].combine_chunks().dictionary_encode().indices.to_numpy()
        item = np.unique(item * shops + user % shops, return_inverse=True)[1]
        user = np.unique(user, return_inverse=True)[1]
        return cls(user, session, item, log["timestamp"].cast(pa.int64()).to_numpy())


def write_sessions(clicks: Clicks, out: Path) -> Dataset:
    offsets = offsets_of(np.bincount(clicks.session))
    numbers = np.arange(len(offsets) - 1)
    tests = numbers % _TESTED == 0
    gaps = np.diff(clicks.time)[~changes(clicks.session)[1:]]
    dataset = _begin(clicks, out, "session", median_gap=float(np.median(gaps)) / SECOND)
    for split, own in zip(_FILLED, (numbers[~tests], numbers[tests]), strict=True):
        for lane in range(_LANES):
            ids = own[lane::_LANES]
            _, rows = ranges(offsets[ids], offsets[ids + 1])
            times = {TIMES: clicks.time[rows]}
            part = Sessions(offsets_of(np.diff(offsets)[ids]), clicks.item[rows], times)
            shard = write_shard(_file(dataset, f"{split}-{lane:02}.parquet"), _ids(ids), part)
            dataset.manifest.splits[split].shards.append(shard)
    return _finish(dataset)


def write_interactions(clicks: Clicks, out: Path) -> Dataset:
    """Write a collaborative dataset, whose test split has some users' last items."""
    firsts = np.sort(np.unique(pack(clicks.user, clicks.item), return_index=True)[1])
    rows = firsts[stable_order(clicks.user[firsts])]
    user, item = clicks.user[rows], clicks.item[rows]
    tests = np.roll(changes(user), -1) & ~changes(user) & (user % _TESTED == 0)
    dataset = _begin(clicks, out, "collaborative", users=int(user[-1]) + 1)
    pq.write_table(pa.table({"id": _ids(np.unique(user))}), _file(dataset, USERS))
    for split, own in zip(_FILLED, (~tests, tests), strict=True):
        file = _file(dataset, split_file(split))
        pq.write_table(pa.table({"user": user[own], "item": item[own]}), file)
        shard = Shard(file=file.name, sequences=len(set(user[own])), row_groups=[int(own.sum())])
        dataset.manifest.splits[split].shards.append(shard)
    return _finish(dataset)


def write_visits(clicks: Clicks, out: Path) -> Dataset:
    """Write a history dataset, whose test split has the latest visits."""
    tests = clicks.time > np.quantile(clicks.time, 1 - 1 / _TESTED)
    options = PrepareOptions.parse({"task": "history", "split": "time"}).model_dump()
    dataset = _begin(clicks, out, "history", options=options, knows_request_time=True)
    pq.write_table(pa.table({"id": _ids(np.unique(clicks.user))}), _file(dataset, USERS))
    rows = pa.table({"user": clicks.user, "item": clicks.item, "time": clicks.time})
    for split, own in zip(_FILLED, (~tests, tests), strict=True):
        pq.write_table(rows.filter(own), _file(dataset, split_file(split)))
        dataset.manifest.splits[split].rows = int(own.sum())
    for split in _FILLED:
        _, examples = dataset.held_out_visits(split)
        dataset.manifest.splits[split].shards = visit_shards(split, examples)
    return _finish(dataset)


def _begin(clicks: Clicks, out: Path, task: str, **facts: Any) -> Dataset:
    counts = np.bincount(clicks.item)
    manifest = Manifest.model_validate(
        {
            "task": task,
            "content_hash": hashlib.sha256(np.stack(clicks).tobytes()).hexdigest(),
            "options": PrepareOptions.parse({"task": task}).model_dump(),
            "columns": {name: name for name in clicks._fields},
            "rows": len(clicks.item),
            "dropped": {},
            "items": len(counts),
            "splits": {name: Split(shards=[], times=None) for name in SPLITS},
            **dict.fromkeys(("gap", "users", "median_gap")),
            **facts,
        }
    )
    (out / manifest.content_folder).mkdir(parents=True)
    dataset = Dataset(out, manifest)
    items = pa.table({"id": _ids(np.arange(len(counts))), "count": counts})
    pq.write_table(items, _file(dataset, ITEMS))
    return dataset


def _finish(dataset: Dataset) -> Dataset:
    write_document(dataset.path / MANIFEST, dataset.manifest, FORMAT_VERSION)
    return dataset


def _file(dataset: Dataset, name: str) -> Path:
    return Path(str(dataset.path), dataset.manifest.content_folder, name)


def _ids(numbers: Ints) -> pa.Array:
    return pa.array(numbers).cast(pa.string())
