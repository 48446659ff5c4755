"""`Catalogue`: a row for each item, with columns whose kinds are known."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import BaseModel

from recsys.core.errors import InputError, quoted
from recsys.data.arrays import UNKNOWN, Bools, Ints
from recsys.data.catalogue.cells import TAGS, as_type, has_any
from recsys.data.column_names import plain
from recsys.data.vocabulary import Vocabulary
from recsys.storage import files
from recsys.storage.files import StoragePath
from recsys.storage.parquet import read_table, write_table

CATALOGUE = "catalogue.parquet"
IN, OUT, UNTOLD = 1, 0, -1

Kind = Literal["text", "category", "tags", "number", "vector", "none"]
"""What a column is to a model. Its Arrow type is a string for text and categories, a list of
strings for tags, a float64 for numbers and a fixed-size list of float32 for vectors. A column
of the kind "none" is no feature, and has strings or lists of them."""

_KEY = b"recsys.catalogue"
_VERDICT = "verdict:"  # the prefix of a stored column
_LISTED = 60  # columns in a message


class Column(BaseModel):
    name: str
    kind: Kind
    reason: str = ""  # why a column of the kind "none" is no feature
    width: int = 0  # of vectors
    separator: str | None = None  # of tags in one cell: "" for none, and None if it isn't known
    is_absent: bool = False  # not in the file, but kept because the model reads it


class Columns(BaseModel):
    """The role and kind of each of a catalogue's columns."""

    item: str  # the name of the ids' column
    title: str | None = None  # the column that lists show
    others: list[Column] = []
    stock: list[str] = []  # the columns that say which items are in stock

    def of_kind(self, *kinds: Kind) -> list[str]:
        return [column.name for column in self.others if column.kind in kinds]

    def describe(self) -> list[str]:
        """Lines for a summary, which say how each column is used."""
        roles = {"item": self.item, "title": self.title, "stock": " and ".join(self.stock)}
        named = [f"{role} = {name}" for role, name in roles.items() if name]
        features = [f"{c.name} ({c.kind})" for c in self.others if c.kind != "none"]
        unused = [f"{c.name} ({c.reason})" for c in self.others if c.kind == "none"]
        return [
            f"Catalogue columns: {_listed(named)}",
            f"Features: {_listed(features) or 'none'}.",
            *([f"Not features: {_listed(unused)}."] if unused else []),
        ]


@dataclass(frozen=True)
class Catalogue:
    """Row i of `values` describes the item `ids.ids[i]`. Any value may be null."""

    ids: Vocabulary
    values: pa.Table  # with the `columns.others`
    in_stock: Bools
    columns: Columns
    verdicts: Mapping[str, Ints] = field(default_factory=dict)
    """For each `stock_aspect` of its columns, whether each item is `IN`, `OUT` or `UNTOLD`."""

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def has_features(self) -> bool:
        return any(column.kind != "none" for column in self.columns.others)

    def for_items(self, items: Vocabulary) -> Self:
        """A row for each of these items, in their order. One without a row is null and in stock."""
        rows = self.ids.translate(items)
        taken = pa.array(rows, mask=rows == UNKNOWN)
        values = self.values.take(taken) if self.values.num_columns else self.values
        verdicts = {key: np.append(each, UNTOLD)[rows] for key, each in self.verdicts.items()}
        in_stock = np.append(self.in_stock, True)[rows]
        return replace(self, ids=items, values=values, in_stock=in_stock, verdicts=verdicts)

    def updated(self, newer: Self) -> Self:
        """Merge in a newer catalogue. Rows and columns that it lacks keep their values.

        This one's rows keep their numbers, and new ones follow.
        """
        added = newer.ids.ids.filter(self.ids.translate(newer.ids) == UNKNOWN)
        ids = Vocabulary(pa.concat_arrays([self.ids.ids, added.cast(self.ids.ids.type)]))
        old, new = self.for_items(ids), newer.for_items(ids)
        is_newer = newer.ids.translate(ids) != UNKNOWN
        columns = {column.name: column for column in self.columns.others}
        values = {name: old.values[name] for name in columns}
        for column in newer.columns.others:
            name, own = column.name, new.values[column.name]
            if name not in columns:
                columns[name], values[name] = column, own
            elif not column.is_absent:
                if _says_less(column, own.type, columns[name], values[name].type):
                    own = as_type(own, values[name].type)
                else:
                    columns[name] = column
                values[name] = pc.if_else(is_newer, own, as_type(values[name], own.type))
        in_stock = new.in_stock & (old.in_stock | (is_newer & bool(newer.columns.stock)))
        verdicts = dict(new.verdicts)
        for aspect, earlier in old.verdicts.items():  # A new count doesn't undo `discontinued`.
            later = verdicts.get(aspect, UNTOLD)
            verdicts[aspect] = np.where(later == UNTOLD, earlier, later)
            in_stock &= verdicts[aspect] != OUT
        understood = Columns(
            item=newer.columns.item,
            title=self.columns.title or newer.columns.title,
            others=list(columns.values()),
            stock=newer.columns.stock or self.columns.stock,
        )
        return type(self)(ids, pa.table(values), in_stock, understood, verdicts)

    def stock_only(self) -> Self:
        """The ids and their stock, without the other values."""
        columns = Columns(item=self.columns.item, stock=self.columns.stock)
        return replace(self, values=pa.table({}), columns=columns)

    def titles(self, ids: Sequence[str]) -> list[str | None]:
        """The title of each item, or None where it has none."""
        if self.columns.title is None:
            return [None] * len(ids)
        rows = self.ids.encode(ids)
        found = self.values[self.columns.title].take(pa.array(rows, mask=rows == UNKNOWN))
        return list(as_type(found, pa.string()).to_pylist())

    def matching(self, where: Mapping[str, Sequence[str]]) -> Bools:
        """Which rows have, in each of these columns, one of its values. Letter case is ignored."""
        matches = np.ones(len(self), dtype=bool)
        for asked, values in where.items():
            if (name := self._column_named(asked)) in self.values.column_names:
                matches &= has_any(self.values[name], values)
            else:
                matches &= np.isin(np.arange(len(self)), self.ids.encode(values))
        return matches

    def describe(self) -> list[str]:
        """Lines for a summary: the number of items, and how each column is used."""
        size = f"Catalogue: {len(self):,} items, {np.sum(~self.in_stock):,} of them out of stock."
        return [size, *self.columns.describe()]

    def _column_named(self, asked: str) -> str:
        names = [column.name for column in self.columns.others if column.kind != "vector"]
        names.append(self.columns.item)
        if asked in names:
            return asked
        if len(alike := [name for name in names if plain(name) == plain(asked)]) == 1:
            return alike[0]
        raise InputError(
            f"The catalogue has no column {quoted(asked)} to filter by. It has: {_listed(names)}."
        )

    def write(self, path: StoragePath) -> None:
        """Write the ids and the stock first. Columns are read by position: any name may recur."""
        arrays = [self.ids.ids, pa.array(self.in_stock), *self.values.columns]
        table = pa.table(arrays, ["id", "in_stock", *map(str, range(len(arrays) - 2))])
        for aspect, verdict in self.verdicts.items():
            table = table.append_column(_VERDICT + aspect, pa.array(verdict, pa.int8()))
        write_table(path, table.replace_schema_metadata({_KEY: self.columns.model_dump_json()}))

    @classmethod
    def read(cls, path: StoragePath) -> Self:
        table = read_table(path).combine_chunks()
        with files.reading(path):
            columns = Columns.model_validate_json(table.schema.metadata[_KEY])
            flags = [name for name in table.column_names if name.startswith(_VERDICT)]
            verdicts = {
                name.removeprefix(_VERDICT): table[name].to_numpy().astype(int) for name in flags
            }
            values = table.drop_columns(["id", "in_stock", *flags]).replace_schema_metadata()
            values = values.rename_columns([column.name for column in columns.others])
            ids = Vocabulary(table["id"].combine_chunks())
            return cls(ids, values, table["in_stock"].to_numpy(), columns, verdicts)


def _says_less(new: Column, new_type: pa.DataType, old: Column, old_type: pa.DataType) -> bool:
    """Whether an update's column is less informative than the old one, whose kind then stays."""
    if new.kind == "none":
        return old.kind != "none" or old_type == TAGS
    return old.kind == "tags" and new_type == pa.string()


def _listed(texts: list[str]) -> str:
    """Join a user's column names for one line of a terminal."""
    shown = [text if text.isprintable() else repr(text) for text in texts[:_LISTED]]
    return ", ".join(shown) + (f" and {len(texts) - _LISTED:,} more" if texts[_LISTED:] else "")
