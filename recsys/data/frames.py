"""A caller's pandas, Polars or Arrow frame as an Arrow table."""

from typing import Any

import pyarrow as pa

from recsys.core.errors import InputError


def arrow_table(frame: Any) -> pa.Table:
    try:
        if not hasattr(frame, "select_dtypes"):
            return pa.table(frame)
        frame = frame.reset_index(drop=not any(frame.index.names), allow_duplicates=True)
        return pa.table([_array(each) for _, each in frame.items()], list(map(str, frame.columns)))
    except (TypeError, ValueError) as error:
        raise InputError(
            f"Can't read this {type(frame).__name__} as a log ({error}). Give a path, an Arrow "
            "table, or a pandas or Polars DataFrame."
        ) from error


def _array(column: Any) -> pa.Array:
    try:
        return pa.array(column)
    except (pa.ArrowException, OverflowError):  # A pandas column may mix numbers and text.
        return pa.array(column.astype("string"))
