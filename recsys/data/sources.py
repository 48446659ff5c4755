"""What `--data` may name: a dataset, a log, or nothing, which is the synthetic shop."""

import hashlib
import logging
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from recsys import files
from recsys.data import synthetic
from recsys.data.dataset import MANIFEST, Dataset
from recsys.data.options import PrepareOptions

_log = logging.getLogger(__name__)


def find_dataset(data: Path | None, task: str, cache: Path) -> Dataset:
    """Open a dataset, or prepare one for `task` in `cache`, once for each content."""
    if data is None:
        # The generator's own source is its content.
        name, content = "synthetic-shop", Path(synthetic.__file__)
        _log.info("No data given: using the built-in synthetic shop.")
    elif data.is_file():
        name, content = "log", data
    else:
        return Dataset.open(data)

    with files.reading(content), content.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(f"{task} {version('recsys')}".encode())
    out = cache / f"{name}-{digest.hexdigest()[:16]}"
    files.make_folder(cache)
    with FileLock(out.with_suffix(".lock")):  # Runs that start together prepare it once.
        if (out / MANIFEST).exists():
            return Dataset.open(out)
        from recsys.data.prepare import prepare  # DuckDB is not needed for a prepared dataset.

        _log.info("Preparing a dataset in %s.", out)
        return prepare(data or synthetic.shop(), None, out, PrepareOptions.of({"task": task}))
