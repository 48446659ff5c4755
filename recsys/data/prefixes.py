"""Session prefixes with clicks on items that are outside a model's vocabulary.

A *whole* prefix keeps those clicks. Their items are numbered after the vocabulary, so that they can
be told apart and recommended again. Such numbers never reach a model in `Examples.items`.
"""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np

from recsys.data.arrays import UNKNOWN, Bools, Ints, offsets_of
from recsys.data.examples import Examples, select_clicks
from recsys.data.times import SECOND


@dataclass(frozen=True)
class PartlyKnown(Examples):
    """Prefixes reduced to their known items, with the `whole` prefixes alongside.

    Models take no empty prefix, so one without a known click has a placeholder: a click on item 0.
    """

    whole: Examples
    has_known: Bools  # [examples], false for a placeholder

    @classmethod
    def of(cls, whole: Examples, items: int) -> Self:
        """Split off the known clicks. This reads the whole pool, so call it once, then slice."""
        known = known_clicks(whole, items)
        is_empty, last = known.stop == known.start, len(known.items)
        filled = replace(
            known,
            items=np.append(known.items, 0),
            columns={name: np.pad(values, (0, 1)) for name, values in known.columns.items()},
            start=np.where(is_empty, last, known.start),
            stop=np.where(is_empty, last + 1, known.stop),
            end=np.where(is_empty, last + 1, known.end),
        )
        return cls(**vars(filled), whole=whole, has_known=~is_empty)

    def __getitem__(self, index: Ints | slice) -> Self:
        known = super().__getitem__(index)
        return replace(known, whole=self.whole[index], has_known=self.has_known[index])

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def for_model(self) -> Examples:
        """Return plain `Examples` for a model's `collate`, unless a prefix has an unknown click."""
        known = (self.stop - self.start) * self.has_known
        if np.array_equal(known, self.whole.stop - self.whole.start):
            return Examples(*(getattr(self, field.name) for field in fields(Examples)))
        return self


def known_clicks(whole: Examples, items: int) -> Examples:
    """Drop the clicks on items numbered `items` or more. That may leave a prefix empty."""
    is_known = whole.items < items
    before = offsets_of(is_known.astype(np.int64))
    times, stop = whole.times[is_known], before[whole.stop]
    skipped = whole.times[whole.stop - 1] - times[stop - 1] if len(times) else 0
    return replace(
        whole,
        items=whole.items[is_known],
        columns=select_clicks(whole.columns, is_known),
        start=before[whole.start],
        stop=stop,
        end=before[whole.end],
        target=np.where(whole.target < items, whole.target, UNKNOWN),
        wait=whole.wait + np.maximum(skipped, 0) / SECOND,
    )


def score_columns(item: Ints, later_clicks: Ints, items: int) -> Ints:
    """Return the column of scores for each item of a prefix. A known item's is its number.

    An unknown item's is `items` plus the number of clicks after the item's last one, so it depends
    on no other prefix of the batch.
    """
    return np.where(item < items, item, items + later_clicks)


def items_in_columns(whole: Examples, row: Ints, column: Ints, items: int) -> Ints:
    """The inverse of `score_columns`, for these rows of `whole`."""
    click = whole.stop[row] - 1 - np.maximum(column - items, 0)
    return np.where(column < items, column, whole.items[click])


def number_unknown(numbers: Ints, items: int) -> Ints:
    """Replace each `UNKNOWN` with a number of its own, from `items` on."""
    is_unknown = numbers == UNKNOWN
    return np.where(is_unknown, items + is_unknown.cumsum() - 1, numbers)
