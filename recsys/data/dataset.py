"""A prepared dataset on disk. `docs/data.md` describes the format."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.core.errors import InputError
from recsys.data.actions import ACTIONS, IS_TARGET, check_actions, renumber_actions
from recsys.data.arrays import UNKNOWN, Ints, check_numbers
from recsys.data.bars import BARRED, BARS
from recsys.data.catalogue.table import CATALOGUE, Catalogue
from recsys.data.copies import Copies
from recsys.data.examples import TIMES, ClickColumns, Sessions
from recsys.data.histories import Histories
from recsys.data.manifest import SPLITS, Manifest, SplitName
from recsys.data.pairs import PAIRS, pair_ids, pair_numbers, unpack_pairs
from recsys.data.shard_file import Shard, read_sessions
from recsys.data.visit_rows import EARLIER, TRAIN, VisitRows
from recsys.data.visits import Timelines, VisitExamples
from recsys.data.vocabulary import Vocabularies, Vocabulary
from recsys.data.warm_start.latest_clicks import CLICKS, latest
from recsys.storage import files
from recsys.storage.documents import read_document
from recsys.storage.files import StoragePath
from recsys.storage.parquet import as_parquet

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
ITEMS = "items.parquet"
USERS = "users.parquet"
DISLIKED = "disliked.parquet"
CONTENT = re.compile("content-[0-9a-f]{16}")


def split_file(split: SplitName) -> str:
    """The file name of a split in a collaborative or history dataset."""
    return f"{split}-00.parquet"


def visit_shards(split: SplitName, examples: VisitExamples) -> list[Shard]:
    """Describe a history split's examples: as one shard or, if it has none, as no shard."""
    if not (users := len(np.unique(examples.start))):
        return []
    return [Shard(file=split_file(split), sequences=users, row_groups=[len(examples)])]


@dataclass(frozen=True)
class Dataset:
    path: StoragePath
    manifest: Manifest
    copies: Copies = field(default_factory=Copies, kw_only=True, compare=False, repr=False)
    # The event types as the files index them, if `with_actions` has re-indexed them.
    stored_actions: Sequence[str] | None = field(default=None, kw_only=True)

    @classmethod
    def open(cls, path: StoragePath) -> "Dataset":
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if not (path / MANIFEST).is_file():
            raise InputError(
                f"{path} is not a dataset: it has no {MANIFEST}. Make one with `recsys prepare`."
            )
        return cls(path, read_document(path / MANIFEST, Manifest, FORMAT_VERSION))

    def with_actions(self, actions: Sequence[str]) -> "Dataset":
        """Return a view of this dataset with its event types indexed as in `actions`."""
        if list(actions) == self.manifest.actions:
            return self
        manifest = self.manifest.model_copy(update={"actions": list(actions)})
        return replace(self, manifest=manifest, stored_actions=self._actions_in_files)

    @cached_property
    def catalogue(self) -> Catalogue | None:
        """Every row of the catalogue, whether or not the vocabulary has its item."""
        if self.manifest.catalogue is None:
            return None
        with self._with_repair_advice():
            return Catalogue.read(self._content / CATALOGUE)

    @property
    def has_catalogue(self) -> bool:
        return self.manifest.catalogue is not None

    def pairs_outside(self) -> pa.Table:
        """Return the user-item pairs, of any split, whose item is outside the vocabulary."""
        own = self.histories(*SPLITS)
        outside = own.items >= self.manifest.items
        return pair_ids(own.rows[outside], own.items[outside], self.all_users, self.all_items)

    def late_items(self) -> pa.Array:
        """Return the catalogue items that were added by a warm start with nothing to train on."""
        return self.all_items.ids[:0]

    def bars(self) -> pa.Table:
        """The barring events of a dataset of users, as a table of `BARS`."""
        if not self.manifest.bars:
            return BARS.empty_table()
        with self._file(BARRED) as file:
            return file.read(use_threads=False).cast(BARS)

    def has(self, split: SplitName) -> bool:
        return bool(self.manifest.splits[split].shards)

    def has_rows(self, split: SplitName) -> bool:
        """Whether a split has any row. Users' first visits are rows, but no examples."""
        return self.has(split) or self.manifest.splits[split].rows > 0

    def fetch(self, shards: Iterable[Shard]) -> None:
        """Download shards from an object store in parallel, before they are read one by one."""
        with self._with_repair_advice():
            self.copies.fetch(self._content / shard.file for shard in shards)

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
        return Vocabulary(self._ids(USERS, self.manifest.users or 0)["id"].combine_chunks())

    @cached_property
    def vocabularies(self) -> Vocabularies:
        users = self.manifest.users
        return Vocabularies(
            self.vocabulary, None if users is None else Vocabulary(self.all_users.ids[:users])
        )

    def item_counts(self) -> Ints:
        return self._items["count"].to_numpy()[: self.manifest.items].copy()

    def all_item_counts(self) -> Ints:
        """Each of `all_items`' count in the training data, including that of parent runs."""
        return self._items["count"].to_numpy()

    def total_counts(self) -> Ints:
        """`all_item_counts` for the vocabulary only. An item with 0 is a cold-start item."""
        return self.all_item_counts()[: self.manifest.items].copy()

    @cached_property
    def train_positions(self) -> Ints:
        """The positions of the examples among the interactions of the training histories."""
        return np.arange(self.manifest.splits["train"].examples)

    @cached_property
    def statistics(self) -> dict[Any, Any]:
        """The cache of `Statistics`, which all the models fitted to this dataset share."""
        return {}

    def train_parts(self) -> list["Dataset"]:
        """The datasets whose training splits make up the `train_sessions`, oldest first."""
        return [self]

    def train_sessions(self) -> Iterator[Sessions]:
        return self.sessions_of("train")

    def sessions_of(self, split: SplitName) -> Iterator[Sessions]:
        """The sessions of a split's own shards, a row group at a time."""
        self.fetch(shards := self.manifest.splits[split].shards)
        for shard in shards:
            yield from (self.sessions(shard, group) for group in range(len(shard.row_groups)))

    def latest_clicks(self) -> pa.Table:
        """Return the latest training clicks, as `CLICKS`."""
        ids, parts = self.all_items.ids, self.sessions_of("train")
        return latest(pa.table([ids.take(p.items), p.times], schema=CLICKS) for p in parts)

    def histories(self, *splits: SplitName) -> Histories:
        """The items of each of `all_users` in these splits of a collaborative dataset."""
        shards = [shard for split in splits for shard in self.manifest.splits[split].shards]
        return self._histories(shards)

    @cached_property
    def visit_rows(self) -> VisitRows:
        """The rows of a history dataset, as numbers of `all_users` and `all_items`."""
        parts, users = [np.zeros((4, 0), np.int64)], len(self.all_users)
        events: dict[str, list[np.ndarray]] = {}
        for split in filter(self.has_rows, SPLITS):
            with self._file(split_file(split)) as file:
                table = file.read(use_threads=False)
                if len(table) != self.manifest.splits[split].rows:
                    raise ValueError("it has other rows than the manifest says.")
                user = check_numbers(table["user"].to_numpy(), users)
                item = check_numbers(table["item"].to_numpy(), len(self._items))
                time = table["time"].to_numpy() if self.manifest.has_times else 0 * user
                parts.append(np.array([user, item, time, np.full(len(user), SPLITS.index(split))]))
                for name in filter(table.column_names.__contains__, (ACTIONS, IS_TARGET)):
                    events.setdefault(name, []).append(table[name].to_numpy())
                    if name == ACTIONS:
                        check_actions(events[name][-1], self._actions_in_files)
        user, item, time, number = np.hstack(parts).astype(np.int64, copy=False)
        columns = self._with_own_actions(
            {n: np.concatenate(each) for n, each in events.items()}, user
        )
        steps = self.manifest.options["split"] != "time"
        rows = VisitRows(user, item, time, number, users, steps, columns)
        return rows if self.manifest.has_times else rows.timed_by_position()

    def timelines(self, *splits: SplitName) -> Timelines:
        """The visits of each of `all_users` in these splits. A parent run's are in "train"."""
        rows, wanted = self.visit_rows, [SPLITS.index(split) for split in splits]
        return rows[np.isin(np.where(rows.split == EARLIER, TRAIN, rows.split), wanted)].timelines()

    @cached_property
    def training_visits(self) -> tuple[Timelines, VisitExamples]:
        """A history model's training timelines, and the examples that index into them."""
        rows = self.visit_rows.learnable(self.manifest.items)
        return rows.examples(TRAIN, knows_time=bool(self.manifest.knows_request_time))

    def held_out_visits(
        self, split: SplitName, numbers: Ints | None = None
    ) -> tuple[Timelines, VisitExamples]:
        """Return the timelines of all splits, and one split's examples, which index into them.

        `numbers` maps `all_items` to a model's indices, which also order the items within a visit.
        """
        rows, knows_time = self.visit_rows, bool(self.manifest.knows_request_time)
        if numbers is not None:
            rows = replace(rows, item=numbers[rows.item])
        return rows.examples(SPLITS.index(split), knows_time=knows_time)

    def visit_examples(self, split: SplitName) -> VisitExamples:
        return (self.training_visits if split == "train" else self.held_out_visits(split))[1]

    def disliked(self) -> Histories:
        """The `low_ratings` of each of `all_users`, as numbers of `all_items`."""
        pairs = pair_numbers(self.low_ratings(), self.all_users, self.all_items)
        return unpack_pairs(pairs[pairs != UNKNOWN], len(self.all_users))

    def low_ratings(self) -> pa.Table:
        """The `user` and `item` ids of pairs that are never learned or recommended, and any `time`.

        They are those that `--min-rating` or a filter such as `--k-core` left out.
        """
        if not (self._content / DISLIKED).exists():
            return PAIRS.empty_table()
        return self._by_id(DISLIKED)

    def interactions(self, split: SplitName) -> Iterator[pa.Table]:
        """A collaborative split's `user` and `item` ids, and any `time`, a shard at a time."""
        return (self._by_id(shard.file) for shard in self.manifest.splits[split].shards)

    def stores_times(self) -> bool:
        """Whether each training row has its time. Format 1 has none for interactions."""
        with self._file(self.manifest.splits["train"].shards[0].file) as file:
            return self.manifest.has_times and bool({"time", TIMES} & {*file.schema_arrow.names})

    def sessions(self, shard: Shard, row_group: int) -> Sessions:
        with self._file(shard.file) as file:
            sessions = read_sessions(file, row_group)
            examples = len(sessions.items) - len(sessions)
            if sessions.is_new is not None or IS_TARGET in sessions.columns:
                examples = len(sessions.targets()[1])
            if examples != shard.row_groups[row_group]:
                raise ValueError("it has other examples than the manifest says.")
            check_numbers(sessions.items, len(self._items))
            if ACTIONS in sessions.columns:
                check_actions(sessions.columns[ACTIONS], self._actions_in_files)
            return replace(
                sessions, columns=self._with_own_actions(sessions.columns, sessions.items)
            )

    def session_ids(self, shard: Shard, row_group: int) -> pa.Array:
        with self._file(shard.file) as file:
            table = file.read_row_group(row_group, ["session"], use_threads=False)
            return table["session"].combine_chunks()

    @property
    def _content(self) -> StoragePath:
        return self.path / self.manifest.content_folder

    @property
    def _actions_in_files(self) -> Sequence[str]:
        return self.manifest.actions if self.stored_actions is None else self.stored_actions

    def _with_own_actions(self, columns: ClickColumns, items: Ints) -> ClickColumns:
        if self.stored_actions is None:
            return columns
        return renumber_actions(columns, len(items), self.stored_actions, self.manifest.actions)

    @cached_property
    def _items(self) -> pa.Table:
        return self._ids(ITEMS, self.manifest.items, "count")

    def _ids(self, name: str, least: int, *more: str) -> pa.Table:
        with self._file(name) as file:
            if len(table := file.read(use_threads=False).select(["id", *more])) < least:
                raise ValueError("it has fewer rows than the manifest says.")
            return table

    def _by_id(self, name: str) -> pa.Table:
        """Read a file of pairs as ids, whether it stores ids or numbers."""
        users, items = (
            Vocabulary(self._ids(each, 0)["id"].combine_chunks()) for each in (USERS, ITEMS)
        )
        with self._file(name) as file:
            table = file.read(use_threads=False)
            if pa.types.is_integer(table["user"].type):
                pairs = pair_ids(table["user"].to_numpy(), table["item"].to_numpy(), users, items)
            else:
                pairs = table.select(PAIRS.names).cast(PAIRS)
            if "time" in table.column_names:
                return pairs.append_column("time", table["time"])
            return pairs

    def _histories(self, shards: list[Shard]) -> Histories:
        pairs, users = [np.zeros((2, 0), np.int64)], len(self.all_users)
        for shard in shards:
            with self._file(shard.file) as file:
                table = file.read(PAIRS.names, use_threads=False)
                if len(table) != shard.examples:
                    raise ValueError("it has other examples than the manifest says.")
                user, item = (column.to_numpy() for column in table.columns)
                pairs.append(
                    np.array([check_numbers(user, users), check_numbers(item, len(self._items))])
                )
        user, item = np.hstack(pairs)
        return Histories.of(user, item, users)

    @contextmanager
    def _file(self, name: str) -> Iterator[Any]:
        """Open a `ParquetFile`. An error in the block is reported as damage to the file."""
        path = self._content / name
        with self._with_repair_advice(), files.reading(path), self.copies.open(path) as file:
            yield as_parquet(file)

    @contextmanager
    def _with_repair_advice(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            advice = f"If the dataset is damaged, delete {self.path} and prepare it again."
            raise InputError(f"{error}\n{advice}") from error
