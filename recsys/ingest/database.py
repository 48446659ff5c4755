"""A scratch DuckDB database, whose memory is bounded whatever the size of the log."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import duckdb
import pyarrow as pa

_MEMORY = "2GB"
_MAX_THREADS = 8  # Each needs its own share of that memory.


class Database:
    def __init__(self, connection: duckdb.DuckDBPyConnection, scratch: Path) -> None:
        self.connection, self.scratch = connection, scratch
        self._variables = count()

    def run(self, statements: str) -> None:
        self.connection.execute(statements)

    def rows(self, query: str) -> list[Any]:
        return self.connection.execute(query).fetchall()

    def table(self, query: str) -> pa.Table:
        return self.connection.sql(query).to_arrow_table()

    def value(self, query: str) -> Any:
        return self.rows(query)[0][0]

    def count(self, table: str) -> int:
        return int(self.value(f"SELECT count(*) FROM {table}"))

    def bind(self, value: Any) -> str:
        """SQL that stands for `value`. A user's text gets into a query in no other way."""
        name = f"v{next(self._variables)}"
        self.connection.execute(f"SET VARIABLE {name} = ?", [value])
        return f"getvariable('{name}')"


@contextmanager
def database() -> Iterator[Database]:
    """Open a scratch database. What doesn't fit in memory goes to a temporary folder."""
    with TemporaryDirectory(prefix="recsys-") as scratch:
        config: dict[str, Any] = {
            "temp_directory": f"{scratch}/spill",
            "memory_limit": _MEMORY,
            "autoinstall_known_extensions": False,
        }
        try:
            with duckdb.connect(config=config) as connection:
                db = Database(connection, Path(scratch))
                threads = min(db.value("SELECT current_setting('threads')"), _MAX_THREADS)
                db.run(
                    f"""SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false;
                    SET threads = {threads}"""
                )
                yield db
        except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
            raise OSError(
                errno.ENOSPC,
                f"{str(error).splitlines()[0]}. Set TMPDIR to a folder with more free space",
            ) from error
        except RuntimeError as error:
            if isinstance(error.__cause__, KeyboardInterrupt):  # DuckDB wraps a Ctrl-C.
                raise KeyboardInterrupt from None
            raise
