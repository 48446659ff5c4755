"""`Run`: a training run's folder, which is its only record."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import yaml

from recsys.core.errors import InputError
from recsys.core.version import VERSION
from recsys.data.dataset import Dataset
from recsys.data.inherited_options import Earlier, inherit
from recsys.data.options import PrepareOptions
from recsys.data.stored.ids import StoredIds
from recsys.runs import layout
from recsys.runs.checkpoints import Checkpoints
from recsys.runs.documents import DataFacts, Parent, RunConfig, RunResult
from recsys.runs.layout import CONFIG, EXPORT, FORMAT_VERSION, RESULT, SCORES, SERVED
from recsys.runs.migrations import as_first_stored, migrate_config, migrate_result, migrate_settings
from recsys.settings.run_settings import Settings
from recsys.storage import files
from recsys.storage.documents import read_document, write_document
from recsys.storage.files import StoragePath
from recsys.tasks import find_task, prepare_options
from recsys.tasks.base import Task


@dataclass(frozen=True)
class Run:
    path: StoragePath
    settings: Settings
    data: DataFacts
    parent: Parent | None = None
    id: str | None = None  # drawn when the folder is first written
    part: str = ""  # the subfolder that holds the model, if any
    depth: int = 0  # levels below the search folder, whose runs share cached counts

    @classmethod
    def of(
        cls, path: StoragePath, settings: Settings, dataset: Dataset, parent: Parent | None = None
    ) -> "Run":
        """Describe a run. Nothing is written until `begin`."""
        return cls(path, settings, DataFacts.of(dataset, parent), parent)

    @classmethod
    def open(cls, path: StoragePath, part: str = "") -> "Run":
        if not (path / CONFIG).is_file():
            if (path / layout.SEARCH).is_file():
                raise InputError(
                    f"{path} is a search. Name one of its runs, like {path / 'trials/000'}: "
                    "trials.csv has the best one's number first."
                )
            if (path / layout.EXPERIMENT).is_file():
                raise InputError(f"{path} is an experiment. Name one of its runs: MODEL/seed-0.")
            if (path / layout.AUTO).is_file():
                raise InputError(f"{path} has no model yet. Run its `recsys train auto` again.")
            problem = f"is not a run: it has no {CONFIG}" if path.exists() else "does not exist"
            raise InputError(f"{path} {problem}.")
        file = (path / part if part else path) / CONFIG
        config = read_document(file, RunConfig, FORMAT_VERSION, migrate_config)
        try:
            settings = migrate_settings(config.task, config.model, config.settings)
        except InputError as error:
            version = f"It was written by recsys {config.recsys_version!r}."
            raise InputError(f"Can't open {path}. {error} {version}") from None
        return cls(path, settings, config.data, config.parent, config.id, part)

    @property
    def task(self) -> Task:
        return find_task(self.settings.task)

    @property
    def folder(self) -> StoragePath:
        """The folder of this model's weights, vocabulary, checkpoints and result."""
        return self.path / self.part if self.part else self.path

    @property
    def counts(self) -> StoragePath:
        """The folder that caches training-split statistics until the run or search ends."""
        folder = self.path
        for _ in range(self.depth):
            folder = folder.parent
        return folder / files.COUNTS

    def served(self) -> "Run":
        """Return the model to serve: the one fine-tuned on the held-out splits, if any."""
        if self.part or (self.path / EXPORT).exists() or not self._has_caught_up():
            return self
        return Run.open(self.path, SERVED)

    def scored(self) -> "Run":
        """Return the model that the result's metrics were measured on."""
        if self.part or not (self.path / EXPORT).exists() or not self._has_caught_up():
            return self
        return Run.open(self.path, layout.SCORED)

    @property
    def stored(self) -> StoredIds:
        """The vocabularies, counts and histories that are saved with the model."""
        return self.task.stored_ids(self.folder)

    @property
    def inherited(self) -> StoredIds:
        """This run's copy of its parent's vocabulary."""
        return self.task.stored_ids(self.folder / "parent")

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.folder / "checkpoints")

    def result(self, purpose: str = "to use") -> dict[str, Any]:
        """Return the result of `train`. `purpose` goes into the error for an unfinished run."""
        result = self._result(purpose).model_dump(exclude={"weights_hash"})
        return {"run": str(self.path), **result}

    def selected_step(self) -> int:
        """Return the step of the checkpoint that a finished model's weights come from."""
        result = self._result("to use")
        return result.caught_up["steps"] if result.caught_up and self.part else result.best_step

    def weights_hash(self, purpose: str = "to use") -> str:
        return self._result(purpose).weights_hash

    def begin(self, dataset: Dataset) -> None:
        """Create the folder's files, or reopen the run. The caller must be its only writer."""
        for name in (RESULT, SCORES, SERVED):
            # Remove them in this order, since a reader of each one relies on the next.
            files.remove(self.folder / name)
        for path in filter(files.is_partial, files.children(self.folder)):
            files.remove(path)
        earlier, settings = None, self.settings.values()
        if (self.path / CONFIG).exists():
            earlier = read_document(self.path / CONFIG, RunConfig, FORMAT_VERSION, migrate_config)
            settings = as_first_stored(self.settings, earlier.settings)
        config = RunConfig(
            recsys_version=VERSION,
            id=(earlier and earlier.id) or uuid.uuid4().hex,
            task=self.settings.task,
            model=self.settings.name,
            settings=settings,
            data=self.data,
            parent=self.parent,
        )
        write_document(self.folder / CONFIG, config, FORMAT_VERSION)
        self.write_settings(self.folder)
        self.stored.write(dataset)

    def log_options(self, given: Mapping[str, Any] | None) -> tuple[PrepareOptions, Earlier]:
        """Return the options for reading a later log: the run's own, overridden by `given`."""
        data = self.data
        values, earlier = inherit(data.columns, data.day_first, data.log_options, given)
        earlier = replace(earlier, actions=data.actions, impressions=data.impressions)
        return prepare_options(values | {"task": self.settings.task}), earlier

    def write_settings(self, folder: StoragePath) -> None:
        with files.replacing(folder / layout.SETTINGS) as partial:
            partial.write_text(yaml.safe_dump(self.settings.values(), sort_keys=False))

    def keep_scores(self, scores: dict[str, Any]) -> None:
        """Store the fields of a `RunResult` until the run has caught up and can `finish`."""
        write_document(self.path / SCORES, RunResult(**scores), FORMAT_VERSION)

    def finish(self, result: dict[str, Any]) -> dict[str, Any]:
        write_document(self.folder / RESULT, RunResult(**result), FORMAT_VERSION)
        files.remove(self.folder / SCORES)
        files.remove(self.folder / files.COUNTS)
        return self.result()

    def extend(self, dataset: Dataset) -> Dataset:
        """Extend the dataset's vocabulary with the parent's ids, if the run has a parent."""
        return self.with_parent(dataset, self.inherited) if self.parent else dataset

    def with_parent(self, dataset: Dataset, parent: StoredIds) -> Dataset:
        """Combine a dataset with the `parent`'s stored ids, using the run's event types."""
        return self.task.with_parent.of(dataset.with_actions(self.data.actions), parent)

    def _result(self, purpose: str) -> RunResult:
        if not (self.folder / RESULT).exists():
            raise InputError(
                f"{self.path} hasn't finished, so it has no final model {purpose}. Run its "
                "command again."
            )
        return read_document(self.folder / RESULT, RunResult, FORMAT_VERSION, migrate_result)

    def _has_caught_up(self) -> bool:
        return (self.folder / RESULT).exists() and self._result("").caught_up is not None
