"""The run folder: the only record of a run. `docs/training.md` describes the format."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import yaml

from recsys.core.errors import InputError
from recsys.data.dataset import Dataset
from recsys.data.extended import Extended
from recsys.data.inherited_options import Earlier, inherit, options_to_inherit
from recsys.data.options import PrepareOptions
from recsys.data.run_vocabulary import RunVocabulary
from recsys.runs.checkpoints import (
    Checkpoints,
)
from recsys.runs.documents import DataFacts, Parent, RunConfig, RunResult
from recsys.runs.layout import (
    CONFIG,
    EXPERIMENT,
    EXPORT,
    FORMAT_VERSION,
    RESULT,
    SCORED,
    SCORES,
    SEARCH,
    SERVED,
    SETTINGS,
)
from recsys.settings.run_settings import Settings
from recsys.storage import files
from recsys.storage.files import StoragePath
from recsys.tasks import find_task
from recsys.tasks.base import Task


@dataclass(frozen=True)
class Run:
    path: StoragePath
    settings: Settings
    data: DataFacts
    parent: Parent | None = None
    id: str | None = None  # drawn when the folder is first written
    part: str = ""  # the subfolder that holds the model, if any

    @classmethod
    def of(
        cls, path: StoragePath, settings: Settings, dataset: Dataset, parent: Parent | None = None
    ) -> "Run":
        """Describe a run. Nothing is written until `begin`."""
        manifest = dataset.manifest
        times = [parent.first_time, parent.last_time] if parent else []
        if span := manifest.splits["train"].times:
            times += [span[0], min(span[1], manifest.last_time or span[1])]
        began = manifest.splits["train"].last_start
        data = DataFacts(
            path=str(dataset.path),
            content_hash=manifest.content_hash,
            has_times=manifest.has_times,
            median_gap=manifest.median_gap,
            last_time=max((time for time in times if time is not None), default=None),
            first_time=min((time for time in times if time is not None), default=None),
            unrecorded_until=parent.unrecorded_until if parent else None,
            last_start=began if began and began <= (manifest.last_time or began) else None,
            columns=manifest.columns,
            log_options=options_to_inherit(manifest),
            day_first=manifest.day_first,
        )
        return cls(path, settings, data, parent)

    @classmethod
    def open(cls, path: StoragePath, part: str = "") -> "Run":
        if not (path / CONFIG).is_file():
            if (path / SEARCH).is_file():
                raise InputError(
                    f"{path} is a search. Name one of its runs, like {path / 'trials/000'}: "
                    "trials.csv has the best one's number first."
                )
            if (path / EXPERIMENT).is_file():
                raise InputError(f"{path} is an experiment. Name one of its runs: MODEL/seed-0.")
            problem = f"is not a run: it has no {CONFIG}" if path.exists() else "does not exist"
            raise InputError(f"{path} {problem}.")
        config = files.read_document(
            (path / part if part else path) / CONFIG, RunConfig, FORMAT_VERSION
        )
        try:
            settings = Settings.parse(config.task, config.model, config.settings)
        except InputError as error:
            version = f"It was written by recsys {config.recsys_version!r}."
            raise InputError(f"Can't open {path}. {error} {version}") from None
        return cls(path, settings, config.data, config.parent, config.id, part)

    @property
    def task(self) -> Task:
        return find_task(self.settings.task)

    @property
    def folder(self) -> StoragePath:
        """Where its model is, with that model's vocabulary, checkpoints and result."""
        return self.path / self.part if self.part else self.path

    def served(self) -> "Run":
        """The model that recommends: the one that has caught up, if there is one."""
        if self.part or (self.path / EXPORT).exists() or not self._has_caught_up():
            return self
        return Run.open(self.path, SERVED)

    def scored(self) -> "Run":
        """The model that the result's figures are of."""
        if self.part or not (self.path / EXPORT).exists() or not self._has_caught_up():
            return self
        return Run.open(self.path, SCORED)

    @property
    def known(self) -> RunVocabulary:
        return RunVocabulary(self.folder, self.settings.task)

    @property
    def inherited(self) -> RunVocabulary:
        """A copy of what the parent knew."""
        return RunVocabulary(self.folder / "parent", self.settings.task)

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.folder / "checkpoints")

    def result(self, purpose: str = "to use") -> dict[str, Any]:
        result = self._result(purpose).model_dump(exclude={"weights_hash"})
        return {"run": str(self.path), **result}

    def selected_step(self) -> int:
        """The step of the checkpoint that a finished model's weights come from."""
        result = self._result("to use")
        return result.caught_up["steps"] if result.caught_up and self.part else result.best_step

    def weights_hash(self, purpose: str = "to use") -> str:
        return self._result(purpose).weights_hash

    def begin(self, dataset: Dataset) -> None:
        """Create the folder's files, or reopen the run. The caller must be its only writer."""
        for name in (RESULT, SCORES, SERVED):  # In this order, since each needs the next.
            files.remove(self.folder / name)
        for path in filter(files.is_partial, files.children(self.folder)):
            files.remove(path)
        earlier = Run.open(self.path).id if (self.path / CONFIG).exists() else None
        config = RunConfig(
            recsys_version=version("recsys"),
            id=earlier or uuid.uuid4().hex,
            task=self.settings.task,
            model=self.settings.name,
            settings=self.settings.values(),
            data=self.data,
            parent=self.parent,
        )
        files.write_document(self.folder / CONFIG, config, FORMAT_VERSION)
        self.write_settings(self.folder)
        self.known.write(dataset)

    def log_options(self, given: Mapping[str, Any] | None) -> tuple[PrepareOptions, Earlier]:
        """How to read a later log: as the run's own was read, unless `given` says otherwise."""
        data = self.data
        return inherit(self.settings.task, data.columns, data.day_first, data.log_options, given)

    def write_settings(self, folder: StoragePath) -> None:
        with files.replacing(folder / SETTINGS) as partial:
            partial.write_text(yaml.safe_dump(self.settings.values(), sort_keys=False))

    def keep_scores(self, scores: dict[str, Any]) -> None:
        """`scores` has the fields of a `RunResult`, as has the `result` of `finish`."""
        files.write_document(self.path / SCORES, RunResult(**scores), FORMAT_VERSION)

    def finish(self, result: dict[str, Any]) -> dict[str, Any]:
        files.write_document(self.folder / RESULT, RunResult(**result), FORMAT_VERSION)
        files.remove(self.folder / SCORES)
        return self.result()

    def extend(self, dataset: Dataset) -> Dataset:
        """The run's dataset as its model sees it."""
        return Extended.of(dataset, self.inherited) if self.parent else dataset

    def _result(self, purpose: str) -> RunResult:
        if not (self.folder / RESULT).exists():
            raise InputError(
                f"{self.path} hasn't finished, so it has no final model {purpose}. Run its "
                "command again."
            )
        return files.read_document(self.folder / RESULT, RunResult, FORMAT_VERSION)

    def _has_caught_up(self) -> bool:
        return (self.folder / RESULT).exists() and self._result("").caught_up is not None
