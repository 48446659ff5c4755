"""The mapping between the caller's ids and the numbers that models see."""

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

    @property
    def example(self) -> str:
        """An id to show in a message."""
        return str(self.ids[0].as_py())

    def number(self, id_: str) -> int:
        """Return the number of a caller's id, or `UNKNOWN`. `17.0` is `17`, unless both are ids."""
        if (number := self._numbers.get(id_)) is not None:
            return number
        return next(iter(self.spellings(id_)), UNKNOWN)

    def encode(self, ids: Sequence[str]) -> Ints:
        return np.array(list(map(self.number, ids)), dtype=np.int64)

    def spellings(self, id_: str) -> list[int]:
        """Return the numbers of the ids that equal `id_` under `plain`, like `17` and `17.0`."""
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
        """The characters that occur in the ids."""
        return frozenset("".join(self._numbers))

    @cached_property
    def _respelled(self) -> dict[str, list[int]]:
        """Maps a normalised id (`17`) to the indices of its other spellings (`17.0`)."""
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
    """A model's vocabularies: of items, and of users if it has any."""

    items: Vocabulary
    users: Vocabulary | None = None

    @property
    def sizes(self) -> dict[str, int]:
        """The keyword arguments of a model's constructor: `items`, and maybe `users`."""
        return {"items": len(self.items)} | ({"users": len(self.users)} if self.users else {})
