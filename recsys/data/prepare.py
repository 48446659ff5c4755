"""Turn a log into a dataset folder."""

import logging
import shutil
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

from recsys import files
from recsys.data.columns import Columns
from recsys.data.dataset import CONTENT_PREFIX, MANIFEST, Dataset, Manifest
from recsys.data.logs import Log, read_log
from recsys.data.options import PrepareOptions
from recsys.data.shards import write_interactions, write_sessions
from recsys.data.splits import split_sessions
from recsys.data.user_splits import split_users
from recsys.errors import InputError

_STAGES = {
    "session": (split_sessions, write_sessions),
    "collaborative": (split_users, write_interactions),
}

_log = logging.getLogger(__name__)


def prepare(log: Log, test: Log | None, out: Path, options: PrepareOptions) -> Dataset:
    """Write the dataset. An earlier one at `out` stays whole until the new manifest is there."""
    _check_is_ours(out)
    with TemporaryDirectory(prefix="recsys-") as spill, _connect(spill) as db:
        columns = _read_logs(db, log, test, options)
        split, write = _STAGES[options.task]
        outcome = split(db, options, given_test=test is not None)
        with files.writing_to(out):
            content = files.partial_path(out)
            try:
                content.mkdir()
                manifest = Manifest(
                    task=options.task,
                    options=options.model_dump()
                    | ({} if test is None else {"test_fraction": None}),
                    columns=columns,
                    **asdict(outcome),
                    **write(db, content, outcome, has_times=bool(columns["time"]))._asdict(),
                )
                _publish(content, out, manifest)
            finally:
                shutil.rmtree(content, ignore_errors=True)
    return Dataset(out, manifest)


def _connect(spill: str) -> duckdb.DuckDBPyConnection:
    db = duckdb.connect(config={"temp_directory": spill, "autoinstall_known_extensions": False})
    return db.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")


def _read_logs(
    db: duckdb.DuckDBPyConnection, log: Log, test: Log | None, options: PrepareOptions
) -> Columns:
    columns = read_log(db, log, "log", options)
    if options.split == "time" and not columns["time"]:
        raise InputError("--split time needs times, and the log has no time column.")
    clicks = "SELECT false AS is_test, * FROM log"
    if test is not None:
        if bool(read_log(db, test, "test_log", options)["time"]) != bool(columns["time"]):
            raise InputError("Only one of the training log and the test log has a time column.")
        shared = f"SELECT count(*) FROM test_log SEMI JOIN log USING ({options.owner}, item, time)"
        if rows := db.sql(shared).fetchall()[0][0]:
            _log.warning("Warning: %d rows of the test log are in the training log too.", rows)
        clicks += " UNION ALL SELECT true, * FROM test_log"
    db.execute(f"CREATE VIEW clicks AS {clicks}")
    return columns


def _is_content(path: Path) -> bool:
    return path.is_dir() and (
        files.is_scratch(path) or path.match(CONTENT_PREFIX + "[0-9a-f]" * 16)
    )


def _check_is_ours(out: Path) -> None:
    if (out / MANIFEST).exists():
        Dataset.open(out)
    elif out.is_file() or not all(files.is_scratch(p) or _is_content(p) for p in out.glob("*")):
        raise InputError(f"{out} exists and is not a dataset. Choose another --out.")


def _publish(content: Path, out: Path, manifest: Manifest) -> None:
    final = out / manifest.content_folder
    final.mkdir(exist_ok=True)
    for file in list(content.iterdir()):
        file.replace(final / file.name)
    files.sync(final)
    files.write_json(out / MANIFEST, manifest.model_dump())
    for path in list(out.iterdir()):
        if path != final and _is_content(path):
            shutil.rmtree(path)
