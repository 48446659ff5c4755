"""The item and user ids that a run stores beside its weights, with the items' counts."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from recsys.data.arrays import UNKNOWN, Floats, Ints
from recsys.data.bars import BARRED, BARS
from recsys.data.catalogue.table import CATALOGUE, Catalogue, Columns
from recsys.data.dataset import ITEMS, Dataset
from recsys.data.trending import trending_scores
from recsys.data.vocabulary import Vocabularies, Vocabulary
from recsys.data.warm_start.latest_clicks import CLICKS
from recsys.data.warm_start.stored_visits import StoredVisits
from recsys.storage import files
from recsys.storage.files import StoragePath
from recsys.storage.parquet import read_parquet, write_table

CLICKS_FILE = "clicks.parquet"
LATE_FILE = "late-items.parquet"
RARE_FILE = "rare-items.parquet"

_TRENDING = "trending"  # a column of the items

_IDS = pa.schema({"id": pa.string()})
COUNTS = pa.schema({"id": pa.string(), "count": pa.int64()})


@dataclass(frozen=True)
class StoredIds(ABC):
    """The vocabularies and counts in a run's folder. Each task's subclass adds its own rows."""

    folder: StoragePath

    kinds: ClassVar[tuple[str, ...]]  # "items" and maybe "users": constructor arguments
    _optional_files: ClassVar[tuple[str, ...]]  # written only if they have rows

    @cached_property
    def vocabularies(self) -> Vocabularies:
        columns = (self._column(f"{kind}.parquet", "id", pa.string()) for kind in self.kinds)
        return Vocabularies(*map(Vocabulary, columns))

    @property
    def named(self) -> Vocabularies:
        """The model's items, and the users whose rows are stored: what a request may name."""
        return self.vocabularies

    @cached_property
    def catalogue(self) -> Catalogue | None:
        """Every row of the run's catalogue, whether or not the model has its item."""
        return Catalogue.read(self.folder / CATALOGUE) if self.has_catalogue else None

    @cached_property
    def has_catalogue(self) -> bool:
        return (self.folder / CATALOGUE).exists()

    @property
    def feature_columns(self) -> Columns | None:
        """The catalogue's columns, if any is a feature.

        A warm start reads its catalogue by them.
        """
        return self.catalogue.columns if self.catalogue and self.catalogue.has_features else None

    def bars(self) -> pa.Table:
        """The users' barring events, as a table of `BARS`."""
        return self._bars

    @cached_property
    def _bars(self) -> pa.Table:
        return self._table(BARRED, BARS)

    def late_items(self) -> pa.Array:
        """The ids of catalogue rows that the weights lack, and that are added on loading."""
        return self._table(LATE_FILE, _IDS)["id"].combine_chunks()

    def item_counts(self) -> Ints:
        """Each item's count in all that the model and its parent have learned from."""
        return self._column(ITEMS, "count", pa.int64()).to_numpy()

    def trending(self) -> Floats:
        """Each item's trending score or, without times or in format 1, its count."""
        name = _TRENDING if _TRENDING in self._columns(ITEMS) else "count"
        scores = self._column(ITEMS, name, pa.float64())
        with files.reading(self.folder / ITEMS):
            if scores.null_count or not np.isfinite(scores).all():
                raise ValueError("an item's score is no number.")
        return scores.to_numpy()

    def read_for_requests(self) -> None:
        """Read now what requests would read on first use, so that none needs the folder."""
        _ = self.named, self.bars()

    def rare_items(self) -> pa.Table:
        """The `COUNTS` of items with too few clicks so far. They add up over warm starts."""
        return self._table(RARE_FILE, COUNTS)

    def latest_clicks(self) -> pa.Table:
        """The latest `CLICKS` that the model has learned, if its task stores any."""
        return CLICKS.empty_table()

    def history(self) -> pa.Table | None:
        """The (user, item) pairs that the run has seen, if its task stores any."""
        return None

    def learnable_pairs(self) -> pa.Table | None:
        """The `history` without the pairs of a separate test log."""
        return None

    def visits(self) -> StoredVisits | None:
        """The users' timelines with their ids, if the run's task stores any."""
        return None

    def write(self, dataset: Dataset) -> None:
        counted = pa.table([dataset.all_items.ids, dataset.all_item_counts()], schema=COUNTS)
        items = counted.slice(0, dataset.manifest.items)
        if dataset.manifest.has_times:
            scores = trending_scores([self._learned(dataset)], dataset.total_counts())
            items = items.append_column(_TRENDING, pa.array(scores))
        write_table(self.folder / ITEMS, items)
        self._write_rest(dataset, counted.slice(dataset.manifest.items))
        if dataset.catalogue is not None:
            dataset.catalogue.write(self.folder / CATALOGUE)
            self._write_optional(LATE_FILE, pa.table([dataset.late_items()], schema=_IDS))
        if len(bars := self._bars_to_keep(dataset)):
            write_table(self.folder / BARRED, bars)

    def copy_to(self, folder: StoragePath) -> None:
        """Copy the files. They are parsed first, so that a symlink can't leak a private file."""
        self._decode()
        _ = self.catalogue, self.bars(), self.late_items()
        names = (*self._optional_files, CATALOGUE)
        optional = [name for name in names if (self.folder / name).exists()]
        for name in [f"{kind}.parquet" for kind in self.kinds] + optional:
            files.copy(self.folder / name, folder / name)

    def _bars_to_keep(self, dataset: Dataset) -> pa.Table:
        return dataset.bars()

    @abstractmethod
    def _learned(self, dataset: Dataset) -> tuple[Ints, Ints]:
        """The items and times of the latest rows that the model and its ancestors learn from.

        Writes them too, if a warm start would not find them among the other files.
        """

    def _keep_clicks(self, clicks: pa.Table, dataset: Dataset) -> tuple[Ints, Ints]:
        """Write `CLICKS`, and return their items and times, shuffled to break ties fairly."""
        write_table(self.folder / CLICKS_FILE, clicks)
        items = dataset.vocabulary.translate(Vocabulary(clicks["item"].combine_chunks()))
        known = np.random.default_rng(0).permutation(np.flatnonzero(items != UNKNOWN))
        return items[known], clicks["time"].to_numpy()[known]

    @abstractmethod
    def _write_rest(self, dataset: Dataset, unknown_items: pa.Table) -> None:
        """Write all but the items. `unknown_items` has the `COUNTS` of those the model lacks."""

    @abstractmethod
    def _decode(self) -> None:
        """Read every file, so that a damaged one is refused."""

    def _write_optional(self, file: str, table: pa.Table) -> None:
        if len(table):
            write_table(self.folder / file, table)
        else:
            files.remove(self.folder / file)

    def _table(self, file: str, schema: pa.Schema) -> pa.Table:
        """Read a file that the run has only if there is something to put in it."""
        if file not in self._optional_files or not (self.folder / file).exists():
            return schema.empty_table()
        return pa.table([self._column(file, f.name, f.type) for f in schema], schema=schema)

    def _columns(self, file: str) -> list[str]:
        return read_parquet(self.folder / file, lambda opened: opened.schema_arrow.names)

    def _column(self, file: str, name: str, type_: pa.DataType) -> pa.Array:
        def decode(opened: Any) -> pa.Array:
            return opened.read([name], use_threads=False)[name].combine_chunks().cast(type_)

        return read_parquet(self.folder / file, decode)
