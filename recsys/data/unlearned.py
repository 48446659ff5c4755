"""A dataset with only those examples of a held-out split that some models have not learned."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from recsys.data.arrays import Ints
from recsys.data.dataset import Dataset, SplitName
from recsys.data.examples import Sessions
from recsys.data.histories import Histories
from recsys.data.learned import Learned
from recsys.data.pairs import pair_numbers
from recsys.data.shard_file import Shard


@dataclass(frozen=True)
class Unlearned(Dataset):
    """A learned click stays in its session's prefixes, and a learned item in its user's history.

    The manifest is that of `own`, so it counts the learned examples too.
    """

    own: Dataset
    split: SplitName
    learned: Sequence[Learned]
    later_only: bool = False  # whether it also lacks the unlearned sessions of the models' time

    @classmethod
    def of(cls, own: Dataset, split: SplitName, learned: Sequence[Learned]) -> Self:
        """Of sessions that repeat the models' log, only the later ones stay.

        The others that were not learned are those that filters left out, and no fair sample.
        """
        rest = cls(own.path, own.manifest, own, split, learned, copies=own.copies)
        is_whole = rest.examples == own.manifest.splits[split].examples
        return rest if is_whole else replace(rest, later_only=True)

    @cached_property
    def examples(self) -> int:
        """How many are left in the split."""
        if self.manifest.task == "collaborative":
            return len(self.histories(self.split).items)
        if not self._overlapping:
            return self.manifest.splits[self.split].examples
        return sum(len(part.targets()[1]) for part in self.sessions_of(self.split))

    def sessions(self, shard: Shard, row_group: int) -> Sessions:
        sessions = self.own.sessions(shard, row_group)
        for learned in self._overlapping:
            is_new = learned.is_new(sessions, self.all_items)
            if self.later_only:
                is_new &= ~np.repeat(learned.is_earlier(sessions), np.diff(sessions.offsets))
            if sessions.is_new is not None:
                is_new &= sessions.is_new
            sessions = replace(sessions, is_new=is_new)
        return sessions

    def histories(self, *splits: SplitName) -> Histories:
        held_out = _pairs(self.own.histories(self.split))
        is_learned = np.isin(held_out, self._learned_pairs)
        parts = [_pairs(self.own.histories(*(name for name in splits if name != self.split)))]
        if "train" in splits:
            parts.append(held_out[is_learned])
        if self.split in splits:
            parts.append(held_out[~is_learned])
        return Histories.of(*np.divmod(np.concatenate(parts), 2**32), len(self.all_users))

    @cached_property
    def _overlapping(self) -> list[Learned]:
        """The models that have learned clicks from the split's time, or from a later one."""
        span = self.manifest.splits[self.split].times
        return [each for each in self.learned if span and each.reaches(span[0])]

    @cached_property
    def _learned_pairs(self) -> Ints:
        tables = (each.pairs for each in self.learned if each.pairs is not None)
        return np.concatenate([pair_numbers(t, self.all_users, self.all_items) for t in tables])


def _pairs(histories: Histories) -> Ints:
    """Each interaction as one number."""
    return (histories.rows << 32) + histories.items
