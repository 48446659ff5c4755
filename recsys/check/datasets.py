"""Synthetic datasets, written without DuckDB. Every worker writes the same ones."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from recsys.data.arrays import Ints, changes, offsets_of, ranges, stable_order
from recsys.data.dataset import (
    FORMAT_VERSION,
    ITEMS,
    MANIFEST,
    SPLITS,
    USERS,
    Dataset,
    Manifest,
    Split,
)
from recsys.data.examples import TIMES, Sessions
from recsys.data.options import PrepareOptions
from recsys.data.shard_file import Shard, write_shard
from recsys.data.synthetic import shop
from recsys.data.times import SECOND
from recsys.storage import files

_FILLED = SPLITS[0], SPLITS[-1]
_LANES = 16
_TESTED = 10  # One session or user in ten is tested.


class Clicks(NamedTuple):
    """Synthetic clicks, session by session and in time order."""

    user: Ints
    session: Ints
    item: Ints
    time: Ints

    @classmethod
    def of_shops(cls, sessions: int, shops: int) -> "Clicks":
        """Generate the clicks of several shops, each with its own users and items."""
        log = shop(sessions)
        user, session = log["user_id"].to_numpy(), log["session_id"].to_numpy()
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
    firsts = np.sort(np.unique((clicks.user << 32) + clicks.item, return_index=True)[1])
    rows = firsts[stable_order(clicks.user[firsts])]
    user, item = clicks.user[rows], clicks.item[rows]
    tests = np.roll(changes(user), -1) & ~changes(user) & (user % _TESTED == 0)
    dataset = _begin(clicks, out, "collaborative", users=int(user[-1]) + 1)
    pq.write_table(pa.table({"id": _ids(np.unique(user))}), _file(dataset, USERS))
    for split, own in zip(_FILLED, (~tests, tests), strict=True):
        file = _file(dataset, f"{split}-00.parquet")
        pq.write_table(pa.table({"user": user[own], "item": item[own]}), file)
        shard = Shard(file=file.name, sequences=len(set(user[own])), row_groups=[int(own.sum())])
        dataset.manifest.splits[split].shards.append(shard)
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
    files.write_document(dataset.path / MANIFEST, dataset.manifest, FORMAT_VERSION)
    return dataset


def _file(dataset: Dataset, name: str) -> Path:
    return Path(str(dataset.path), dataset.manifest.content_folder, name)


def _ids(numbers: Ints) -> pa.Array:
    return pa.array(numbers).cast(pa.string())
