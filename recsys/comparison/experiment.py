"""Train an experiment's unfinished runs, and compare all of its runs."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, Field

from recsys.comparison.compare import compare_runs
from recsys.comparison.experiment_file import Variant
from recsys.comparison.page import write_page
from recsys.core.errors import InputError, unknown
from recsys.core.limits import EXPERIMENT_RUNS
from recsys.data.dataset import Dataset
from recsys.runs.earlier_recipes import has_earlier_run, without_new_parts
from recsys.runs.layout import CONFIG, EXPERIMENT, RESULT
from recsys.runs.resume import finished_result
from recsys.runs.run import Run
from recsys.search.scheduler import ListScheduler
from recsys.search.trial_runner import TrialSpec
from recsys.search.tune import Runner
from recsys.settings.resolve import resolve
from recsys.storage import files
from recsys.storage.documents import read_document, write_document
from recsys.storage.files import StoragePath
from recsys.tasks import task_of

FORMAT_VERSION = 1

_log = logging.getLogger(__name__)


class _Listing(BaseModel):
    runs: list[Annotated[str, Field(pattern=r"^[^./\x00][^/\x00]*/seed-\d+$")]]


@dataclass(frozen=True)
class Experiment:
    path: StoragePath
    dataset: Dataset
    attempts: list[TrialSpec]

    @classmethod
    def at(
        cls,
        path: StoragePath,
        dataset: Dataset,
        variants: list[Variant],
        seeds: int,
        given: Mapping[str, Any],
    ) -> "Experiment":
        """Plan the runs, all variants of one seed before the next, and reject invalid ones."""
        if len(variants) * seeds > EXPERIMENT_RUNS:
            raise InputError(
                f"{len(variants):,} variants with {seeds:,} seeds are more than "
                f"{EXPERIMENT_RUNS:,} runs. Lower the seeds, or split the experiment."
            )
        if not dataset.has("test"):
            raise InputError(
                f"An experiment compares on the test split, and {dataset.path} has none."
            )
        if not (path / EXPERIMENT).exists() and not files.is_vacant(path):
            raise InputError(f"{path} exists and is not an experiment. Choose another --out.")
        task, attempts = task_of(dataset), list[TrialSpec]()
        is_earlier = (path / EXPERIMENT).exists() and has_earlier_run(_folders(path))
        for turn in range(seeds):
            for name, model, preset, shared, apart in variants:
                for key in apart.keys() & given.keys():
                    raise InputError(f"{name} has a {key} of its own, so --set can't change it.")
                try:
                    values = _applicable({**shared, **given}, task.name, model) | apart
                    values = without_new_parts(task.name, model, values) if is_earlier else values
                    own = task.settings_for(dataset, model, preset, values)
                except InputError as error:
                    raise InputError(f"{name}: {error}") from None
                if own.model_type.has_loss() or not turn:  # An untrained model needs only one seed.
                    own = own.updated({"train.seed": (seed := own.train.seed + turn)})
                    attempts.append(
                        TrialSpec(f"{name}/seed-{seed}", len(attempts), own, tests=True)
                    )
        known = {key for each in attempts for key in each.settings.values()}
        for key in {*given, *variants[0].shared} - known:
            raise unknown("setting", key, known)
        experiment = cls(path, dataset, attempts)
        for run in map(experiment._run, experiment.unfinished()):
            # Resuming with another `train.epochs` would give this seed its own schedule.
            epochs = run.settings.train.epochs
            if (run.path / CONFIG).exists() and Run.open(run.path).settings.train.epochs != epochs:
                raise InputError(f"{run.path} has another train.epochs. Choose another --out.")
        return experiment

    def unfinished(self) -> list[TrialSpec]:
        return [attempt for attempt in self.attempts if not finished_result(self._run(attempt))]

    def run(self, runner: Runner) -> dict[str, Any]:
        """Train and compare the runs. One that fails is left out, and tried again next time."""
        names, waiting = [attempt.name for attempt in self.attempts], self.unfinished()
        write_document(self.path / EXPERIMENT, _Listing(runs=names), FORMAT_VERSION)
        _log.info("Experiment folder: %s", self.path)
        _log.info("%d of %d runs are done.", len(names) - len(waiting), len(names))
        runner(finals := ListScheduler(waiting))
        files.remove(self.path / files.COUNTS)
        left_out = [f"{name} is left out. {error}" for name, error in finals.errors.items()]
        if len(left_out) == len(names):
            raise InputError(f"Every run has failed. {left_out[0]}")
        done = [
            self._run(attempt) for attempt in self.attempts if attempt.name not in finals.errors
        ]
        result = compare_runs(done, metric=done[0].settings.eval.metric)
        result["warnings"] += left_out
        write_page(result, report := self.path / "report.html")
        return result | {"experiment": str(self.path), "html": str(report), "failed": finals.errors}

    def _run(self, attempt: TrialSpec) -> Run:
        return Run.of(self.path / attempt.name, attempt.settings, self.dataset)


def runs_in(path: StoragePath) -> list[Run]:
    """A run, or the finished runs of an experiment or of one of its models."""
    if (path / EXPERIMENT).exists():
        folders = _folders(path)
    elif path.is_dir() and (path.parent / EXPERIMENT).exists() and not (path / CONFIG).exists():
        folders = [each for each in _folders(path.parent) if each.parent.name == path.name]
    else:
        return [Run.open(path)]
    return [Run.open(folder) for folder in folders if (folder / RESULT).exists()]


def _folders(path: StoragePath) -> list[StoragePath]:
    listing = read_document(path / EXPERIMENT, _Listing, FORMAT_VERSION)
    return [path / name for name in listing.runs]


def _applicable(given: Mapping[str, Any], task: str, model: str) -> dict[str, Any]:
    """Keep the settings that the model has, since `--set` applies to all of the models."""
    known = resolve(task, model, None, {}, has_validation=True).values()
    return {key: value for key, value in given.items() if key in known}
