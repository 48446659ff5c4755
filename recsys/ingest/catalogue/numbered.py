"""Join columns like `emb_0` to `emb_383` into one column of vectors."""

import re

import numpy as np
import pyarrow as pa

from recsys.data.catalogue.cells import as_lists, whole
from recsys.ingest.catalogue import names, parsing
from recsys.ingest.catalogue.types import cleaned

_NUMBERED = re.compile(r"(.*?)[ _.\[-]*(\d{1,5})\]?", re.DOTALL)
_LEAST = 8  # columns, unless their name says that they are a vector


def join_numbered(table: pa.Table) -> pa.Table:
    columns = dict(zip(table.column_names, table.columns, strict=True))
    groups: dict[str, dict[int, str]] = {}
    for name in columns:
        if found := _NUMBERED.fullmatch(name):
            groups.setdefault(found[1] or "vector", {})[int(found[2])] = name
    for stem, members in groups.items():
        is_named = names.is_vector(stem)
        is_run = min(members) <= 1 and max(members) - min(members) + 1 == len(members)
        if is_run and len(members) >= (2 if is_named else _LEAST) and stem not in columns:
            parts = [columns[members[number]] for number in sorted(members)]
            if (vectors := _vectors(parts, is_named=is_named)) is not None:
                for name in members.values():
                    del columns[name]
                columns[stem] = vectors
    return pa.table(columns)


def _vectors(columns: list[pa.ChunkedArray], *, is_named: bool) -> pa.Array | None:
    """Stack numeric columns into vectors, if they have fractions or a vector's name."""
    matrix = np.empty((len(columns), len(columns[0])), np.float32)
    for n, column in enumerate(map(whole, columns)):
        numbers = column
        if not pa.types.is_floating(column.type):
            if pa.types.is_nested(column.type):
                return None
            numbers = parsing.numbers(texts := cleaned(column.cast("string")))
            if numbers.null_count > texts.null_count:
                return None
        matrix[n] = numbers.cast("float32").to_numpy(zero_copy_only=False)
    if not (is_named or np.any(matrix[0] % 1 > 0)):
        return None
    [row] = np.nonzero(~np.isnan(matrix).all(axis=0))
    return as_lists(row.repeat(len(matrix)), pa.array(matrix.T[row].ravel()), matrix.shape[1])
