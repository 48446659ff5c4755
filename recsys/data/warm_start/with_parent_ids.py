"""A warm start's dataset, with the items and users of its parent run added."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from recsys.data.arrays import UNKNOWN, Ints, pack
from recsys.data.bars import distinct_bars
from recsys.data.catalogue.table import Catalogue
from recsys.data.dataset import Dataset, visit_shards
from recsys.data.examples import Sessions
from recsys.data.histories import Histories
from recsys.data.manifest import SPLITS, SplitName
from recsys.data.pairs import PAIRS, distinct_pairs, pack_pairs, pair_numbers, unpack_pairs
from recsys.data.shard_file import Shard
from recsys.data.stored.collaborative import CollaborativeIds
from recsys.data.stored.ids import StoredIds
from recsys.data.visit_rows import VisitRows
from recsys.data.vocabulary import Vocabulary
from recsys.data.warm_start.latest_clicks import latest
from recsys.data.warm_start.stored_visits import JoinedVisits


class _Joined(NamedTuple):
    """A joint numbering: the dataset's trained ids, the parent's others, then held-out ones."""

    everything: Vocabulary
    size: int  # the ids that the model has: the first two groups
    of_own: Ints  # the new number of each of the dataset's ids
    of_parent: Ints

    @classmethod
    def of(cls, own: Vocabulary, size: int, parent: Vocabulary) -> Self:
        trained, held_out = Vocabulary(own.ids[:size]), Vocabulary(own.ids[size:])
        added = parent.ids.filter(trained.translate(parent) == UNKNOWN)
        rest = held_out.ids.filter(parent.translate(held_out) == UNKNOWN)
        everything = Vocabulary(pa.concat_arrays([trained.ids, added, rest]))
        return cls(everything, size + len(added), *map(everything.translate, (own, parent)))


def _ids(table: pa.Table) -> Vocabulary:
    return Vocabulary(table["id"].combine_chunks())


@dataclass(frozen=True)
class WithParentIds(Dataset):
    """A dataset whose vocabulary also has the parent run's ids. Its examples are `own`'s."""

    own: Dataset
    parent: StoredIds
    items: _Joined
    users: _Joined | None

    @classmethod
    def of(cls, own: Dataset, parent: StoredIds) -> Self:
        theirs, manifest = parent.vocabularies, own.manifest
        rare = _ids(parent.rare_items())
        unseen = rare.ids.filter(own.all_items.translate(rare) == UNKNOWN)
        every = Vocabulary(pa.concat_arrays([own.all_items.ids, unseen]))
        items, users = _Joined.of(every, manifest.items, theirs.items), None
        items = items._replace(of_own=items.of_own[: len(own.all_items)])
        if theirs.users is not None and manifest.users is not None:
            users = _Joined.of(own.all_users, manifest.users, theirs.users)
        sizes = {"items": items.size, "users": users and users.size}
        manifest = manifest.model_copy(update=sizes)
        return cls(own.path, manifest, own, parent, items, users, copies=own.copies)

    @property
    def all_items(self) -> Vocabulary:
        return self.items.everything

    @property
    def all_users(self) -> Vocabulary:
        assert self.users is not None
        return self.users.everything

    @cached_property
    def catalogue(self) -> Catalogue | None:
        """The parent's catalogue, updated by the dataset's."""
        earlier, newer = self.parent.catalogue, self.own.catalogue
        return earlier.updated(newer) if earlier and newer else earlier or newer

    @property
    def has_catalogue(self) -> bool:
        return self.own.has_catalogue or self.parent.has_catalogue

    def late_items(self) -> pa.Array:
        """The parent's late items and, if nothing is trained, the new or restocked ones."""
        late, earlier, newer = self.parent.late_items(), self.parent.catalogue, self.own.catalogue
        if earlier and newer and not (self.has("train") or self.manifest.options.get("top_items")):
            in_stock_before = Vocabulary(earlier.ids.ids.filter(earlier.in_stock))
            new = newer.ids.ids.filter(in_stock_before.translate(newer.ids) == UNKNOWN)
            late = pa.concat_arrays([late, new.cast(late.type)]).unique()
        return late.filter(self.vocabulary.translate(Vocabulary(late)) == UNKNOWN)

    def bars(self) -> pa.Table:
        return distinct_bars(self.parent.bars(), self.own.bars())

    def item_counts(self) -> Ints:
        """Each item's count in the new examples alone, since negatives are drawn for those."""
        return np.pad(self.own.item_counts(), (0, self.items.size - self.own.manifest.items))

    def all_item_counts(self) -> Ints:
        counts = np.zeros(len(self.all_items), np.int64)
        counts[self.items.of_own] = self.own.all_item_counts()
        counts[self.items.of_parent] += self.parent.item_counts()
        rare = self.parent.rare_items()
        counts[self.all_items.translate(_ids(rare))] += rare["count"].to_numpy()
        return counts

    def sessions(self, shard: Shard, row_group: int) -> Sessions:
        sessions = self.own.sessions(shard, row_group)
        return replace(sessions, items=self.items.of_own[sessions.items])

    def latest_clicks(self) -> pa.Table:
        return latest([self.parent.latest_clicks(), self.own.latest_clicks()])

    def histories(self, *splits: SplitName) -> Histories:
        pairs = self._own_pairs(*splits)
        if "train" in splits:
            pairs = np.concatenate([self._only_parent, pairs])
        return unpack_pairs(pairs, len(self.all_users))

    def low_ratings(self) -> pa.Table:
        """The dataset's low ratings, and the parent's unless the user now likes the item.

        The pairs of the parent's test log join them: those too are neither learned nor recommended.
        """
        assert isinstance(self.parent, CollaborativeIds)
        earlier = pa.concat_tables([self.parent.low_ratings(), self.parent.pairs("tested")])
        liked = self._own_pairs(*SPLITS)
        stands = ~np.isin(pair_numbers(earlier, self.all_users, self.all_items), liked)
        own = self.own.low_ratings().select(PAIRS.names)
        return distinct_pairs(pa.concat_tables([earlier.filter(stands), own]))

    def pairs_outside(self) -> pa.Table:
        assert isinstance(self.parent, CollaborativeIds)
        earlier = self.parent.pairs_outside()  # These stay hidden, even if their item has joined.
        return distinct_pairs(pa.concat_tables([earlier, super().pairs_outside()]))

    @cached_property
    def train_positions(self) -> Ints:
        every = pack_pairs(self.histories("train"))
        return np.flatnonzero(np.isin(every, self._own_pairs("train")))

    @cached_property
    def _only_parent(self) -> Ints:
        """The parent's training pairs that this dataset doesn't have in any split or rating."""
        assert self.users is not None and isinstance(self.parent, CollaborativeIds)
        liked = self._own_pairs(*SPLITS)
        disliked = pair_numbers(self.own.low_ratings(), self.all_users, self.all_items)
        seen, tested = (
            pack(self.users.of_parent[each.rows], self.items.of_parent[each.items])
            for each in (self.parent.histories("seen"), self.parent.histories("tested"))
        )
        return seen[~np.isin(seen, np.concatenate([liked, disliked, tested]))]

    def _own_pairs(self, *splits: SplitName) -> Ints:
        """The packed pairs of these splits of `own`, in the joint numbering."""
        assert self.users is not None
        histories = self.own.histories(*splits)
        return pack(self.users.of_own[histories.rows], self.items.of_own[histories.items])


class WithParentVisits(WithParentIds):
    """A history dataset whose users' timelines begin with those that the parent run has stored."""

    @classmethod
    def of(cls, own: Dataset, parent: StoredIds) -> Self:
        """Count the examples again: a user's first visit here may not be the first of all."""
        view = super().of(own, parent)
        view.manifest.splits = {
            name: split.model_copy(update={"shards": visit_shards(name, view.visit_examples(name))})
            for name, split in own.manifest.splits.items()
        }
        return view

    @property
    def all_users(self) -> Vocabulary:
        return self._joined.users

    @property
    def visit_rows(self) -> VisitRows:
        return self._joined.rows

    def bars(self) -> pa.Table:
        return self._joined.bars

    @cached_property
    def _joined(self) -> JoinedVisits:
        rows, stored = self.own.visit_rows, self.parent.visits()
        assert stored is not None
        rows = replace(rows, item=self.items.of_own[rows.item])
        own = JoinedVisits(rows, self.own.all_users, self.all_items, self.own.bars())
        return own.after(stored, has_times=self.manifest.has_times, learns_again=True)
