"""What a collaborative run stores: the items that each user has had or rated low."""

from collections.abc import Sequence
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa

from recsys.data.arrays import UNKNOWN, Ints, check_numbers
from recsys.data.bars import BARRED
from recsys.data.dataset import DISLIKED, USERS, Dataset
from recsys.data.histories import Histories
from recsys.data.manifest import SPLITS
from recsys.data.pairs import PAIRS, pair_ids, pair_numbers
from recsys.data.stored.ids import CLICKS_FILE, LATE_FILE, StoredIds
from recsys.data.vocabulary import Vocabulary
from recsys.data.warm_start.latest_clicks import CLICKS
from recsys.storage import files
from recsys.storage.parquet import write_table

_OUTSIDE_FILE = "outside.parquet"

Kind = Literal["seen", "tested", "disliked"]


class CollaborativeIds(StoredIds):
    kinds = ("items", "users")
    _optional_files = (DISLIKED, BARRED, _OUTSIDE_FILE, LATE_FILE, CLICKS_FILE)

    @cached_property
    def seen(self) -> Histories:
        return self.histories("seen")

    @cached_property
    def disliked(self) -> Histories:
        return self.histories("disliked")

    def read_for_requests(self) -> None:
        super().read_for_requests()
        _ = self.seen, self.disliked, self._outside

    def histories(self, kind: Kind) -> Histories:
        """Each user's items: in any split, in a separate test log, or with too low a rating."""
        if kind == "tested" and kind not in self._columns(USERS):
            none = np.zeros(0, np.int64)
            return Histories.of(none, none, len(self.vocabularies.users or ()))
        lists = self._column(USERS, kind, pa.large_list(pa.int64()))
        with files.reading(self.folder / USERS):
            items = check_numbers(lists.values.to_numpy().copy(), len(self.vocabularies.items))
        return Histories(np.arange(len(lists)), lists.offsets.to_numpy().copy(), items)

    def pairs(self, kind: Kind) -> pa.Table:
        """The `histories` as ids, each user's oldest first."""
        users, own = self.vocabularies.users, self.histories(kind)
        assert users is not None
        return pair_ids(own.rows, own.items, users, self.vocabularies.items)

    def low_ratings(self) -> pa.Table:
        """The disliked pairs as ids, even those unknown here: a later run may know them."""
        return pa.concat_tables([self.pairs("disliked"), self._table(DISLIKED, PAIRS)])

    def pairs_outside(self) -> pa.Table:
        """The users' items that the model or an ancestor lacked, and so never learned."""
        return self._table(_OUTSIDE_FILE, PAIRS)

    def hidden_by_id(self, user_ids: Sequence[str | None], items: Vocabulary) -> Histories:
        """Return these users' pairs with `items` that are stored by id, and not in `users.parquet`.

        The user of such a pair is unknown to the model, or its item joined the model later.
        """
        users, every, ids = self._outside
        user = users.encode([id_ or "" for id_ in user_ids] if len(users) else [])
        [row] = np.nonzero(user != UNKNOWN)
        own = every[user[row]]
        number = items.translate(Vocabulary(ids.take(own.items)))
        is_known = number != UNKNOWN
        return Histories.of(row[own.rows[is_known]], number[is_known], len(user_ids))

    @property
    def has_pairs_by_id(self) -> bool:
        return len(self._outside[0]) > 0

    @cached_property
    def _outside(self) -> tuple[Vocabulary, Histories, pa.Array]:
        """The users of the pairs that are stored by id, each one's pairs, and the pairs' items."""
        pairs = pa.concat_tables([self.pairs_outside(), self._table(DISLIKED, PAIRS)])
        coded = pairs["user"].combine_chunks().dictionary_encode()
        user = coded.indices.to_numpy().astype(np.int64)
        every = Histories.of(user, np.arange(len(user)), len(coded.dictionary))
        return Vocabulary(coded.dictionary), every, pairs["item"].combine_chunks()

    def latest_interactions(self) -> pa.Table:
        """The latest `CLICKS` that the model trained on, for a warm start's trending scores."""
        return self._table(CLICKS_FILE, CLICKS)

    def history(self) -> pa.Table:
        return self.pairs("seen")

    def learnable_pairs(self) -> pa.Table:
        tested = self.pairs("tested")
        return self.history().join(tested, PAIRS.names, join_type="left anti", use_threads=False)

    def _write_rest(self, dataset: Dataset, unknown_items: pa.Table) -> None:
        users = dataset.vocabularies.users
        assert users is not None
        known = dataset.vocabulary.translate(dataset.all_items)
        columns = {"id": users.ids}
        lists = {"seen": dataset.histories(*SPLITS), "disliked": dataset.disliked()}
        if dataset.manifest.has_test_log:
            lists["tested"] = dataset.histories("test")
        for name, every in lists.items():
            own = every[: len(users)].renumbered(known)
            items = pa.array(own.items, pa.int32())
            columns[name] = pa.LargeListArray.from_arrays(own.offsets, items)
        write_table(self.folder / USERS, pa.table(columns))
        low = dataset.low_ratings().select(PAIRS.names)
        outside = low.filter(pair_numbers(low, users, dataset.vocabulary) == UNKNOWN)
        self._write_optional(DISLIKED, outside)
        self._write_optional(_OUTSIDE_FILE, dataset.pairs_outside())

    def _learned(self, dataset: Dataset) -> tuple[Ints, Ints]:
        # Imported here to avoid a circular import.
        from recsys.data.warm_start.learned_interactions import latest_interactions

        return self._keep_clicks(latest_interactions(dataset), dataset)

    def _bars_to_keep(self, dataset: Dataset) -> pa.Table:
        """Return the bars to store. Without times, each is placed before all of a later log."""
        bars = dataset.bars()
        if dataset.manifest.has_times:
            return bars
        return bars.set_column(2, "time", pa.array(np.full(len(bars), -1)))

    def _decode(self) -> None:
        _ = self.low_ratings(), self.pairs_outside(), self.latest_interactions()
