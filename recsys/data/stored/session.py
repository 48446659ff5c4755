"""What a session run stores: its latest clicks, and the counts of items too rare to know."""

import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.arrays import Ints
from recsys.data.dataset import Dataset
from recsys.data.stored.ids import CLICKS_FILE, LATE_FILE, RARE_FILE, StoredIds
from recsys.data.warm_start.latest_clicks import CLICKS
from recsys.storage.parquet import write_table


class SessionIds(StoredIds):
    kinds = ("items",)
    _optional_files = (CLICKS_FILE, RARE_FILE, LATE_FILE)

    def latest_clicks(self) -> pa.Table:
        """A run of format 1 or without times has none."""
        return self._table(CLICKS_FILE, CLICKS)

    def _write_rest(self, dataset: Dataset, unknown_items: pa.Table) -> None:
        if len(rare := unknown_items.filter(pc.field("count") > 0)):
            write_table(self.folder / RARE_FILE, rare)

    def _learned(self, dataset: Dataset) -> tuple[Ints, Ints]:
        return self._keep_clicks(dataset.latest_clicks(), dataset)

    def _decode(self) -> None:
        _ = self.vocabularies, self.latest_clicks(), self.rare_items()
