"""Turn a log into a dataset folder."""

import logging

import pyarrow as pa

from recsys import files
from recsys.data.database import Database, database
from recsys.data.dataset import CONTENT, FORMAT_VERSION, MANIFEST, Dataset, Manifest
from recsys.data.inherited_options import Earlier
from recsys.data.logs.locations import Log
from recsys.data.logs.read import Clicks, read_clicks
from recsys.data.options import PrepareOptions
from recsys.data.preparation.sessions import split_sessions
from recsys.data.preparation.shards import write_interactions, write_sessions
from recsys.data.preparation.users import split_users
from recsys.errors import InputError
from recsys.files import Place

_STAGES = {
    "session": (split_sessions, write_sessions),
    "collaborative": (split_users, write_interactions),
}

_log = logging.getLogger(__name__)


def prepare(log: Log, test: Log | None, out: Place, options: PrepareOptions) -> Dataset:
    """Write the dataset. An earlier one at `out` stays whole until the new manifest is there."""
    _check_is_ours(out)
    with database() as db:
        clicks = read_clicks(db, log, test, options)
        if test is None:
            return _write(db, clicks, {"train"}, out)
        shared = """(FROM clicks WHERE is_test) SEMI JOIN (FROM clicks WHERE NOT is_test)
            USING (owner, item, time)"""
        if rows := db.count(shared):
            _log.warning("Warning: %d rows of the test log are in the training log too.", rows)
        return _write(db, clicks, {"train", "test"}, out)


def prepare_test(
    log: Log, out: Place, options: PrepareOptions, earlier: Earlier, history: pa.Table | None
) -> Dataset:
    """Write a dataset that tests on all of `log`.

    `history` has the items of a model's users (place, user, item). They become the training split.
    """
    with database() as db:
        whole = options.model_copy(update={"valid_fraction": 0, "split": "leave-one-out"})
        clicks = read_clicks(db, None, log, whole, earlier)
        if history is not None:
            db.connection.register("history", history)
            new = "clicks ANTI JOIN history ON owner = history.user AND clicks.item = history.item"
            if not db.count(new):
                raise InputError(
                    "A run's own data has every interaction of the log: none can test."
                )
            rating = ", 'Infinity'::DOUBLE" * (clicks.options.min_rating is not None)
            db.run(
                f"""ALTER VIEW clicks RENAME TO later; CREATE VIEW clicks AS FROM later
                UNION ALL SELECT false, -1 - place, user, item, place{rating} FROM history"""
            )
            clicks.rows += len(history)
        dataset = _write(db, clicks, {"test"}, out)
    dataset.manifest.rows -= len(history or ())  # Only the log's rows are reported.
    return dataset


def _write(db: Database, clicks: Clicks, given: set[str], out: Place) -> Dataset:
    options = clicks.options
    split, write = _STAGES[options.task]
    split(db, clicks, given)
    stored = options.model_dump() | ({"test_fraction": None} if "test" in given else {})
    with files.writing_to(out), files.staging(out) as content:
        manifest = Manifest(
            task=options.task,
            options=stored,
            columns=clicks.columns.names,
            gap=clicks.gap,
            rows=clicks.rows,
            dropped=clicks.dropped,
            **write(db, content, has_times=clicks.has_times)._asdict(),
        )
        final = out / manifest.content_folder
        for file in list(content.iterdir()):
            files.move(file, final / file.name)
        files.write_document(out / MANIFEST, manifest, FORMAT_VERSION)
        for path in files.children(out):
            if path != final and _is_content(path):
                files.remove(path)
    return Dataset(out, manifest)


def _is_content(path: Place) -> bool:
    return path.is_dir() and bool(files.is_scratch(path) or CONTENT.fullmatch(path.name))


def _check_is_ours(out: Place) -> None:
    if (out / MANIFEST).exists():
        Dataset.open(out)
    elif out.is_file() or not all(
        files.is_scratch(p) or _is_content(p) for p in files.children(out)
    ):
        raise InputError(f"{out} exists and is not a dataset. Choose another --out.")
