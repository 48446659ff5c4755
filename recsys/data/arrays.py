"""Array types, and index arithmetic for ragged rows that are stored end to end."""

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]

UNKNOWN = -1
"""The index of an item or user that is outside the vocabulary."""


def offsets_of(lengths: Ints | Bools) -> Ints:
    """Where each row starts, then where the last one ends: `[2, 3]` gives `[0, 2, 5]`."""
    offsets = np.zeros(len(lengths) + 1, dtype=np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets


def ranges(starts: Ints, stops: Ints) -> tuple[Ints, Ints]:
    """Join `range(start, stop)` of each row. Returns each element's row and its value."""
    lengths = stops - starts
    rows = np.repeat(np.arange(len(lengths)), lengths)
    return rows, np.arange(len(rows)) + (starts - offsets_of(lengths)[:-1])[rows]


def positions_in_rows(row: Ints) -> Ints:
    """Each element's position in its row, from sorted rows: `[0, 0, 3, 3]` gives `[0, 1, 0, 1]`."""
    return np.arange(len(row)) - offsets_of(np.bincount(row))[row]


def pack(high: Ints, low: Ints) -> Ints:
    """Join pairs of numbers below 2**31 into keys that sort as the pairs do."""
    return (high << 32) + low


def unpack(keys: Ints) -> tuple[Ints, Ints]:
    return keys >> 32, keys & (2**32 - 1)


def stable_order(values: Ints) -> Ints:
    """A stable `argsort`, by numpy's much faster sort of distinct keys where those fit 64 bits."""
    bits = len(values).bit_length()
    if len(values) and int(values.max()).bit_length() + bits > 63:
        return np.argsort(values, kind="stable")
    keys = values.astype(np.int64, copy=False) << bits
    keys += np.arange(len(values))
    keys.sort()
    keys &= 2**bits - 1
    return keys


def stable_order_of_reals(values: Floats) -> Ints:
    """A stable `argsort`. The unstable one is far faster, and its ties are then put in order."""
    order = np.argsort(values)
    return np.sort(pack(changes(values[order]).cumsum(), order)) & (2**32 - 1)


def changes(values: Ints | Floats) -> Bools:
    """Where a value differs from the one before it. The first one does."""
    differs = np.ones(len(values), dtype=bool)
    np.not_equal(values[1:], values[:-1], out=differs[1:])
    return differs


def inverse(order: Ints) -> Ints:
    """The permutation that undoes `order`."""
    positions = np.empty_like(order)
    positions[order] = np.arange(len(order))
    return positions


def check_numbers(numbers: Ints, rows: int) -> Ints:
    """Check that stored numbers are valid row indices: some native code doesn't check them."""
    if len(numbers) and not 0 <= numbers.min() <= numbers.max() < rows:
        raise ValueError("it numbers an item or a user that doesn't exist.")
    return numbers
