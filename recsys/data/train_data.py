"""What a model may learn from the training split outside of its batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from recsys.data.arrays import Ints
from recsys.data.examples import Sessions
from recsys.data.histories import Histories


@dataclass(frozen=True)
class TrainData:
    item_counts: Ints  # [items], clicks in the training split
    median_gap: float = 1.0  # seconds between a session's clicks, not counting gaps of zero
    histories: Histories | None = None  # of each user, in a collaborative dataset
    has_times: bool = True  # Without them, a click's time is its position in its session.
    sessions: Callable[[], Iterator[Sessions]] = lambda: iter(())  # reads them, a part at a time
    # The items and times of its clicks or interactions, a part at a time. Without times, none.
    timed_items: Callable[[], Iterator[tuple[Ints, Ints]]] = lambda: iter(())
    resumes: bool = False  # A checkpoint is about to replace the weights and buffers.
