"""A dataset's held-out splits as training data, to fine-tune a run on after it is scored."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from recsys.data.arrays import Bools, Ints, offsets_of, ranges
from recsys.data.catalogue.table import Catalogue
from recsys.data.dataset import Dataset, visit_shards
from recsys.data.examples import Sessions
from recsys.data.histories import Histories
from recsys.data.manifest import SPLITS, Split, SplitName
from recsys.data.shard_file import Shard
from recsys.data.visit_rows import EARLIER, TRAIN, VisitRows
from recsys.data.vocabulary import Vocabulary
from recsys.data.warm_start.latest_clicks import latest


@dataclass(frozen=True)
class CatchUpData(Dataset, ABC):
    """The held-out splits of the dataset `own`, presented as training data.

    Items and users keep their numbers. Those that only the held-out splits have follow them.
    """

    own: Dataset
    learned: tuple[SplitName, ...]  # the splits of `own` that it trains on
    counts_all: bool  # whether `train_data` also has the training split of `own`
    items: Ints  # the new number of each of `own.all_items`
    users: Ints | None
    counts: Ints  # of each item, by the new numbers
    totals: Ints  # of each item in all that is learned, by the old numbers

    @classmethod
    def of(cls, own: Dataset, *, counts_all: bool) -> Self | None:
        """The view, or None if it is empty. A separate test log is never learned from."""
        learned = tuple(filter(own.has_rows, own.manifest.learnable_held_out))
        if not learned:
            return None
        counts = cls._count_items(own, learned)
        totals = counts + own.all_item_counts()
        is_known = _admitted(own, totals)
        items, users = _known_first(is_known), None
        counts = (totals if counts_all else counts)[is_known]
        sizes = {"items": len(counts)}
        if own.manifest.users is not None:
            histories = own.histories(*learned)
            is_active = np.arange(len(histories)) < own.manifest.users
            is_active[histories.rows[is_known[histories.items]]] = True
            users, sizes["users"] = _known_first(is_active), int(is_active.sum())
        digest = hashlib.sha256(f"held out of {own.manifest.content_hash}".encode()).hexdigest()
        splits = {name: Split(shards=[], times=None) for name in SPLITS}
        manifest = own.manifest.model_copy(
            update={**sizes, "content_hash": digest, "splits": splits}
        )
        view = cls(own.path, manifest, own, learned, counts_all, items, users, counts, totals)
        splits["train"] = view._training_split()
        return view if splits["train"].shards else None

    @property
    def all_items(self) -> Vocabulary:
        return Vocabulary(self.own.all_items.ids.take(np.argsort(self.items)))

    @property
    def all_users(self) -> Vocabulary:
        assert self.users is not None
        return Vocabulary(self.own.all_users.ids.take(np.argsort(self.users)))

    @cached_property
    def catalogue(self) -> Catalogue | None:
        return self.own.catalogue

    @property
    def has_catalogue(self) -> bool:
        return self.own.has_catalogue

    def late_items(self) -> pa.Array:
        return self.own.late_items()

    def bars(self) -> pa.Table:
        return self.own.bars()

    def item_counts(self) -> Ints:
        return self.counts

    def all_item_counts(self) -> Ints:
        return self.totals[np.argsort(self.items)]

    def fetch(self, shards: Iterable[Shard]) -> None:
        self.own.fetch(shards)

    @cached_property
    def _own_shards(self) -> dict[str, Shard]:
        splits = self.own.manifest.splits
        return {shard.file: shard for name in self.learned for shard in splits[name].shards}

    def _training_split(self) -> Split:
        shards = [each for each in self._training_shards() if each.examples]
        splits = [self.own.manifest.splits[name] for name in SPLITS[:1] + self.learned]
        times = [time for split in splits for time in split.times or ()]
        began = max(filter(None, (split.last_start for split in splits)), default=None)
        span = (min(times), max(times)) if times else None
        return Split(shards=shards, times=span, last_start=began)

    @staticmethod
    @abstractmethod
    def _count_items(own: Dataset, splits: tuple[SplitName, ...]) -> Ints:
        """How often these splits have each of `own.all_items`."""

    @abstractmethod
    def _training_shards(self) -> list[Shard]:
        """The held-out shards, with their examples counted again."""


class CatchUpSessions(CatchUpData):
    def sessions(self, shard: Shard, row_group: int) -> Sessions:
        """Read sessions without the items that stay unknown, and drop those left too short."""
        sessions = self.own.sessions(self._own_shards[shard.file], row_group)
        items = self.items[sessions.items]
        session, _ = ranges(sessions.offsets[:-1], sessions.offsets[1:])
        is_kept = items < self.manifest.items
        lengths = np.bincount(session[is_kept], minlength=len(sessions))
        is_kept &= lengths[session] > 1
        return replace(sessions, items=items).with_clicks(is_kept, offsets_of(lengths[lengths > 1]))

    def train_parts(self) -> list[Dataset]:
        return [self.own, self] if self.counts_all else [self]

    def train_sessions(self) -> Iterator[Sessions]:
        if self.counts_all:
            yield from self.own.train_sessions()
        yield from filter(len, super().train_sessions())

    def latest_clicks(self) -> pa.Table:
        return latest([self.own.latest_clicks(), super().latest_clicks()])

    @staticmethod
    def _count_items(own: Dataset, splits: tuple[SplitName, ...]) -> Ints:
        counts = np.zeros(len(own.all_items), np.int64)
        for split in splits:
            for sessions in own.sessions_of(split):
                np.add.at(counts, sessions.items, 1)
        return counts

    def _training_shards(self) -> list[Shard]:
        shards = self._own_shards.values()
        return [each.model_copy(update={"row_groups": self._sizes(each)}) for each in shards]

    def _sizes(self, shard: Shard) -> list[int]:
        parts = (self.sessions(shard, group) for group in range(len(shard.row_groups)))
        return [len(part.targets()[1]) for part in parts]


class CatchUpInteractions(CatchUpData):
    def histories(self, *splits: SplitName) -> Histories:
        """The users' items. The training split has all that is learned, since a graph needs it."""
        own: list[SplitName] = ["train", *self.learned] if "train" in splits else []
        if "test" in splits and "test" not in self.learned:
            own.append("test")
        return self._renumbered(self.own.histories(*own))

    def interactions(self, split: SplitName) -> Iterator[pa.Table]:
        for name in SPLITS[:1] + self.learned if split == "train" else ():
            yield from self.own.interactions(name)

    def low_ratings(self) -> pa.Table:
        return self.own.low_ratings()

    def pairs_outside(self) -> pa.Table:
        return self.own.pairs_outside()

    @cached_property
    def train_positions(self) -> Ints:
        """The positions of the held-out items, which end each user's history."""
        every, earlier = self.histories("train"), self._renumbered(self.own.histories("train"))
        return ranges(every.offsets[:-1] + earlier.lengths, every.offsets[1:])[1]

    def _renumbered(self, histories: Histories) -> Histories:
        assert self.users is not None
        user, item = self.users[histories.rows], self.items[histories.items]
        is_known = item < self.manifest.items
        return Histories.of(user[is_known], item[is_known], len(self.users))

    @staticmethod
    def _count_items(own: Dataset, splits: tuple[SplitName, ...]) -> Ints:
        return np.bincount(own.histories(*splits).items, minlength=len(own.all_items))

    def _training_shards(self) -> list[Shard]:
        first = next(iter(self._own_shards.values()))
        return [first.model_copy(update={"row_groups": [len(self.train_positions)]})]


class CatchUpVisits(CatchUpData):
    @property
    def all_users(self) -> Vocabulary:
        return self.own.all_users

    @cached_property
    def visit_rows(self) -> VisitRows:
        """The held-out visits are the examples, and the training split's are their input."""
        rows = self.own.visit_rows
        rows = rows[rows.split <= SPLITS.index(self.learned[-1])]
        split = np.where(rows.split > TRAIN, TRAIN, EARLIER)
        return replace(rows, item=self.items[rows.item], split=split)

    @staticmethod
    def _count_items(own: Dataset, splits: tuple[SplitName, ...]) -> Ints:
        is_counted = np.isin(own.visit_rows.split, [SPLITS.index(split) for split in splits])
        return np.bincount(own.visit_rows.item[is_counted], minlength=len(own.all_items))

    def _training_shards(self) -> list[Shard]:
        return visit_shards("train", self.visit_examples("train"))


def _admitted(dataset: Dataset, counts: Ints) -> Bools:
    """Which items the model gets: those it has, and those that now pass the dataset's filters."""
    options, size = dataset.manifest.options, dataset.manifest.items
    least = max(options["min_item_count"], options["k_core"], 1)
    new = size + np.flatnonzero(counts[size:] >= least)
    if options["top_items"]:
        new = new[np.argsort(-counts[new], kind="stable")[: max(options["top_items"] - size, 0)]]
    is_known = np.arange(len(counts)) < size
    is_known[new] = True
    return is_known


def _known_first(is_known: Bools) -> Ints:
    """Renumber so that the known come first. Both groups keep their order."""
    return np.where(is_known, is_known.cumsum(), is_known.sum() + (~is_known).cumsum()) - 1
