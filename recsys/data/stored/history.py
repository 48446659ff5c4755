"""What a history run stores: every user's visits, with their times."""

from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.data.actions import ACTIONS, MOST_ACTIONS
from recsys.data.arrays import Ints, check_numbers
from recsys.data.bars import BARRED
from recsys.data.dataset import USERS, Dataset
from recsys.data.examples import TIMES
from recsys.data.manifest import SPLITS
from recsys.data.stored.ids import LATE_FILE, RARE_FILE, StoredIds
from recsys.data.times import MOST_MISDATED, latest_plausible_time
from recsys.data.visits import Timelines
from recsys.data.vocabulary import Vocabularies, Vocabulary
from recsys.data.warm_start.stored_visits import StoredVisits
from recsys.storage import files
from recsys.storage.parquet import read_parquet, write_table


class HistoryIds(StoredIds):
    """Its models have no parameters for users, so `vocabularies` has only the items.

    `rare_items` has every other item of the timelines too, with a count of 0.
    """

    kinds = ("items",)
    _optional_files = (USERS, RARE_FILE, BARRED, LATE_FILE)

    @cached_property
    def all_users(self) -> Vocabulary:
        """The users of `timelines`, in its order."""
        ids = self._column(USERS, "id", pa.string())
        with files.reading(self.folder / USERS):
            if ids.null_count or not len(ids):
                raise ValueError("it lacks its users' ids.")
        return Vocabulary(ids)

    @cached_property
    def all_items(self) -> Vocabulary:
        """The items of `timelines`: the vocabulary, then those outside it."""
        others = self.rare_items()["id"].chunks
        return Vocabulary(pa.concat_arrays([self.vocabularies.items.ids, *others]))

    @property
    def named(self) -> Vocabularies:
        return Vocabularies(self.vocabularies.items, self.all_users)

    @cached_property
    def last_time(self) -> int:
        """The time of the latest row, apart from a few that are dated in the future."""
        times = self.timelines().times
        past = times[times <= latest_plausible_time()]
        return int((past if len(past) > (1 - MOST_MISDATED) * len(times) else times).max())

    def read_for_requests(self) -> None:
        super().read_for_requests()
        _ = self.last_time

    def timelines(self) -> Timelines:
        """Every user's rows, of all splits but a separate test log. Each user has some."""
        return self._timelines

    @cached_property
    def _timelines(self) -> Timelines:
        size = len(self.all_items)

        def decode(opened: Any) -> Timelines:
            table = opened.read(use_threads=False).drop_columns("id")
            lists = {name: table[name].combine_chunks() for name in table.column_names}
            offsets = lists["items"].offsets.to_numpy().astype(np.int64)
            if not all(np.array_equal(each.offsets, offsets) for each in lists.values()):
                raise ValueError("its lists differ in length.")
            rows = {name: np.array(each.values) for name, each in lists.items()}
            rows[TIMES] = rows[TIMES].astype(np.int64, casting="safe")
            items = check_numbers(rows.pop("items").astype(np.int64, casting="safe"), size)
            if ACTIONS in rows:
                check_numbers(rows[ACTIONS].astype(np.int8, casting="safe"), MOST_ACTIONS)
            begins = rows.pop("begins").astype(bool)
            if not (np.diff(offsets).all() and begins[offsets[:-1]].all()):
                raise ValueError("it has a user without a visit.")
            if (np.delete(np.diff(rows[TIMES]), offsets[1:-1] - 1) < 0).any():
                raise ValueError("a user's times go backwards.")
            return Timelines(offsets, items, rows, begins)

        return read_parquet(self.folder / USERS, decode)

    def visits(self) -> StoredVisits:
        return StoredVisits(self.timelines(), self.all_users, self.all_items, bars=self.bars())

    def _write_rest(self, dataset: Dataset, unknown_items: pa.Table) -> None:
        splits = SPLITS[:-1] if dataset.manifest.has_test_log else SPLITS
        every = dataset.timelines(*splits)
        users, size = np.flatnonzero(np.diff(every.offsets)), dataset.manifest.items
        is_kept = np.append(np.ones(size, bool), unknown_items["count"].to_numpy() > 0)
        is_kept[every.items] = True
        self._write_optional(RARE_FILE, unknown_items.filter(is_kept[size:]))
        items = (is_kept.cumsum(dtype=np.int32) - 1)[every.items]
        offsets = np.append(0, every.offsets[users + 1])
        rows = {"items": items, "begins": every.begins, **every.columns}
        lists = {name: pa.LargeListArray.from_arrays(offsets, each) for name, each in rows.items()}
        ids = dataset.all_users.ids.take(users)
        write_table(self.folder / USERS, pa.table({"id": ids} | lists))

    def _learned(self, dataset: Dataset) -> tuple[Ints, Ints]:
        rows = dataset.timelines("train")
        is_known = rows.items < dataset.manifest.items
        return rows.items[is_known], rows.times[is_known]

    def _decode(self) -> None:
        _ = self.all_users, self.timelines()
