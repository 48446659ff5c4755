"""The mapping between a user's ids and the numbers that models see."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.arrays import UNKNOWN, Ints


class Vocabulary:
    """Ids are text. An id's number is its position."""

    def __init__(self, ids: pa.Array) -> None:
        self.ids = ids

    def __len__(self) -> int:
        return len(self.ids)

    def __contains__(self, id_: str) -> bool:
        return id_ in self._numbers

    def encode(self, ids: Sequence[str]) -> Ints:
        """The number of each of a few ids, or `UNKNOWN`."""
        return np.array([self._numbers.get(id_, UNKNOWN) for id_ in ids], dtype=np.int64)

    def decode(self, numbers: Ints) -> list[str]:
        return self.ids.take(numbers).to_pylist()

    def translate(self, other: "Vocabulary") -> Ints:
        """For each number of `other`, the number that its id has here, or `UNKNOWN`."""
        return pc.index_in(other.ids, self.ids).fill_null(UNKNOWN).to_numpy().astype(np.int64)

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {id_: number for number, id_ in enumerate(self.ids.to_pylist())}


@dataclass(frozen=True)
class Vocabularies:
    """All that a model has numbers for."""

    items: Vocabulary
    users: Vocabulary | None = None

    @property
    def sizes(self) -> dict[str, int]:
        """What a model's constructor takes after its config."""
        return {"items": len(self.items)} | ({"users": len(self.users)} if self.users else {})
