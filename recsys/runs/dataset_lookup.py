"""Find the dataset that a stored run was trained on."""

from collections.abc import Iterator

from recsys.core.errors import InputError
from recsys.data.cache import IN_RUN
from recsys.data.dataset import MANIFEST, Dataset
from recsys.runs.documents import ExportOrigin
from recsys.runs.layout import AUTO, EXPERIMENT, EXPORT, FORMAT_VERSION, SEARCH
from recsys.runs.run import Run
from recsys.storage import files
from recsys.storage.documents import read_document
from recsys.storage.files import StoragePath
from recsys.storage.remote import is_at_home


def dataset_of(run: Run) -> Dataset:
    """Open the run's dataset: a kept copy, or else the original if it hasn't changed."""
    for folder in _folders_with_copies(run):
        if (folder / IN_RUN / MANIFEST).exists():
            dataset = Dataset.open(folder / IN_RUN)
            if dataset.manifest.content_hash == run.data.content_hash:
                return dataset
    if not is_at_home(run.data.path, str(run.path)):
        raise InputError(
            f"The run's dataset is at {run.data.path!r}, which is not the run's own store. "
            "If you trust that address, give it with --data."
        )
    if not (path := files.storage_path(run.data.path)).exists():
        raise InputError(f"The run's dataset, {run.data.path}, is gone. Name one with --data.")
    dataset = Dataset.open(path)
    if dataset.manifest.content_hash != run.data.content_hash:
        raise InputError(
            f"{run.data.path} has changed since the run was trained on it. To use it as it "
            "is now, name it with --data."
        )
    return dataset


def _folders_with_copies(run: Run) -> Iterator[StoragePath]:
    """Yield the run's folder, an export's source run, and any search or experiment around them."""
    folders = [run.path]
    if (run.path / EXPORT).exists():
        origin = read_document(run.path / EXPORT, ExportOrigin, FORMAT_VERSION).run
        if is_at_home(origin, str(run.path)):
            folders.append(files.storage_path(origin))
    yield from folders
    for outer in (folder.parent.parent for folder in folders):
        if any((outer / marker).exists() for marker in (SEARCH, EXPERIMENT, AUTO)):
            yield outer
