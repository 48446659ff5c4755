"""Read and write Parquet files, with checksums on their pages."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import IO, TYPE_CHECKING, Any

from recsys.storage.files import StoragePath, T, read, replacing

if TYPE_CHECKING:
    import pyarrow as pa


def as_parquet(file: IO[bytes]) -> Any:
    """A `ParquetFile` that checks its pages."""
    from pyarrow.parquet import ParquetFile

    return ParquetFile(file, page_checksum_verification=True)


def read_parquet(path: StoragePath, decode: Callable[[Any], T]) -> T:
    return read(path, lambda file: decode(as_parquet(file)))


def read_table(path: StoragePath) -> "pa.Table":
    return read_parquet(path, lambda file: file.read(use_threads=False))


@contextmanager
def parquet_parts(path: StoragePath) -> "Iterator[Callable[[pa.Table], None]]":
    """Yield a function that appends a table to the file, which is there once the block ends."""
    import pyarrow.parquet as pq

    with replacing(path) as partial, ExitStack() as stack:

        @cache
        def opened(schema: "pa.Schema") -> Any:
            return stack.enter_context(pq.ParquetWriter(partial, schema, write_page_checksum=True))

        yield lambda table: opened(table.schema).write_table(table)


def write_table(path: StoragePath, table: "pa.Table") -> None:
    with parquet_parts(path) as write:
        write(table)
