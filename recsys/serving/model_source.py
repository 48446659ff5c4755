"""Find the models that a run or a folder of exports offers, and load one."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from recsys.recommender.export_folder import created_at, list_exports, may_hold_exports
from recsys.recommender.recommender import Recommender
from recsys.recommender.samples import SAMPLES, check_samples
from recsys.runs.layout import CONFIG, EXPORT, RESULT
from recsys.runs.run import Run
from recsys.serving.snapshots import FileVersion, Snapshot, version_of, versions_in
from recsys.storage import files
from recsys.storage.files import StoragePath

_NEEDED = (".json", ".parquet", ".safetensors", SAMPLES)
_NOT_NEEDED = ("-vectors.parquet", "ranks-test.parquet")


@dataclass(frozen=True)
class ModelSource:
    """An export or a run, as its files were at one moment."""

    path: StoragePath  # of the export or the run
    folder: StoragePath  # of the model that recommends, which is a subfolder if a run caught up
    versions: tuple[FileVersion, ...]  # none for a run that hasn't finished

    @classmethod
    def of(cls, path: StoragePath, folder: StoragePath) -> Self:
        needed = (
            each
            for each in versions_in(folder)
            if each.path.name.endswith(_NEEDED) and not each.path.name.endswith(_NOT_NEEDED)
        )
        return cls(path, folder, tuple(needed))

    @property
    def is_finished(self) -> bool:
        return bool(self.versions)

    def has_changed(self) -> bool:
        return self.is_finished and self != self.of(self.path, self.folder)


def model_sources(place: StoragePath) -> Iterator[ModelSource]:
    """Yield a folder's exports, newest first, or else the run or the export that `place` is."""
    if may_hold_exports(place):
        # Date an export with a damaged `export.json` by that file's time, so that it is tried and
        # reported.
        exports = list_exports(place, lambda export: _written([version_of(export / EXPORT)]))
        yield from (ModelSource.of(export, export) for export in exports)
        return
    run = Run.open(place)  # For a search or an experiment, it says what to name instead.
    if (run.folder / RESULT).exists():
        yield ModelSource.of(place, run.served().folder)
    elif run.checkpoints.steps():
        yield ModelSource(place, place, ())


def runs_within(place: StoragePath) -> list[StoragePath]:
    """The runs that lie in a folder of exports, where they are not served."""
    if (place / CONFIG).is_file():
        return []
    return [each for each in sorted(files.children(place), key=str) if _is_run(each)]


def _is_run(folder: StoragePath) -> bool:
    is_export = (folder / EXPORT).is_file() or (folder / SAMPLES).is_file()
    return not is_export and (folder / CONFIG).is_file()


def _written(versions: Iterable[FileVersion]) -> datetime | None:
    times = (datetime.fromtimestamp(each.modified / 1e9, UTC) for each in versions)
    return max(times, default=None)


class ModelCopy:
    """A model's files on this machine. A run that hasn't finished is read where it is."""

    def __init__(self, source: ModelSource, within: Path) -> None:
        self.source, self._snapshot = source, Snapshot(source.versions, within)
        self.folder = self._snapshot.folder if source.is_finished else source.path

    def load(self) -> Recommender:
        """Load the model. An export must give the answers of its own samples."""
        recommender = Recommender(Run.open(self.folder))
        if (self.folder / EXPORT).exists():
            check_samples(recommender, self.folder)
        return recommender

    def published(self) -> datetime:
        """When the export was made, or else when the model's files were written."""
        created = created_at(self.folder) if (self.folder / EXPORT).exists() else None
        return created or _written(self.source.versions) or datetime.now(UTC)
