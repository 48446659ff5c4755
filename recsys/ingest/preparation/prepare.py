"""Turn a log into a dataset folder."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from recsys.core.errors import InputError
from recsys.core.warning_list import collecting, warn
from recsys.data.dataset import CONTENT, FORMAT_VERSION, MANIFEST, Dataset
from recsys.data.inherited_options import Earlier
from recsys.data.manifest import SPLITS, Manifest, SplitName
from recsys.data.options import ALREADY_LEARNED, PrepareOptions
from recsys.data.vocabulary import Vocabularies
from recsys.data.warm_start.learned_rows import LearnedRows
from recsys.ingest.database import Database, database
from recsys.ingest.files.locations import Log, find_log
from recsys.ingest.logs.clicks import Clicks
from recsys.ingest.logs.read import read_clicks
from recsys.ingest.preparation.catalogue import CREATE_LISTED, CatalogueSource, Listing
from recsys.ingest.preparation.new_rows import leave_out
from recsys.ingest.preparation.shards import Written
from recsys.ingest.preparation.splits import last_time
from recsys.storage import files
from recsys.storage.documents import write_document
from recsys.storage.files import StoragePath
from recsys.storage.parquet import parquet_parts

_NOTED = ("gap", "guesses", "events", "day_first", "actions", "bar_events", "impressions")


class Stages(NamedTuple):
    """The steps of preparing that differ between tasks."""

    split: Callable[[Database, Clicks, set[str]], None]
    write: Callable[[Database, Path, Clicks, set[str]], Written]
    as_log: Callable[[Dataset, SplitName], Iterator[pa.Table]]


def prepare(
    log: Log,
    test: Log | None,
    out: StoragePath,
    options: PrepareOptions,
    stages: Stages,
    learned: LearnedRows | None = None,
    catalogue: CatalogueSource | None = None,
) -> Dataset:
    """Write the dataset. An earlier one at `out` stays whole until the new manifest is there.

    What is `learned` is left out before the log is filtered and split.
    """
    _check_is_ours(out)
    with database() as db, collecting() as warnings:
        known = learned.vocabularies if learned else None
        earlier = Earlier()
        if learned:
            earlier = Earlier(
                day_first=learned.day_first,
                actions=learned.actions,
                bar_events=learned.bar_events,
                impressions=learned.impressions,
            )
        clicks = read_clicks(db, log, test, options, earlier, known=known)
        leave_out(db, clicks, learned)
        listing = catalogue and Listing.of(db, clicks, catalogue.read(db, clicks, learned), learned)
        if test is None:
            return _write(db, clicks, stages, {"train"}, out, listing, warnings=warnings)
        if rows := _rows_in_both_logs(db, clicks):
            warn("%d rows of the test log are in the training log too.", rows)
        return _write(db, clicks, stages, {"train", "test"}, out, listing, warnings=warnings)


def prepare_rest(
    dataset: Dataset,
    out: StoragePath,
    options: PrepareOptions,
    stages: Stages,
    learned: LearnedRows,
) -> Dataset:
    """Write a dataset of the rows that aren't `learned`, filtered and split again."""
    manifest = dataset.manifest
    _check_is_ours(out)
    with database() as db:

        def as_log(*splits: SplitName) -> Log:
            with parquet_parts(path := db.scratch / f"{splits[0]}.parquet") as write:
                for split in splits:
                    for table in stages.as_log(dataset, split):
                        write(table)
            return find_log(path, options.layout)

        if manifest.has_test_log:
            log, test, given = as_log("train", "valid"), as_log("test"), {"train", "test"}
        else:
            log, test, given = as_log(*SPLITS), None, {"train"}
        clicks = read_clicks(db, log, test, options, is_exact=True)
        leave_out(db, clicks, learned, was_cut=manifest.gap is not None)
        reading = manifest.model_dump(
            include={"options", "columns", "gap", "day_first", "bar_events", "impressions"}
        )
        db.connection.register("stored_bars", dataset.bars())
        db.run("INSERT INTO bars SELECT *, 0 FROM stored_bars")
        listing = Listing.of(db, clicks, dataset.catalogue, learned) if dataset.catalogue else None
        return _write(db, clicks, stages, given, out, listing, **reading)


def prepare_test(
    log: Log,
    out: StoragePath,
    options: PrepareOptions,
    stages: Stages,
    earlier: Earlier,
    known: Vocabularies,
    history: pa.Table | None,
) -> Dataset:
    """Write a dataset that tests on all of `log`.

    `known` are a model's ids. `history` has the items of its users (position, user, item),
    which become the training split.
    """
    with database() as db:
        clicks = read_clicks(db, None, log, options.for_test_log(), earlier, known=known)
        learned = 0
        if history is not None:
            db.connection.register("history", history)
            new = "clicks ANTI JOIN history ON owner = history.user AND clicks.item = history.item"
            if not db.count(new):
                raise InputError(
                    "The run has trained on every interaction of the log, so none is left to test. "
                    "Give a later log, or leave --data out for the run's own test split."
                )
            pairs = f"(SELECT DISTINCT owner AS user, item FROM clicks WHERE {clicks.liked})"
            learned = db.count(f"{pairs} SEMI JOIN history USING (user, item)")
            rating = "" if clicks.options.min_rating is None else ", 'Infinity'::DOUBLE"
            db.run(
                f"""ALTER VIEW clicks RENAME TO later; CREATE VIEW clicks AS FROM later
                UNION ALL SELECT false, -1 - position, user, item, position{rating} FROM history"""
            )
            clicks.rows += len(history)
        dataset = _write(db, clicks, stages, {"test"}, out)
    dataset.manifest.rows -= len(history or ())  # Only the log's rows are reported.
    if learned:
        dataset.manifest.dropped["repeated_pair"] -= learned
        dataset.manifest.dropped[ALREADY_LEARNED] = learned
    return dataset


def _rows_in_both_logs(db: Database, clicks: Clicks) -> int:
    """Count the test log's rows that the training log has too.

    Without times, a session is in both if its id and its items are. Ids alone may be reused.
    """
    if clicks.has_times:
        return db.count(
            """(FROM clicks WHERE is_test) SEMI JOIN (FROM clicks WHERE NOT is_test)
            USING (owner, item, time)"""
        )
    rows = db.value(
        """WITH owners AS (
            SELECT is_test, owner, count(*) AS length, sum(hash(item)) AS items
            FROM clicks GROUP BY ALL
        ) SELECT sum(length) FROM (FROM owners WHERE is_test)
            SEMI JOIN (FROM owners WHERE NOT is_test) USING (owner, length, items)"""
    )
    return int(rows or 0)


def _write(
    db: Database,
    clicks: Clicks,
    stages: Stages,
    given: set[str],
    out: StoragePath,
    listing: Listing | None = None,
    **reading: Any,
) -> Dataset:
    """Split the clicks and write them. `reading` overrides the manifest's facts of the log."""
    db.run(CREATE_LISTED)
    stages.split(db, clicks, given)
    options = clicks.options
    stored = options.model_dump() | ({"test_fraction": None} if "test" in given else {})
    noted = {key: getattr(clicks, key) for key in _NOTED}
    columns = clicks.columns.names
    if options.event_col and (event := clicks.columns.extras.get("event")):
        columns["event"] = event.name  # Store it, since it may not have a usual name.
    reading = {"options": stored, "columns": columns} | noted | reading
    with files.writing_to(out), files.staging(out) as content:
        manifest = Manifest(
            task=options.task,
            rows=clicks.rows,
            dropped=clicks.dropped,
            last_time=last_time(db, "split_rows") if clicks.has_times else None,
            **reading,
            **stages.write(db, content, clicks, given)._asdict(),
        )
        if listing:
            manifest.catalogue = listing.facts(db)
            manifest.content_hash = listing.write(content, manifest.content_hash)
        final = out / manifest.content_folder
        for file in list(content.iterdir()):
            files.move(file, final / file.name)
        write_document(out / MANIFEST, manifest, FORMAT_VERSION)
        for path in files.children(out):
            if path != final and _is_content(path):
                files.remove(path)
    return Dataset(out, manifest)


def _is_content(path: StoragePath) -> bool:
    return path.is_dir() and bool(files.is_scratch(path) or CONTENT.fullmatch(path.name))


def _check_is_ours(out: StoragePath) -> None:
    if (out / MANIFEST).exists():
        Dataset.open(out)
    elif out.is_file() or not all(
        files.is_scratch(p) or _is_content(p) for p in files.children(out)
    ):
        raise InputError(f"{out} exists and is not a dataset. Choose another --out.")
