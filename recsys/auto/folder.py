"""The candidates of `train auto`, which its run stores. `docs/auto.md` describes the folder."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field

from recsys.core.errors import InputError, unknown
from recsys.data.dataset import Dataset
from recsys.runs.layout import AUTO
from recsys.runs.migrations import migrate_settings
from recsys.search.folder import Status
from recsys.settings.run_settings import Settings
from recsys.storage import files
from recsys.storage.documents import read_document, write_document
from recsys.storage.files import StoragePath
from recsys.tasks import task_of
from recsys.tasks.choice import Choice
from recsys.workflows.train import Validated

FORMAT_VERSION = 1

_MEASURE = ("eval.metric", "eval.max_examples")  # All candidates take those of the main model.


class Candidate(BaseModel):
    model: str = Field(pattern=r"^[\w-]+$")
    is_baseline: bool
    settings: dict[str, Any]
    status: Status = "unfinished"
    seconds: float = 0  # that it has run, over all starts
    is_cut_short: bool = False  # by the time budget; it is scored at the step that it reached
    outcome: Validated | None = None
    error: str | None = None

    @property
    def name(self) -> str:
        """The path of the candidate's run folder, within that of the whole run."""
        return f"candidates/{self.model}"


class AutoRecord(BaseModel):
    task: str
    task_reason: str
    data_hash: str
    minutes: float
    given: dict[str, Any]  # the user's settings, less those that don't change what is learned
    metric: str
    preparing: float  # the seconds that had passed before the first candidate
    candidates: list[Candidate]  # in the order in which they are tried
    winner: str | None = None  # Once it is named, no candidate runs again.

    def identity(self) -> dict[str, Any]:
        """The values that a command must repeat to resume this run with its stored candidates."""
        named = {"task": self.task, "data's hash": self.data_hash[:10], "--minutes": self.minutes}
        return named | self.given

    def score(self, candidate: Candidate) -> float | None:
        return None if candidate.outcome is None else candidate.outcome.valid[self.metric]

    def winning(self) -> Candidate:
        return next(each for each in self.candidates if each.model == self.winner)

    def ranked(self) -> list[Candidate]:
        """Return the candidates, best first. A tie goes to the earlier, and so to a baseline."""
        return sorted(self.candidates, key=lambda c: 1 if (s := self.score(c)) is None else -s)


@dataclass(frozen=True)
class AutoRun:
    path: StoragePath
    record: AutoRecord
    given: Mapping[str, Any]  # this command's settings

    @classmethod
    def at(cls, path: StoragePath, planned: AutoRecord, given: Mapping[str, Any]) -> "AutoRun":
        """Open the run at `path`, or describe a new one. Refuse a folder that holds another."""
        if (record := read_record(path)) is None:
            if not files.is_vacant(path):
                raise InputError(f"{path} exists and is not a run of auto. Choose another --out.")
            return cls(path, planned, given)
        theirs, ours = record.identity(), planned.identity()
        if differences := [
            f"its {key} is {theirs.get(key, 'the default')}, not {ours.get(key, 'the default')}"
            for key in ours | theirs
            if (key in theirs, theirs.get(key)) != (key in ours, ours.get(key))
        ]:
            raise InputError(
                f"{path} holds another run: {'; '.join(differences)}. Choose another --out."
            )
        return cls(path, record, given)

    def save(self) -> None:
        write_document(self.path / AUTO, self.record, FORMAT_VERSION)

    def settings_of(self, candidate: Candidate) -> Settings:
        """The candidate's stored settings, updated with this command's operational ones."""
        stored = migrate_settings(self.record.task, candidate.model, candidate.settings)
        operational = stored.values().keys() - stored.identity().keys()
        return stored.updated({k: v for k, v in self.given.items() if k in operational})


def read_record(path: StoragePath) -> AutoRecord | None:
    if not (path / AUTO).is_file():
        return None
    return read_document(path / AUTO, AutoRecord, FORMAT_VERSION)


def plan(
    dataset: Dataset, choice: Choice, given: Mapping[str, Any], minutes: float, preparing: float
) -> AutoRecord:
    """Plan the task's baselines, then its models. Each gets the `given` settings that apply."""
    if not dataset.has("valid"):
        raise InputError(
            f"auto chooses on the validation split, and that of {dataset.path} is empty. Prepare "
            "the log with a --valid-fraction above 0, or name a model."
        )
    task = task_of(dataset)
    usual = {
        model: task.settings_for(dataset, model, None, {}).values()
        for model in (*task.baselines, *task.shortlist)
    }
    known = {key for values in usual.values() for key in values}
    for key in given.keys() - known:
        raise unknown("setting", key, known)
    values = {key: usual[task.shortlist[0]][key] for key in _MEASURE} | dict(given)
    settings = [
        task.settings_for(dataset, model, None, {k: v for k, v in values.items() if k in own})
        for model, own in usual.items()
    ]
    if not settings[0].train.catch_up:
        raise InputError("auto always catches up. For train.catch_up=false, name a model.")
    return AutoRecord(
        task=task.name,
        task_reason=choice.reason,
        data_hash=dataset.manifest.content_hash,
        minutes=minutes,
        given={k: v for each in settings for k, v in each.identity().items() if k in given},
        metric=settings[0].eval.metric,
        preparing=preparing,
        candidates=[
            Candidate(model=s.name, is_baseline=s.name in task.baselines, settings=s.values())
            for s in settings
        ],
    )
