"""`TrainData`: what a model's `fit` can read of the training split, apart from its batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Self

from recsys.data.arrays import Ints
from recsys.data.catalogue.table import Catalogue
from recsys.data.counting.sharing import Sharing
from recsys.data.counting.split_sessions import SplitSessions
from recsys.data.examples import Sessions
from recsys.data.histories import Histories
from recsys.data.visits import Timelines


@dataclass(frozen=True)
class TrainData:
    item_counts: Ints  # [items], clicks in the training split
    median_gap: float = 1.0  # seconds between a session's clicks, not counting gaps of zero
    histories: Histories | None = None  # each user's items, in a collaborative dataset
    timelines: Timelines | None = None  # each user's visits, in a history dataset
    knows_time: bool = False  # whether a model is told the time of the visit that it predicts
    has_times: bool = True  # Without them, a click's time is its position in its session.
    sessions: Callable[[], Iterator[Sessions]] = lambda: iter(())  # yields them, a part at a time
    # Yields the items and times of the clicks, a part at a time. Without times, it yields nothing.
    timed_items: Callable[[], Iterator[tuple[Ints, Ints]]] = lambda: iter(())
    catalogue: Catalogue | None = None  # with a row for each item, in the order of their numbers
    total_counts: Ints | None = None  # [items], clicks here and in the runs that this one continues
    resumes: bool = False  # A checkpoint is about to replace the weights and buffers.
    statistics_cache: dict[Any, Any] = field(default_factory=dict)  # one for each dataset
    sharing: Sharing = field(default_factory=Sharing)  # the workers that count together

    def shared(self, sharing: Sharing) -> Self:
        """The same data, for one of the workers that fit a model together."""
        sessions = self.sessions
        if isinstance(sessions, SplitSessions):
            sessions = replace(sessions, note=sharing.note)
        return replace(self, sessions=sessions, sharing=sharing)
