"""Array types, and index arithmetic for rows of unequal length that lie end to end."""

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

UNKNOWN = -1
"""The number of an item that is outside the vocabulary."""


def offsets_of(lengths: Ints) -> Ints:
    """`[2, 3]` gives `[0, 2, 5]`: where each row starts, then where the last one ends."""
    offsets = np.zeros(len(lengths) + 1, dtype=np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ranges(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """Join `range(start, stop)` of each row. Returns each element's row and its value."""
    lengths = stops - starts
    rows = np.repeat(np.arange(len(lengths)), lengths)
    return rows, np.arange(len(rows)) + (starts - offsets_of(lengths)[:-1])[rows]


def stable_order(values: Ints) -> Ints:
    """A stable `argsort` of values below 2^31, by numpy's much faster sort of distinct keys."""
    return np.sort((values << 32) + np.arange(len(values))) & (2**32 - 1)


def inverse(order: Ints) -> Ints:
    """The permutation that undoes `order`."""
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order))
    return positions


def check_numbers(numbers: Ints, rows: int) -> Ints:
    """Stored numbers become indices, which some native code follows unchecked."""
    if len(numbers) and not 0 <= numbers.min() <= numbers.max() < rows:
        raise ValueError("it numbers an item or a user that doesn't exist.")
    return numbers
