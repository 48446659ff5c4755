"""A prepared dataset on disk. `docs/data.md` describes the format."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from recsys import files
from recsys.data.arrays import Ints
from recsys.data.examples import Sessions
from recsys.data.histories import Histories
from recsys.data.train_data import TrainData
from recsys.data.vocabulary import Vocabularies, Vocabulary
from recsys.errors import InputError
from recsys.files import Place

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
ITEMS = "items.parquet"
USERS = "users.parquet"
DISLIKED = "disliked.parquet"
CONTENT = re.compile("content-[0-9a-f]{16}")

SplitName = Literal["train", "valid", "test"]
SPLITS: tuple[SplitName, ...] = ("train", "valid", "test")
HELD_OUT = SPLITS[1:]


class Shard(BaseModel):
    file: str
    sequences: int  # sessions or users
    row_groups: list[int]  # the examples in each

    @property
    def examples(self) -> int:
        return sum(self.row_groups)


class Split(BaseModel):
    shards: list[Shard]
    times: tuple[int, int] | None  # of the first and the last click
    repeats: int = 0  # targets that their session already has
    unknown_targets: int = 0
    unknown_users: int = 0  # examples of a user who is not in the training split

    @property
    def sequences(self) -> int:
        return sum(shard.sequences for shard in self.shards)

    @property
    def examples(self) -> int:
        return sum(shard.examples for shard in self.shards)


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    task: str
    content_hash: str
    options: dict[str, Any]
    columns: dict[str, str | None]
    gap: str | None  # that sessions were cut at
    rows: int
    dropped: dict[str, int]
    items: int
    users: int | None
    median_gap: float | None
    splits: dict[SplitName, Split]

    @property
    def has_times(self) -> bool:
        return self.columns["time"] is not None

    @property
    def content_folder(self) -> str:
        return "content-" + self.content_hash[:16]


@dataclass(frozen=True)
class Dataset:
    path: Place
    manifest: Manifest

    @classmethod
    def open(cls, path: Place) -> "Dataset":
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if not (path / MANIFEST).is_file():
            raise InputError(
                f"{path} is not a dataset: it has no {MANIFEST}. Make one with `recsys prepare`."
            )
        with files.reading(path / MANIFEST):
            return cls(path, Manifest(**files.read_json(path / MANIFEST, FORMAT_VERSION)))

    def has(self, split: SplitName) -> bool:
        return bool(self.manifest.splits[split].shards)

    @property
    def all_items(self) -> Vocabulary:
        """Every item that the shards name: the vocabulary, then those outside it."""
        return Vocabulary(self._items["id"].combine_chunks())

    @property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.all_items.ids[: self.manifest.items])

    @property
    def all_users(self) -> Vocabulary:
        """The users who have a training interaction, then the others."""
        return Vocabulary(self._whole(USERS)["id"].combine_chunks())

    @cached_property
    def vocabularies(self) -> Vocabularies:
        users = self.manifest.users
        return Vocabularies(
            self.vocabulary, None if users is None else Vocabulary(self.all_users.ids[:users])
        )

    def item_counts(self) -> Ints:
        return self._items["count"].to_numpy()[: self.manifest.items].copy()

    def train_positions(self) -> Ints:
        """Of a collaborative dataset's examples, among the interactions of `train_data`."""
        return np.arange(self.manifest.splits["train"].examples)

    def train_data(self) -> TrainData:
        counts = self.item_counts()
        if self.manifest.median_gap is None:
            return TrainData(counts, histories=self.histories("train")[: self.manifest.users])
        gap, has_times = self.manifest.median_gap, self.manifest.has_times
        return TrainData(counts, gap, has_times=has_times, sessions=self.train_sessions)

    def train_sessions(self) -> Iterator[Sessions]:
        for shard in self.manifest.splits["train"].shards:
            yield from (self.sessions(shard, group) for group in range(len(shard.row_groups)))

    def histories(self, *splits: SplitName) -> Histories:
        """Of each of `all_users`, over these splits of a collaborative dataset."""
        shards = [shard for split in splits for shard in self.manifest.splits[split].shards]
        return self._histories([shard.file for shard in shards])

    def disliked(self) -> Histories:
        """Of each of `all_users`, the items that `--min-rating` left out."""
        exists = (self.path / self.manifest.content_folder / DISLIKED).exists()
        return self._histories([DISLIKED] * exists)

    def sessions(self, shard: Shard, row_group: int) -> Sessions:
        table = self._read(shard, row_group, ["items", "times"])
        items, times = (column.combine_chunks() for column in table.columns)
        return Sessions(
            offsets=items.offsets.to_numpy().astype(np.int64),
            items=items.values.to_numpy().astype(np.int64),
            times=times.values.to_numpy(),
        )

    def session_ids(self, shard: Shard, row_group: int) -> pa.Array:
        return self._read(shard, row_group, ["session"])["session"].combine_chunks()

    def _read(self, shard: Shard, row_group: int, columns: list[str]) -> pa.Table:
        return files.read_parquet(
            self.path / self.manifest.content_folder / shard.file,
            lambda file: file.read_row_group(row_group, columns, use_threads=False),
        )

    @cached_property
    def _items(self) -> pa.Table:
        return self._whole(ITEMS)

    def _histories(self, names: list[str]) -> Histories:
        pairs = [np.array([column.to_numpy() for column in self._whole(n).columns]) for n in names]
        user, item = np.hstack([np.zeros((2, 0), np.int64), *pairs])
        return Histories.of(user, item, len(self.all_users))

    def _whole(self, name: str) -> pa.Table:
        return files.read_table(self.path / self.manifest.content_folder / name)
