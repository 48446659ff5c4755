"""The ranks of a split's targets, counted in a histogram from which the metrics are computed."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from recsys.data.arrays import Bools, Ints

CUTOFFS = (10, 20)
MISS = 0
"""The rank of a target that the model doesn't offer."""

Tally = Counter[tuple[int, int]]
"""The number of examples for each (group, rank). A rank beyond the cutoffs counts as `MISS`."""

Record = Callable[[pa.Table | None], None]
"""Receives a table of the examples just ranked, or None. Every worker calls it equally often."""


class VisitGroup(NamedTuple):
    """What the metrics must know of a visit's target, besides its rank."""

    targets: int  # of its visit
    repeats: int  # among those
    is_repeat: bool

    @staticmethod
    def pack(targets: Ints, repeats: Ints, is_repeat: Bools) -> Ints:
        """Make each target's group one number, for a `Tally`."""
        return (targets << 32) + (repeats << 1) + is_repeat

    @classmethod
    def unpack(cls, group: int) -> Self:
        return cls(group >> 32, group % 2**32 >> 1, bool(group % 2))


def tally(groups: Ints, ranks: Ints) -> Tally:
    ranks = np.where(ranks > max(CUTOFFS), MISS, ranks)
    return Counter(zip(groups.tolist(), ranks.tolist(), strict=True))


def is_cold(target: Ints, cold: Bools) -> Bools:
    """Whether each target is one of the model's `cold` items, or is unknown to it."""
    return np.append(cold, True)[target.clip(max=len(cold))]


def cold_tally(lists: Ints, target: Ints, ranks: Ints, cold: Bools | None) -> Tally | None:
    """Tally the cold-start targets, grouped by how many of them share a ranked list."""
    if cold is None:
        return None
    own = lists[chosen := is_cold(target, cold)]
    return tally(np.bincount(own)[own], ranks[chosen])


@dataclass(frozen=True)
class Ranking:
    """The result of ranking a split. Its size doesn't grow with the number of examples."""

    tally: Tally
    best_rank: Ints  # [items], each item's best rank in any example, where within the cutoffs
    # Counts of unknown targets, prefixes or users, and of "examples" if each has several targets.
    counted: dict[str, int]
    # Of the targets that had no click in training, if the model's data has a catalogue.
    cold: Tally | None = None

    def counts(self) -> dict[str, int]:
        return {"examples": self.tally.total(), **self.counted}

    @classmethod
    def join(cls, parts: Sequence["Ranking"]) -> "Ranking":
        cold = [part.cold for part in parts if part.cold is not None]
        return cls(
            tally=sum((part.tally for part in parts), Counter()),
            best_rank=np.minimum.reduce([part.best_rank for part in parts]),
            counted={key: sum(part.counted[key] for part in parts) for key in parts[0].counted},
            cold=sum(cold, Counter()) if cold else None,
        )
