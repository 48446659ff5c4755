"""The name of a run's folder when the user gives no `--out`. It stays the same across releases."""

from typing import Any

from recsys.data.dataset import Dataset
from recsys.runs.documents import Parent
from recsys.runs.migrations import original_values
from recsys.settings.run_settings import Settings
from recsys.storage import files


def default_path(settings: Settings, dataset: Dataset, parent: Parent | None) -> files.StoragePath:
    """Name a folder after the settings, data and parent. Raising `train.max_steps` resumes it."""
    values = naming_values(settings, "train.max_steps")
    hashes = [dataset.manifest.content_hash, *([parent.weights_hash] if parent else [])]
    return files.default_folder(settings.name, [values, *hashes])


def naming_values(settings: Settings, *without: str) -> dict[str, Any]:
    """Return the settings that name a folder: those that differ from their original default."""
    original = original_values(settings.task, settings.name)
    changed = settings.values(exclude_defaults=True)
    return {
        key: value
        for key, value in settings.identity(*without).items()
        if (value != original[key] if key in original else key in changed)
    }
