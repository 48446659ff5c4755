"""A read-only file object over a function that fetches byte ranges."""

from collections.abc import Callable

from fsspec.spec import AbstractBufferedFile


class RangedFile(AbstractBufferedFile):  # type: ignore[misc]
    """A buffered file over `fetch(size, offset)`, which reads `ahead` extra bytes at a time."""

    def __init__(self, fetch: Callable[[int, int], bytes], size: int, ahead: int = 2**23) -> None:
        self._fetch = fetch
        super().__init__(None, "", size=size, block_size=ahead)

    def _fetch_range(self, start: int, end: int) -> bytes:
        return self._fetch(end - start, start)
