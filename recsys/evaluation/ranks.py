"""The ranks of a split's targets, counted in a histogram from which the metrics are computed."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from recsys.data.arrays import Ints

CUTOFFS = (10, 20)
MISS = 0
"""The rank of a target that the model doesn't offer."""

Tally = Counter[tuple[int, int]]
"""The number of examples for each (group, rank). A rank beyond the cutoffs counts as `MISS`."""

Record = Callable[[pa.Table | None], None]
"""Receives a table of the examples just ranked, or None. Every worker calls it equally often."""


def tally(groups: Ints, ranks: Ints) -> Tally:
    ranks = np.where(ranks > max(CUTOFFS), MISS, ranks)
    return Counter(zip(groups.tolist(), ranks.tolist(), strict=True))


@dataclass(frozen=True)
class Ranking:
    """The result of ranking a split. Its size doesn't grow with the number of examples."""

    tally: Tally
    best_rank: Ints  # [items], each item's best rank in any example, where within the cutoffs
    unknown: dict[str, int]  # the number of examples with an unknown target, prefix or user

    def counts(self) -> dict[str, int]:
        return {"examples": self.tally.total(), **self.unknown}

    @classmethod
    def join(cls, parts: Sequence["Ranking"]) -> "Ranking":
        return cls(
            tally=sum((part.tally for part in parts), Counter()),
            best_rank=np.minimum.reduce([part.best_rank for part in parts]),
            unknown={key: sum(part.unknown[key] for part in parts) for key in parts[0].unknown},
        )
