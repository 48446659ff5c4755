"""The name of a run's folder when the user gives no `--out`."""

from recsys.data.dataset import Dataset
from recsys.runs.documents import Parent
from recsys.settings.run_settings import Settings
from recsys.storage import files
from recsys.storage.files import StoragePath


def default_path(settings: Settings, dataset: Dataset, parent: Parent | None) -> StoragePath:
    """A run that `train.max_steps` stopped is the start of the run without it, in its folder."""
    values = settings.identity("train.max_steps", defaults=False)
    hashes = [dataset.manifest.content_hash, *([parent.weights_hash] if parent else [])]
    return files.default_folder(settings.name, [values, *hashes])
