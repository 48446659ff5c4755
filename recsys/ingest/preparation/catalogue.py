"""Add a catalogue to the dataset that is being prepared."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.arrays import UNKNOWN
from recsys.data.catalogue.table import CATALOGUE, Catalogue, Columns
from recsys.data.manifest import CatalogueFacts
from recsys.data.vocabulary import Vocabulary
from recsys.data.warm_start.learned_rows import LearnedRows
from recsys.ingest.catalogue import read_catalogue
from recsys.ingest.database import Database
from recsys.ingest.logs.clicks import Clicks

CREATE_LISTED = "CREATE TABLE IF NOT EXISTS listed (id VARCHAR)"
"""SQL for the table of the items that join the vocabulary without a training click."""


class CatalogueSource(NamedTuple):
    source: Any  # a path or a frame
    like: Columns | None = None  # of a warm start's parent, whose catalogue this one updates
    base: Catalogue | None = None  # to merge it into, for a model that has no parent to do that

    def read(self, db: Database, clicks: Clicks, learned: LearnedRows | None) -> Catalogue:
        if self.base is not None and self.source is None:
            return self.base
        items, column = _known_items(db, learned), clicks.columns.names["item"]
        own = read_catalogue(self.source, items, column, clicks.options.encoding, self.like)
        return own if self.base is None else self.base.updated(own)


@dataclass(frozen=True)
class Listing:
    """A catalogue whose in-stock items are in the table `listed`, to join the vocabulary."""

    catalogue: Catalogue
    log_items: Vocabulary

    @classmethod
    def of(
        cls, db: Database, clicks: Clicks, catalogue: Catalogue, learned: LearnedRows | None
    ) -> Self:
        """Fill `listed` with the in-stock items that no parent run has seen, spelled as in the log.

        Nothing is listed if the catalogue has no features, since a model couldn't score such items.
        """
        logged = _known_items(db, None)
        if catalogue.has_features and not clicks.options.top_items:
            number, is_wanted = logged.translate(catalogue.ids), catalogue.in_stock
            spelled = logged.ids.take(pa.array(number, mask=number == UNKNOWN))
            for met in _met_by(learned):
                is_wanted = is_wanted & (Vocabulary(met).translate(catalogue.ids) == UNKNOWN)
            ids = pc.coalesce(spelled, catalogue.ids.ids).filter(is_wanted)
            db.connection.register("in_stock", pa.table({"id": ids}))
            db.run(f"{CREATE_LISTED}; INSERT INTO listed SELECT DISTINCT id FROM in_stock")
        return cls(catalogue, logged)

    def facts(self, db: Database) -> CatalogueFacts:
        """Count the rows and items, once the table `items` is made."""
        catalogue = self.catalogue
        return CatalogueFacts(
            columns=catalogue.columns,
            rows=len(catalogue),
            out_of_stock=int((~catalogue.in_stock).sum()),
            log_items=len(self.log_items),
            described=int((catalogue.ids.translate(self.log_items) != UNKNOWN).sum()),
            joined=db.count("items SEMI JOIN listed USING (id) WHERE known AND count = 0"),
        )

    def write(self, folder: Path, content_hash: str) -> str:
        """Write the catalogue. Returns the hash of its values and of the other content."""
        catalogue = self.catalogue
        catalogue.write(folder / CATALOGUE)
        digest = hashlib.sha256((content_hash + catalogue.columns.model_dump_json()).encode())
        for flags in (catalogue.in_stock, *catalogue.verdicts.values()):
            digest.update(flags.tobytes())
        for column in (catalogue.ids.ids, *catalogue.values.columns):
            digest.update(column.is_null().to_numpy(zero_copy_only=False).tobytes())
            values = column.drop_null()
            if pa.types.is_fixed_size_list(values.type):
                digest.update(pc.list_flatten(values).to_numpy(zero_copy_only=False).tobytes())
            else:
                digest.update(json.dumps(values.to_pylist(), default=str).encode())
        return digest.hexdigest()


def _known_items(db: Database, learned: LearnedRows | None) -> Vocabulary:
    """The items of the view `clicks`, and those of a warm start's parent."""
    own = db.table("SELECT DISTINCT item FROM clicks ORDER BY item")["item"].chunks
    every = [*own, *([learned.items.ids] if learned else [])]
    return Vocabulary(pa.chunked_array(every, pa.string()).unique())


def _met_by(learned: LearnedRows | None) -> list[pa.Array]:
    """The ids that a parent has in its vocabulary, and those that its filters have left out."""
    if learned is None:
        return []
    rare = [] if learned.rare is None else learned.rare.filter(pc.field("count") > 0)["id"].chunks
    return [learned.items.ids, *rare]
