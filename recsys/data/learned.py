"""What the parent of a warm start has learned, and so what is left out of the next dataset."""

import hashlib
import json
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys.data.dataset import Dataset, SplitName
from recsys.data.pairs import pair_numbers
from recsys.data.vocabulary import Vocabulary


@dataclass(frozen=True)
class Learned:
    until: int | None  # the parent's last click, if its logs had times
    items: Vocabulary
    pairs: pa.Table | None = None  # `user` and `item`: what a collaborative parent trained on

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


def sessions_ended_before(dataset: Dataset, split: SplitName, time: int | None) -> int:
    """How many of a split's sessions are older than `time`. One that spans it is not."""
    span, count = dataset.manifest.splits[split].times, 0
    if time is None or span is None or span[0] >= time:
        return 0
    for shard in dataset.manifest.splits[split].shards:
        for group in range(len(shard.row_groups)):
            sessions = dataset.sessions(shard, group)
            count += int((sessions.times[sessions.offsets[1:] - 1] < time).sum())
    return count
