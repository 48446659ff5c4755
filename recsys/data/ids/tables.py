"""A table that lists items, and which of its columns has their ids."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from recsys.core.errors import InputError
from recsys.data.ids.item_columns import describes_items, item_rank
from recsys.data.ids.values import id_of
from recsys.data.vocabulary import Vocabulary


@dataclass(frozen=True)
class Table:
    name: str  # for messages
    header: list[str]
    columns: list[Sequence[Any]]
    encoding: str | None = None  # of a text file

    @classmethod
    def of_arrow(cls, name: str, table: pa.Table) -> "Table":
        while any(pa.types.is_struct(field.type) for field in table.schema):
            table = table.flatten()
        if not table.num_columns:
            return cls(name, ["item"], [[]])
        return cls(name, table.column_names, list(map(cells_of, table.columns)))

    @classmethod
    def of_records(cls, name: str, records: Sequence[Mapping[Any, Any]]) -> "Table":
        rows = [dict(_leaves(record)) for record in records]
        keys = list(dict.fromkeys(key for row in rows for key in row)) or ["item"]
        return cls(name, keys, [[row.get(key) for row in rows] for key in keys])

    def item_column(self, items: Vocabulary, log_column: str | None) -> int:
        """Find the column of item ids, by its name and its values. An ambiguous table is an error.

        `log_column` is the name that the training log had for its items.
        """
        if len(self.header) == 1:
            return 0
        ranks = {n: item_rank(name, log_column) for n, name in enumerate(self.header)}
        named = [n for n in ranks if ranks[n]]
        if not named:
            raise self._unclear("has no column with a name like `item`", list(ranks))
        holding = [n for n in named if self._has_known(n, items)]
        if len(named) > len(holding) > 0 and all(ranks[n] == 1 for n in holding):
            raise self._unclear("has several columns that may be the items", named)
        best = max(ranks[n] for n in holding or named)
        chosen = [n for n in holding or named if ranks[n] == best]
        rivals = []
        if not holding or best == 1:  # A column named `id` may be a row id.
            others = [n for n in ranks if not ranks[n] and not self._has_no_ids(n)]
            rivals = [n for n in others if self._has_known(n, items)]
        candidates = (chosen if holding else chosen[:1]) + rivals
        if len({tuple(map(str, self.columns[n])) for n in candidates}) > 1:
            raise self._unclear("has several columns that may be the items", candidates)
        return chosen[0]

    def _has_no_ids(self, column: int) -> bool:
        """Whether a column's name, or its counting the rows from 0, shows that it has no ids."""
        counts_rows = all(str(cell) == str(n) for n, cell in enumerate(self.columns[column]))
        return counts_rows or describes_items(self.header[column])

    def _has_known(self, column: int, items: Vocabulary) -> bool:
        return any(_is_known(cell, items) for cell in self.columns[column])

    def _unclear(self, problem: str, columns: list[int]) -> InputError:
        listed = ", ".join(repr(self.header[n][:60]) for n in columns[:10])
        return InputError(f"{self.name} {problem}: {listed}. Keep only the column of item ids.")


def cells_of(column: pa.Array | pa.ChunkedArray) -> Sequence[Any]:
    """List an Arrow column's values. Floats keep their width, which tells if they lost digits."""
    if pa.types.is_floating(column.type):
        return list(column.to_numpy(zero_copy_only=False))
    cells: list[Any] = (
        column.cast(pa.string()) if pa.types.is_temporal(column.type) else column
    ).to_pylist()
    return cells


def _leaves(record: Mapping[Any, Any], path: str = "") -> Iterator[tuple[str, Any]]:
    """Flatten a nested record. Each value is named by its path, like `product.sku`."""
    for key, value in record.items():
        if isinstance(value, Mapping):
            yield from _leaves(value, f"{path}{key}.")
        else:
            yield f"{path}{key}", value


def _is_known(cell: Any, items: Vocabulary) -> bool:
    try:
        return (id_ := id_of(cell)) is not None and id_ in items
    except InputError:  # Other columns may hold anything.
        return False
