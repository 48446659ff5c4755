"""A file to read, made of a function that gives any range of its bytes."""

from collections.abc import Callable

from fsspec.spec import AbstractBufferedFile


class RangedFile(AbstractBufferedFile):  # type: ignore[misc]
    """`fetch` takes a size and an offset, like `os.pread`. It is asked for `ahead` more bytes."""

    def __init__(self, fetch: Callable[[int, int], bytes], size: int, ahead: int = 2**23) -> None:
        self._fetch = fetch
        super().__init__(None, "", size=size, block_size=ahead)

    def _fetch_range(self, start: int, end: int) -> bytes:
        return self._fetch(end - start, start)
