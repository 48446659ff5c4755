"""A dataset with the items and users of an earlier run added, for a warm start from that run."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from recsys.data.arrays import UNKNOWN, Ints
from recsys.data.dataset import SPLITS, Dataset, SplitName
from recsys.data.examples import Sessions
from recsys.data.histories import Histories
from recsys.data.latest_clicks import latest
from recsys.data.pairs import PAIRS, distinct_pairs, pair_numbers
from recsys.data.run_vocabulary import RunVocabulary
from recsys.data.shard_file import Shard
from recsys.data.vocabulary import Vocabulary


class _Joined(NamedTuple):
    """The dataset's own vocabulary, the rest of the earlier one, then held-out ids of neither."""

    everything: Vocabulary
    size: int  # of the first two
    of_own: Ints  # the new number of each of the dataset's
    of_earlier: Ints

    @classmethod
    def of(cls, own: Vocabulary, size: int, earlier: Vocabulary) -> Self:
        trained, held_out = Vocabulary(own.ids[:size]), Vocabulary(own.ids[size:])
        added = earlier.ids.filter(trained.translate(earlier) == UNKNOWN)
        rest = held_out.ids.filter(earlier.translate(held_out) == UNKNOWN)
        everything = Vocabulary(pa.concat_arrays([trained.ids, added, rest]))
        return cls(everything, size + len(added), *map(everything.translate, (own, earlier)))


def _ids(table: pa.Table) -> Vocabulary:
    return Vocabulary(table["id"].combine_chunks())


@dataclass(frozen=True)
class Extended(Dataset):
    """The examples are the dataset's alone. A user's earlier items come before its own."""

    own: Dataset
    earlier: RunVocabulary
    items: _Joined
    users: _Joined | None

    @classmethod
    def of(cls, own: Dataset, earlier: RunVocabulary) -> Self:
        theirs, manifest = earlier.vocabularies, own.manifest
        rare = _ids(earlier.rare_items())
        unseen = rare.ids.filter(own.all_items.translate(rare) == UNKNOWN)
        every = Vocabulary(pa.concat_arrays([own.all_items.ids, unseen]))
        items, users = _Joined.of(every, manifest.items, theirs.items), None
        items = items._replace(of_own=items.of_own[: len(own.all_items)])
        if theirs.users is not None and manifest.users is not None:
            users = _Joined.of(own.all_users, manifest.users, theirs.users)
        sizes = {"items": items.size, "users": users and users.size}
        manifest = manifest.model_copy(update=sizes)
        return cls(own.path, manifest, own, earlier, items, users, copies=own.copies)

    @property
    def all_items(self) -> Vocabulary:
        return self.items.everything

    @property
    def all_users(self) -> Vocabulary:
        assert self.users is not None
        return self.users.everything

    def item_counts(self) -> Ints:
        """Of the new examples alone, which are what negatives are drawn for."""
        return np.pad(self.own.item_counts(), (0, self.items.size - self.own.manifest.items))

    def all_item_counts(self) -> Ints:
        counts = np.zeros(len(self.all_items), np.int64)
        counts[self.items.of_own] = self.own.all_item_counts()
        counts[self.items.of_earlier] += self.earlier.item_counts()
        rare = self.earlier.rare_items()
        counts[self.all_items.translate(_ids(rare))] += rare["count"].to_numpy()
        return counts

    def sessions(self, shard: Shard, row_group: int) -> Sessions:
        sessions = self.own.sessions(shard, row_group)
        return replace(sessions, items=self.items.of_own[sessions.items])

    def latest_clicks(self) -> pa.Table:
        return latest([self.earlier.latest_clicks(), self.own.latest_clicks()])

    def histories(self, *splits: SplitName) -> Histories:
        earlier = [self._only_earlier] * ("train" in splits)
        return self._of_pairs(*earlier, self._own_pairs(self.own.histories(*splits)))

    def low_ratings(self) -> pa.Table:
        """The dataset's own, and the earlier ones of pairs that it has no liked row for.

        The pairs of an earlier test log join them: those too are neither learned nor recommended.
        """
        earlier = pa.concat_tables([self.earlier.low_ratings(), self.earlier.pairs("tested")])
        liked = self._own_pairs(self.own.histories(*SPLITS))
        stands = ~np.isin(pair_numbers(earlier, self.all_users, self.all_items), liked)
        own = self.own.low_ratings().select(PAIRS.names)
        return distinct_pairs(pa.concat_tables([earlier.filter(stands), own]))

    @cached_property
    def train_positions(self) -> Ints:
        every, own = self.histories("train"), self._own_pairs(self.own.histories("train"))
        return np.flatnonzero(np.isin((every.rows << 32) + every.items, own))

    @cached_property
    def _only_earlier(self) -> Ints:
        """Where both have a pair, this dataset says whether it trains, tests or is disliked."""
        assert self.users is not None
        liked = self._own_pairs(self.own.histories(*SPLITS))
        disliked = pair_numbers(self.own.low_ratings(), self.all_users, self.all_items)
        seen, tested = (
            (self.users.of_earlier[each.rows] << 32) + self.items.of_earlier[each.items]
            for each in (self.earlier.histories("seen"), self.earlier.histories("tested"))
        )
        return seen[~np.isin(seen, np.concatenate([liked, disliked, tested]))]

    def _own_pairs(self, histories: Histories) -> Ints:
        """Each interaction as one number."""
        assert self.users is not None
        return (self.users.of_own[histories.rows] << 32) + self.items.of_own[histories.items]

    def _of_pairs(self, *parts: Ints) -> Histories:
        return Histories.of(*np.divmod(np.concatenate(parts), 2**32), len(self.all_users))
