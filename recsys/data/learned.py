"""What the parent of a warm start has learned, and so what is left out of the next dataset."""

import hashlib
import json
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys.data.dataset import Dataset, SplitName
from recsys.data.pairs import pair_numbers
from recsys.data.vocabulary import Vocabularies, Vocabulary


@dataclass(frozen=True)
class Learned:
    until: int | None  # the parent's last click, if its logs had times
    items: Vocabulary
    pairs: pa.Table | None = None  # `user` and `item`: what a collaborative parent trained on
    last_start: int | None = None  # when the latest of its sessions began, if that is known

    def digest(self) -> str:
        digest = hashlib.sha256(json.dumps([self.until, self.items.ids.to_pylist()]).encode())
        for batch in [] if self.pairs is None else self.pairs.to_batches(2**16):
            digest.update(json.dumps(batch.to_pydict()).encode())
        return digest.hexdigest()

    def interactions_in(self, dataset: Dataset, *splits: SplitName) -> int:
        """How many of a collaborative dataset's interactions the parent trained on."""
        if self.pairs is None:
            return 0
        own = dataset.histories(*splits)
        theirs = pair_numbers(self.pairs, dataset.all_users, dataset.all_items)
        return int(np.isin((own.rows << 32) + own.items, theirs).sum())

    @property
    def vocabularies(self) -> Vocabularies:
        users = None if self.pairs is None else Vocabulary(self.pairs["user"].unique())
        return Vocabularies(self.items, users)

    def overlap(self, dataset: Dataset, split: SplitName) -> str | None:
        """What a split has that was learned, or for sessions that may have been, in words."""
        if dataset.manifest.task == "collaborative":
            count = self.interactions_in(dataset, split)
            return f"{count:,} interactions from the training data" if count else None
        count = self._sessions_in(dataset, split)
        return f"{count:,} sessions from the time of the training data" if count else None

    def _sessions_in(self, dataset: Dataset, split: SplitName) -> int:
        """Count the sessions that neither begin nor end after all those that were learned."""
        span, count = dataset.manifest.splits[split].times, 0
        if self.until is None or span is None or span[0] > self.until:
            return 0
        for shard in dataset.manifest.splits[split].shards:
            for group in range(len(shard.row_groups)):
                sessions = dataset.sessions(shard, group)
                began = sessions.times[sessions.offsets[:-1]] <= (self.last_start or self.until)
                count += int(
                    (began & (sessions.times[sessions.offsets[1:] - 1] <= self.until)).sum()
                )
        return count
