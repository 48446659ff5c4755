"""A dataset's training sessions, with their reading divided among workers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from recsys.data.counting.sharing import Progress, Workers
from recsys.data.dataset import Dataset
from recsys.data.examples import Sessions

T = TypeVar("T")

_READ = "Read {} of the training split."


@dataclass(frozen=True)
class SplitSessions:
    """The `sessions` of a `TrainData` that comes from a dataset."""

    dataset: Dataset
    note: Callable[[str], None] = lambda _: None

    def __call__(self) -> Iterator[Sessions]:
        splits = [each.manifest.splits["train"] for each in self.dataset.train_parts()]
        progress = Progress(self.note, _READ, sum(split.examples for split in splits))
        for sessions in self.dataset.train_sessions():
            yield sessions
            progress.add(len(sessions.targets()[1]))

    def shared(
        self, part: Dataset, workers: Workers, encode: Callable[[Iterator[Sessions]], T]
    ) -> Iterator[T]:
        """Yield every encoded shard of `part`.

        One worker reads each, and sends it to the others.
        """
        shards = part.manifest.splits["train"].shards
        part.fetch(shards[workers.rank :: workers.size])
        progress = Progress(self.note, _READ, len(shards))
        for first in range(0, len(shards), workers.size):
            own = [
                encode(part.sessions(shard, group) for group in range(len(shard.row_groups)))
                for shard in shards[first + workers.rank : first + workers.rank + 1]
            ]
            for encoded in workers.gather(own):
                yield from encoded
                progress.add(len(encoded))
