"""The items of a split's sessions in a temporary file, 4 bytes a click, to be scanned often."""

import hashlib
import weakref
from collections.abc import Iterable, Iterator
from tempfile import SpooledTemporaryFile

import numpy as np

from recsys.data.arrays import Ints
from recsys.data.examples import Sessions

_BREAK = 2**32 - 1  # stands before and after each session
_CHUNK = 2**19  # clicks that are scanned at a time
_IN_MEMORY = 2**24  # bytes


def encode(parts: Iterable[Sessions]) -> np.ndarray:
    """Encode each click as `2 * item + already_learned`, with `_BREAK` after each session."""
    encoded = [np.zeros(0, np.uint32)]
    for part in parts:
        codes = 2 * part.items if part.is_new is None else 2 * part.items + ~part.is_new
        encoded.append(np.insert(codes.astype(np.uint32), part.offsets[1:], _BREAK))
    return np.concatenate(encoded)


class ClickFile:
    """Encoded clicks in a temporary file.

    `clicks` counts each item's clicks, and `longest` is the length of the longest session.
    """

    def __init__(self, encoded: Iterable[np.ndarray], items: int) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY)  # noqa: SIM115 (it ends with this object)
        weakref.finalize(self, self._file.close)
        self.clicks, self.longest = np.zeros(items, np.uint32), 0
        self._chunks, digest = [0], hashlib.sha256()  # where each one begins
        for codes in encoded:
            ends = np.flatnonzero(codes == _BREAK)
            self.longest = max(self.longest, int(np.diff(ends, prepend=-1).max(initial=1)) - 1)
            np.add.at(self.clicks, np.delete(codes, ends) >> 1, np.uint32(1))
            ends += self._file.tell() // 4 + 1
            while (last := ends.searchsorted(self._chunks[-1] + _CHUNK)) < len(ends):
                self._chunks.append(int(ends[last]))
            self._file.write(codes.data)
            digest.update(codes.data)
        self._chunks.append(self._file.tell() // 4)
        self.digest = digest.hexdigest()

    def pairs(
        self, first: int, stop: int, window: int, *, both_ways: bool
    ) -> Iterator[tuple[Ints, np.ndarray, int]]:
        """Yield (item, neighbour, distance) for clicks on the items `first:stop`.

        Neighbours follow within `window` clicks or, with `both_ways`, also precede at a negative
        distance. A pair counts only if its later click is new: an earlier run counted the others.
        """
        for codes in self._read():
            found = np.flatnonzero(codes - np.uint32(2 * first) < 2 * (stop - first))
            for step in (1, -1) if both_ways else (1,):
                at = found if step == 1 else found[codes[found] & 1 == 0]
                own = (codes[at] >> 1).astype(np.int64)
                for distance in range(1, window + 1):
                    other = codes[at := at + step]
                    within = np.flatnonzero(other != _BREAK)
                    if not len(within):
                        break
                    at, own, other = at[within], own[within], other[within]
                    if step == 1 and (is_old := other & 1).any():
                        yield own[is_old == 0], other[is_old == 0] >> 1, distance
                    else:
                        yield own, other >> 1, step * distance

    def _read(self) -> Iterator[np.ndarray]:
        """Yield the file in chunks. Each ends with `_BREAK`, so index -1 is a break too."""
        self._file.seek(0)
        for size in np.diff(self._chunks).tolist():
            yield np.frombuffer(self._file.read(4 * size), np.uint32)
