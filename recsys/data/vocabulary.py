"""The mapping between a user's ids and the numbers that models see."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.arrays import UNKNOWN, Ints
from recsys.data.ids.values import plain

WHOLE_FLOAT = r"^(0|-?[1-9]\d*)\.0$"
"""Matches an integer id that was saved as a float."""


class Vocabulary:
    """Ids are text. An id's number is its position."""

    def __init__(self, ids: pa.Array) -> None:
        self.ids = ids

    def __len__(self) -> int:
        return len(self.ids)

    def __contains__(self, id_: str) -> bool:
        return id_ in self._numbers or bool(self.spellings(id_))

    def encode(self, ids: Sequence[str]) -> Ints:
        """The number of each of a caller's ids, or `UNKNOWN`.

        An id that isn't here as it is written may be here in another spelling, as `17.0` for `17`.
        """
        return np.array(list(map(self._number, ids)), dtype=np.int64)

    def spellings(self, id_: str) -> list[int]:
        """The numbers of all the ids that differ from `id_` at most in how they were saved."""
        key = plain(id_)
        own = [self._numbers[key]] if key in self._numbers else []
        return own + self._respelled.get(key, [])

    def decode(self, numbers: Ints) -> list[str]:
        return self.ids.take(numbers).to_pylist()

    def translate(self, other: "Vocabulary") -> Ints:
        """For each number of `other`, the number that its id has here, or `UNKNOWN`.

        `17.0` and `17` are one id, unless either side has both.
        """
        numbers = pc.index_in(other.ids, self.ids)
        if numbers.null_count and (self._has_floats or other._has_floats):
            ours, theirs = (
                pc.replace_substring_regex(each.ids, WHOLE_FLOAT, r"\1") for each in (self, other)
            )
            twins = pc.index_in(theirs, ours)
            numbers = pc.coalesce(numbers, pc.if_else(pc.is_in(twins, numbers), None, twins))
        return numbers.fill_null(UNKNOWN).to_numpy().astype(np.int64)

    @cached_property
    def _has_floats(self) -> bool:
        return bool(pc.any(pc.ends_with(self.ids, ".0")).as_py())

    @cached_property
    def characters(self) -> frozenset[str]:
        """All that occur in the ids."""
        return frozenset("".join(self._numbers))

    def _number(self, id_: str) -> int:
        if (number := self._numbers.get(id_)) is not None:
            return number
        return next(iter(self.spellings(id_)), UNKNOWN)

    @cached_property
    def _respelled(self) -> dict[str, list[int]]:
        """The numbers of the ids that aren't plain, by their plain form."""
        found: dict[str, list[int]] = {}
        for id_, number in self._numbers.items():
            if (key := plain(id_)) != id_:
                found.setdefault(key, []).append(number)
        return found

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
