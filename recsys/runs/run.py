"""The run folder: the only record of a run. `docs/training.md` describes the format."""

import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import torch
import yaml

from recsys.core.devices import as_memory_error
from recsys.core.errors import InputError
from recsys.core.warning_list import warn
from recsys.data.cache import IN_RUN
from recsys.data.dataset import MANIFEST, Dataset
from recsys.data.extended import Extended
from recsys.data.inherited_options import Earlier, inherit, options_to_inherit
from recsys.data.options import PrepareOptions
from recsys.data.run_vocabulary import RunVocabulary
from recsys.data.vocabulary import Vocabularies
from recsys.models.base import Model
from recsys.runs.checkpoints import (
    WEIGHTS,
    Checkpoints,
    DamagedError,
    Weights,
    read_shapes,
    read_weights,
)
from recsys.runs.documents import DataFacts, ExportOrigin, Parent, RunConfig, RunResult
from recsys.runs.weight_shapes import MismatchError, build_within, check_shapes
from recsys.settings.resolve import Settings
from recsys.storage import files
from recsys.storage.files import StoragePath
from recsys.storage.remote import is_at_home
from recsys.tasks import find_task
from recsys.tasks.base import Task

FORMAT_VERSION = 2

SETTINGS = "settings.yaml"
SEARCH = "search.json"  # marks a folder of runs
EXPERIMENT = "experiment.json"  # likewise
EXPORT = "export.json"  # marks a run without its checkpoints

SERVED = "served"  # in a run, the folder of the model that has caught up
SCORED = "scored"  # in an export, the folder of the model before that

CONFIG = "config.json"
RESULT = "result.json"
_SCORES = "scores.json"  # the result of a run that has yet to catch up
RANKS = "ranks-test.parquet"
_LENGTH = ("train.epochs", "train.max_steps")


def default_path(settings: Settings, dataset: Dataset, parent: Parent | None) -> StoragePath:
    """A run that `train.max_steps` stopped is the start of the run without it, in its folder."""
    values = settings.identity("train.max_steps", defaults=False)
    hashes = [dataset.manifest.content_hash, *([parent.weights_hash] if parent else [])]
    return files.default_folder(settings.name, [values, *hashes])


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

    def finished_result(self) -> dict[str, Any] | None:
        """The result, if the folder holds this very run, finished. Refuses any other content."""
        if not (self.path / CONFIG).exists():
            if not files.is_vacant(self.path):
                raise InputError(f"{self.path} exists and is not a run. Choose another --out.")
            return None
        if (self.path / EXPORT).exists():
            raise InputError(f"{self.path} is an export, and can't train on. Choose another --out.")
        stored = Run.open(self.path)
        if differences := self._differences(stored):
            raise InputError(
                f"{self.path} holds another run: {'; '.join(differences)}. Choose another --out."
            )
        return self.result() if (self.path / RESULT).exists() and self._ends_as(stored) else None

    def pending_scores(self) -> dict[str, Any] | None:
        """What `keep_scores` has kept, if this very run has stopped since."""
        if not (self.path / _SCORES).exists() or not self._ends_as(Run.open(self.path)):
            return None
        return files.read_document(self.path / _SCORES, RunResult, FORMAT_VERSION).model_dump()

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
        for name in (RESULT, _SCORES, SERVED):  # In this order, since each needs the next.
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
        files.write_document(self.path / _SCORES, RunResult(**scores), FORMAT_VERSION)

    def finish(self, result: dict[str, Any]) -> dict[str, Any]:
        files.write_document(self.folder / RESULT, RunResult(**result), FORMAT_VERSION)
        files.remove(self.folder / _SCORES)
        return self.result()

    def extend(self, dataset: Dataset) -> Dataset:
        """The run's dataset as its model sees it."""
        return Extended.of(dataset, self.inherited) if self.parent else dataset

    def dataset(self) -> Dataset:
        """The dataset that the run was trained on."""
        for folder in self._keepers():
            if (folder / IN_RUN / MANIFEST).exists():
                dataset = Dataset.open(folder / IN_RUN)
                if dataset.manifest.content_hash == self.data.content_hash:
                    return dataset
        if not is_at_home(self.data.path, str(self.path)):
            raise InputError(
                f"The run's dataset is at {self.data.path!r}, which is not the run's own store. "
                "If you trust that address, give it with --data."
            )
        if not (path := files.place(self.data.path)).exists():
            advice = "Name one with --data."
            raise InputError(f"The run's dataset, {self.data.path}, is gone. {advice}")
        dataset = Dataset.open(path)
        if dataset.manifest.content_hash != self.data.content_hash:
            raise InputError(
                f"{self.data.path} has changed since the run was trained on it. To use it as it "
                "is now, name it with --data."
            )
        return dataset

    def load_model(self) -> tuple[Model, Vocabularies]:
        """The best model or, of a run that hasn't finished, the best so far."""
        if (self.folder / RESULT).exists():
            return self.model_with(read_weights(self.folder / WEIGHTS, self.weights_hash()))
        weights = self._best_so_far()
        warn("%s hasn't finished. This is its best model so far.", self.path)
        return self.model_with(weights)

    def model_with(self, weights: Weights) -> tuple[Model, Vocabularies]:
        vocabularies = self.known.vocabularies
        shapes = {name: each.shape for name, each in weights.items()}
        with self._fitting_weights():
            model = build_within(self.settings, vocabularies.sizes, shapes)
            check_shapes(model, shapes)
            model.load_state_dict(weights)
        return model.eval(), vocabularies

    def check_size(self, purpose: str) -> None:
        """Refuse a run that hasn't finished, or whose settings far outgrow its weights.

        It loads no weights, and builds the model for only two items.
        """
        self._result(purpose)
        sizes = {"items": 2, "users": 2} if self.settings.task == "collaborative" else {"items": 2}
        shapes = read_shapes(self.folder / WEIGHTS)
        with self._fitting_weights(), torch.random.fork_rng([]):
            build_within(self.settings, sizes, shapes)

    @contextmanager
    def _fitting_weights(self) -> Iterator[None]:
        """Name the run in any failure of a block that builds its model."""
        with files.reading(self.path), as_memory_error():
            try:
                yield
            except MismatchError as error:
                raise InputError(
                    f"The weights of {self.folder} don't fit its {CONFIG} and its ids: {error}. "
                    "Restore the folder's own files, or train the run again."
                ) from None

    def _keepers(self) -> Iterator[StoragePath]:
        """The folders that may have a copy of its dataset, which the cache deletes in time.

        They are its own, that of the run which an export came from, and a search or experiment.
        """
        folders = [self.path]
        if (self.path / EXPORT).exists():
            origin = files.read_document(self.path / EXPORT, ExportOrigin, FORMAT_VERSION).run
            if is_at_home(origin, str(self.path)):
                folders.append(files.place(origin))
        yield from folders
        for outer in (folder.parent.parent for folder in folders):
            if (outer / SEARCH).exists() or (outer / EXPERIMENT).exists():
                yield outer

    def _result(self, purpose: str) -> RunResult:
        if not (self.folder / RESULT).exists():
            raise InputError(
                f"{self.path} hasn't finished, so it has no final model {purpose}. Run its "
                "command again."
            )
        return files.read_document(self.folder / RESULT, RunResult, FORMAT_VERSION)

    def _has_caught_up(self) -> bool:
        return (self.folder / RESULT).exists() and self._result("").caught_up is not None

    def _ends_as(self, other: "Run") -> bool:
        ours, theirs = ((s.identity(), s.train.catch_up) for s in (self.settings, other.settings))
        return ours == theirs

    def _best_so_far(self) -> Weights:
        checkpoints = self.checkpoints
        steps = checkpoints.steps()[::-1]
        with suppress(DamagedError, IndexError):
            steps.insert(0, checkpoints.progress(steps[0]).best_step or steps[0])
        for step in dict.fromkeys(steps):
            try:
                return checkpoints.weights(step)
            except DamagedError as error:
                warn("%s The latest sound checkpoint is used.", error)
        raise InputError(f"{self.path} has no model yet. Run its `recsys train` command again.")

    def _differences(self, stored: "Run") -> list[str]:
        if stored.settings.name != self.settings.name:
            return [f"its model is {stored.settings.name}, not {self.settings.name}"]
        theirs, ours = stored.settings.identity(*_LENGTH), self.settings.identity(*_LENGTH)
        differences = [
            f"its {key} is {theirs[key]}, not {ours[key]}"
            for key in ours
            if theirs[key] != ours[key]
        ]
        if stored.data.content_hash != self.data.content_hash:
            differences.append(
                f"its data had the hash {stored.data.content_hash[:10]} (at {stored.data.path}), "
                f"not {self.data.content_hash[:10]}"
            )
        parents = [run.parent and run.parent.weights_hash[:10] for run in (stored, self)]
        if parents[0] != parents[1]:
            was, now = (
                f"the weights {short} of {run.parent.path}" if run.parent else "scratch"
                for short, run in zip(parents, (stored, self), strict=True)
            )
            differences.append(f"it started from {was}, not from {now}")
        return differences
