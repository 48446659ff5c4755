"""Fast look-ups among sorted keys, such as packed pairs."""

import numpy as np

from recsys.data.arrays import UNKNOWN, Ints

_MIXER = np.int64(-0x61C8864680B583EB)  # 2**64 over the golden ratio


def hashed(values: Ints, bits: int) -> Ints:
    """Spread the values evenly over `range(2**bits)`."""
    return (values * _MIXER >> 64 - bits) & (2**bits - 1)


def find_keys(keys: Ints, wanted: Ints) -> Ints:
    """The index of each `wanted` in the sorted `keys`, or `UNKNOWN`.

    A table of the keys' hashes spares most of the absent ones a binary search.
    """
    bits = len(keys).bit_length() + 4
    has_hash = np.zeros(2**bits, bool)
    has_hash[hashed(keys, bits)] = True
    suspects = np.flatnonzero(has_hash[hashed(wanted, bits)])
    index = keys.searchsorted(wanted[suspects]).clip(max=len(keys) - 1)
    found = np.full(len(wanted), UNKNOWN)
    found[suspects] = np.where(keys[index] == wanted[suspects], index, UNKNOWN)
    return found
