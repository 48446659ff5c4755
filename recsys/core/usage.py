"""What a worker has used since it started."""

from collections.abc import Sequence
from typing import NamedTuple


class Usage(NamedTuple):
    solver_evaluations: float
    resident_bytes: float
    gpu_bytes: float  # that torch's allocator holds
    seconds: Sequence[float]  # of each of the stopwatch's `ACTIVITIES`

    @classmethod
    def of(cls, row: Sequence[float]) -> "Usage":
        return cls(row[0], row[1], row[2], row[3:])
