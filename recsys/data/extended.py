"""A dataset with the items and users of an earlier run added, for a warm start from that run."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa

from recsys.data.arrays import UNKNOWN, Ints
from recsys.data.dataset import SPLITS, Dataset, Shard, SplitName
from recsys.data.examples import Sessions
from recsys.data.histories import Histories
from recsys.data.run_vocabulary import RunVocabulary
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
        items, users = _Joined.of(own.all_items, manifest.items, theirs.items), None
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
        return np.pad(self.own.item_counts(), (0, self.items.size - self.own.manifest.items))

    def sessions(self, shard: Shard, row_group: int) -> Sessions:
        sessions = self.own.sessions(shard, row_group)
        return replace(sessions, items=self.items.of_own[sessions.items])

    def histories(self, *splits: SplitName) -> Histories:
        earlier = [self._only_earlier["seen"]] * ("train" in splits)
        return self._of_pairs(*earlier, self._own_pairs(self.own.histories(*splits)))

    def disliked(self) -> Histories:
        return self._of_pairs(self._only_earlier["disliked"], self._own_pairs(self.own.disliked()))

    def train_positions(self) -> Ints:
        every, own = self.histories("train"), self._own_pairs(self.own.histories("train"))
        return np.flatnonzero(np.isin((every.rows << 32) + every.items, own))

    def seen_earlier(self, split: SplitName) -> int:
        """How many of the split's interactions the earlier run's data had too."""
        own = self._own_pairs(self.own.histories(split))
        return int(np.isin(own, self._earlier_pairs("seen")).sum())

    @cached_property
    def _only_earlier(self) -> dict[str, Ints]:
        """Where both have a pair, this dataset says whether it trains, tests or is disliked."""
        every = self.own.histories(*SPLITS), self.own.disliked()
        own = np.concatenate([self._own_pairs(each) for each in every])
        pairs = {"seen": self._earlier_pairs("seen"), "disliked": self._earlier_pairs("disliked")}
        return {kind: each[~np.isin(each, own)] for kind, each in pairs.items()}

    def _own_pairs(self, histories: Histories) -> Ints:
        """Each interaction as one number."""
        assert self.users is not None
        return (self.users.of_own[histories.rows] << 32) + self.items.of_own[histories.items]

    def _earlier_pairs(self, kind: Literal["seen", "disliked"]) -> Ints:
        assert self.users is not None
        each = self.earlier.histories(kind)
        return (self.users.of_earlier[each.rows] << 32) + self.items.of_earlier[each.items]

    def _of_pairs(self, *parts: Ints) -> Histories:
        return Histories.of(*np.divmod(np.concatenate(parts), 2**32), len(self.all_users))
