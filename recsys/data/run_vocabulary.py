"""The items and users that a run has numbers for, as its folder holds them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from recsys import files
from recsys.data.arrays import UNKNOWN, Ints, check_numbers
from recsys.data.dataset import DISLIKED, ITEMS, SPLITS, USERS, Dataset
from recsys.data.histories import Histories
from recsys.data.pairs import PAIRS, pair_ids, pair_numbers
from recsys.data.vocabulary import Vocabularies, Vocabulary
from recsys.files import Place


@dataclass(frozen=True)
class RunVocabulary:
    folder: Place
    task: str

    @property
    def names(self) -> list[str]:
        """Of the files that hold it."""
        if self.task != "collaborative":
            return [ITEMS]
        return [ITEMS, USERS, DISLIKED] if (self.folder / DISLIKED).exists() else [ITEMS, USERS]

    @cached_property
    def vocabularies(self) -> Vocabularies:
        return Vocabularies(
            *(Vocabulary(self._column(name, "id", pa.string())) for name in self.names[:2])
        )

    def item_counts(self) -> Ints:
        """In the training split."""
        return self._column(ITEMS, "count", pa.int64()).to_numpy()

    def histories(self, kind: Literal["seen", "disliked"]) -> Histories:
        """Each user's items in any split of the run's dataset, or those with too low a rating."""
        lists = self._column(USERS, kind, pa.large_list(pa.int64()))
        with files.reading(self.folder / USERS):
            items = check_numbers(lists.values.to_numpy().copy(), len(self.vocabularies.items))
        return Histories(np.arange(len(lists)), lists.offsets.to_numpy().copy(), items)

    def history(self) -> pa.Table | None:
        """The items that a collaborative run's users have seen, as ids, oldest first."""
        if (users := self.vocabularies.users) is None:
            return None
        seen = self.histories("seen")
        return pair_ids(seen.rows, seen.items, users, self.vocabularies.items)

    def low_ratings(self) -> pa.Table:
        """As ids. A later run may come to know a user or an item that this one doesn't."""
        users, disliked = self.vocabularies.users, self.histories("disliked")
        assert users is not None
        tables = [pair_ids(disliked.rows, disliked.items, users, self.vocabularies.items)]
        if DISLIKED in self.names:
            columns = [self._column(DISLIKED, name, pa.string()) for name in PAIRS.names]
            tables.append(pa.table(columns, schema=PAIRS))
        return pa.concat_tables(tables)

    def write(self, dataset: Dataset) -> None:
        counted = {"id": dataset.vocabulary.ids, "count": dataset.item_counts()}
        files.write_table(self.folder / ITEMS, pa.table(counted))
        if users := dataset.vocabularies.users:
            known = dataset.vocabulary.translate(dataset.all_items)
            columns = {"id": users.ids}
            for name, every in (
                ("seen", dataset.histories(*SPLITS)),
                ("disliked", dataset.disliked()),
            ):
                own = every[: len(users)].renumbered(known)
                items = pa.array(own.items, pa.int32())
                columns[name] = pa.LargeListArray.from_arrays(own.offsets, items)
            files.write_table(self.folder / USERS, pa.table(columns))
            low = dataset.low_ratings().select(PAIRS.names)
            outside = low.filter(pair_numbers(low, users, dataset.vocabulary) == UNKNOWN)
            if len(outside):
                files.write_table(self.folder / DISLIKED, outside)
            else:
                files.remove(self.folder / DISLIKED)

    def copy_to(self, folder: Place) -> None:
        """It is decoded first: a link could lead to any of the user's files."""
        if self.vocabularies.users is not None:
            self.low_ratings()
        for name in self.names:
            files.copy(self.folder / name, folder / name)

    def _column(self, file: str, name: str, type_: pa.DataType) -> pa.Array:
        def decode(opened: Any) -> pa.Array:
            return opened.read([name], use_threads=False)[name].combine_chunks().cast(type_)

        return files.read_parquet(self.folder / file, decode)
