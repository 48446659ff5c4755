"""A dataset without the examples that some models have learned, to test those models fairly."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from recsys.data.arrays import Ints
from recsys.data.bars import distinct_bars
from recsys.data.dataset import Dataset
from recsys.data.examples import Sessions
from recsys.data.histories import Histories
from recsys.data.manifest import SPLITS, SplitName
from recsys.data.pairs import pack_pairs, pair_numbers, unpack_pairs
from recsys.data.shard_file import Shard
from recsys.data.visit_rows import VisitRows
from recsys.data.vocabulary import Vocabulary
from recsys.data.warm_start.learned_rows import LearnedRows
from recsys.data.warm_start.stored_visits import JoinedVisits


@dataclass(frozen=True)
class UnlearnedExamples(Dataset, ABC):
    """A view of one held-out split of `own`. Its manifest still counts the learned examples."""

    own: Dataset
    split: SplitName
    learned: Sequence[LearnedRows]

    @classmethod
    def of(cls, own: Dataset, split: SplitName, learned: Sequence[LearnedRows]) -> Self:
        return cls(own.path, own.manifest, own, split, learned, copies=own.copies)

    @property
    @abstractmethod
    def examples(self) -> int:
        """How many examples are left in the split."""

    @property
    def left_out(self) -> int:
        """How many of the split's examples were learned."""
        return self.manifest.splits[self.split].examples - self.examples

    def refusal(self, who: str) -> str | None:
        """The error if no example is left, or None if the learned ones are then scored instead."""
        return None


@dataclass(frozen=True)
class UnlearnedSessions(UnlearnedExamples):
    """A learned click is no target, but stays in its session's prefixes."""

    later_only: bool = False  # whether to drop all sessions from the models' training period

    @classmethod
    def of(cls, own: Dataset, split: SplitName, learned: Sequence[LearnedRows]) -> Self:
        """If the split overlaps the models' log, keep only the sessions that come after that log.

        The unlearned sessions within that period are those that filters dropped: a biased sample.
        """
        rest = super().of(own, split, learned)
        is_whole = rest.examples == own.manifest.splits[split].examples
        return rest if is_whole else replace(rest, later_only=True)

    @cached_property
    def examples(self) -> int:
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

    @cached_property
    def _overlapping(self) -> list[LearnedRows]:
        """The models that have learned clicks from the split's time, or from a later one."""
        span = self.manifest.splits[self.split].times
        return [each for each in self.learned if span and each.reaches(span[0])]


class UnlearnedInteractions(UnlearnedExamples):
    """A learned interaction is no target, but joins its user's training history."""

    @cached_property
    def examples(self) -> int:
        return len(self.histories(self.split).items)

    def refusal(self, who: str) -> str:
        return f"Every interaction of this {self.split} split is in the data of {who}."

    def bars(self) -> pa.Table:
        return distinct_bars(self.own.bars(), *(each.bars for each in self.learned))

    def histories(self, *splits: SplitName) -> Histories:
        held_out = pack_pairs(self.own.histories(self.split))
        is_learned = np.isin(held_out, self._learned_pairs)
        others = (name for name in splits if name != self.split)
        parts = [pack_pairs(self.own.histories(*others))]
        if "train" in splits:
            parts.append(held_out[is_learned])
        if self.split in splits:
            parts.append(held_out[~is_learned])
        return unpack_pairs(np.concatenate(parts), len(self.all_users))

    @cached_property
    def _learned_pairs(self) -> Ints:
        tables = (each.pairs for each in self.learned if each.pairs is not None)
        return np.concatenate([pair_numbers(t, self.all_users, self.all_items) for t in tables])


class UnlearnedVisits(UnlearnedExamples):
    """The models' stored visits are input to the later ones, and a learned visit is no target."""

    @classmethod
    def of(cls, own: Dataset, split: SplitName, learned: Sequence[LearnedRows]) -> Self:
        """Build the view for scoring `learned[0]`, with request times only if it trained so."""
        knows_time = own.manifest.knows_request_time and learned[0].knows_request_time
        manifest = own.manifest.model_copy(update={"knows_request_time": knows_time})
        return cls(own.path, manifest, own, split, learned, copies=own.copies)

    @cached_property
    def examples(self) -> int:
        return len(self.visit_examples(self.split))

    @property
    def left_out(self) -> int:
        rows = self._join(learns_again=True).rows
        return len(rows.examples(SPLITS.index(self.split), knows_time=False)[1]) - self.examples

    def refusal(self, who: str) -> str:
        return (
            f"Every visit of this {self.split} split is in the data of {who}, or is its user's "
            "first. Give a later log."
        )

    @property
    def all_users(self) -> Vocabulary:
        return self._joined.users

    @property
    def all_items(self) -> Vocabulary:
        return self._joined.items

    @property
    def visit_rows(self) -> VisitRows:
        return self._joined.rows

    def bars(self) -> pa.Table:
        return self._joined.bars

    @cached_property
    def _joined(self) -> JoinedVisits:
        return self._join(learns_again=False)

    def _join(self, *, learns_again: bool) -> JoinedVisits:
        own = self.own
        joined = JoinedVisits(own.visit_rows, own.all_users, own.all_items, own.bars())
        for each in self.learned:
            assert each.visits is not None
            has_times = self.manifest.has_times and each.until is not None
            visits = each.visits.with_actions(each.actions, self.manifest.actions)
            joined = joined.after(visits, has_times=has_times, learns_again=learns_again)
        return joined
