"""Batches of queries: what a model scores, and what the `Ranker` must know to rank the scores."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.arrays import UNKNOWN, Bools, Ints, pack, ranges
from recsys.data.examples import ClickColumns, Examples, select_clicks
from recsys.data.histories import Histories
from recsys.data.prefixes import PartlyKnown, items_in_columns, score_columns
from recsys.data.visits import VisitExamples


class OwnClicks(NamedTuple):
    """The clicks that a model reads for some queries, each query's oldest first."""

    row: Ints  # the query
    column: Ints  # of the item's score
    values: ClickColumns


@dataclass(frozen=True)
class QueryBatch(ABC):
    """A batch of queries. Each gets one row of scores, with a column for each item."""

    barred: Histories | None = field(default=None, kw_only=True)  # score columns blocked by events

    def __len__(self) -> int:
        return len(self.has_known())

    def __getitem__(self, index: Ints | slice) -> Self:
        taken = self._take(index)
        return taken if self.barred is None else replace(taken, barred=self.barred[index])

    @abstractmethod
    def _take(self, index: Ints | slice) -> Self: ...

    @abstractmethod
    def for_model(self) -> Any:
        """Return the argument of the model's `collate`."""

    @abstractmethod
    def has_known(self) -> Bools:
        """For each query, whether the model knows its user or any of its items."""

    def scorable(self, *, repeats_unknown: bool) -> Bools:
        """Return which queries can be scored, given whether the model repeats unknown items."""
        return self.has_known() | repeats_unknown

    @abstractmethod
    def hidden(self, *, exclude_seen: bool) -> list[Histories]:
        """Return the items that each query must not be offered, besides those `barred`."""

    def own_clicks(self) -> OwnClicks:
        """List the clicks that the queries consist of."""
        return OwnClicks(np.zeros(0, np.int64), np.zeros(0, np.int64), {})

    def times_of_asking(self) -> Ints | None:
        """The time of each query, if it has one."""
        return None

    def unknown_ids(self, row: Ints, column: Ints) -> pa.Array:
        """Return the ids of the unknown items at these score columns, past the vocabulary."""
        raise ValueError("The model gave more scores than it has items.")

    def unknown_id(self, number: int) -> str:
        """Return the id of an unknown item, given its index past the vocabulary."""
        raise ValueError("The model named an item that it was not shown.")


@dataclass(frozen=True)
class SessionQueries(QueryBatch):
    """Sessions whose next click is to be predicted. `data.prefixes` explains unknown items."""

    prefixes: PartlyKnown
    items: int  # the size of the vocabulary
    unknown: pa.Array | None  # the ids of the items that are numbered after the vocabulary

    @classmethod
    def of(cls, whole: Examples, items: int, unknown: pa.Array | None = None) -> Self:
        return cls(PartlyKnown.of(whole, items), items, unknown)

    def _take(self, index: Ints | slice) -> Self:
        return replace(self, prefixes=self.prefixes[index])

    def for_model(self) -> Examples:
        return self.prefixes.for_model()

    def has_known(self) -> Bools:
        return self.prefixes.has_known

    def scorable(self, *, repeats_unknown: bool) -> Bools:
        whole = self.prefixes.whole
        return whole.stop > whole.start if repeats_unknown else self.has_known()

    def own_clicks(self) -> OwnClicks:
        whole = self.prefixes.whole
        row, click = ranges(whole.start, whole.stop)
        item = whole.items[click]
        _, pair = np.unique(pack(row, item), return_inverse=True)
        latest = np.zeros(len(click), np.int64)
        np.maximum.at(latest, pair, click)
        column = score_columns(item, whole.stop[row] - 1 - latest[pair], self.items)
        return OwnClicks(row, column, select_clicks(whole.columns, click))

    def hidden(self, *, exclude_seen: bool) -> list[Histories]:
        if not exclude_seen:
            return []
        known = self.prefixes
        row, click = ranges(known.start, np.where(known.has_known, known.stop, known.start))
        return [Histories.of(row, known.items[click], len(self))]

    def unknown_ids(self, row: Ints, column: Ints) -> pa.Array:
        assert self.unknown is not None
        numbers = items_in_columns(self.prefixes.whole, row, column, self.items)
        return self.unknown.take(numbers - self.items)

    def unknown_id(self, number: int) -> str:
        assert self.unknown is not None
        return self.unknown[number - self.items].as_py()


@dataclass(frozen=True)
class UserQueries(QueryBatch):
    """Users to recommend new items to. A user's own items are never offered."""

    histories: Histories
    also_hidden: Histories  # not shown to the model, such as items with a low rating

    def _take(self, index: Ints | slice) -> Self:
        return type(self)(self.histories[index], self.also_hidden[index])

    def for_model(self) -> Histories:
        return self.histories

    def has_known(self) -> Bools:
        return (self.histories.lengths > 0) | (self.histories.users != UNKNOWN)

    def hidden(self, *, exclude_seen: bool) -> list[Histories]:
        return [self.histories, self.also_hidden]


@dataclass(frozen=True)
class HistoryQueries(QueryBatch):
    """Users whose next visit is to be predicted. Any history but an empty one can be scored."""

    examples: VisitExamples
    items: int  # the size of the vocabulary
    unknown: pa.Array | None = None  # the ids of the items that are numbered after the vocabulary

    def _take(self, index: Ints | slice) -> Self:
        return replace(self, examples=self.examples[index])

    def for_model(self) -> VisitExamples:
        return self.examples

    def has_known(self) -> Bools:
        return self.examples.stop > self.examples.start

    def scorable(self, *, repeats_unknown: bool) -> Bools:
        return self.has_known()

    def hidden(self, *, exclude_seen: bool) -> list[Histories]:
        if not exclude_seen:
            return []
        example, row = ranges(self.examples.start, self.examples.stop)
        items = self.examples.items[row]
        is_known = items < self.items
        return [Histories.of(example[is_known], items[is_known], len(self))]

    def own_clicks(self) -> OwnClicks:
        example, row = ranges(self.examples.start, self.examples.stop)
        column = self.columns_of(example, self.examples.items[row])
        return OwnClicks(example, column, select_clicks(self.examples.columns, row))

    def columns_of(self, example: Ints, item: Ints) -> Ints:
        """Return each item's score column, or `UNKNOWN` for an unknown one not in its history."""
        owner, number, column = self.examples.unknown_items(self.items)
        entry = pc.index_in(pack(example, item), pa.array(pack(owner, number)))
        own = np.append(column, UNKNOWN)[entry.fill_null(-1).to_numpy()]
        return np.where(item < self.items, item, own)

    def times_of_asking(self) -> Ints:
        return self.examples.at

    def unknown_ids(self, row: Ints, column: Ints) -> pa.Array:
        assert self.unknown is not None
        example, numbers, _ = self.examples.unknown_items(self.items)
        entry = example.searchsorted(row) + column - self.items
        return self.unknown.take(numbers[entry] - self.items)

    def unknown_id(self, number: int) -> str:
        assert self.unknown is not None
        return self.unknown[number - self.items].as_py()
