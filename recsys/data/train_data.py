"""What a model may learn from the training split outside of its batches."""

from dataclasses import dataclass

from recsys.data.arrays import Ints


@dataclass(frozen=True)
class TrainData:
    item_counts: Ints  # [items], clicks in the training split
    median_gap: float  # seconds between consecutive clicks, not counting gaps of zero
