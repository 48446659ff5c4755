"""The search folder: the only record of a search. `docs/tuning.md` describes the format."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel

from recsys.core.errors import InputError
from recsys.runs.default_folder import naming_values
from recsys.runs.earlier_recipes import predates
from recsys.runs.layout import SEARCH
from recsys.runs.migrations import migrate_settings
from recsys.search.space import Space
from recsys.settings.run_settings import Settings
from recsys.storage import files
from recsys.storage.documents import read_document, write_document
from recsys.storage.files import StoragePath

FORMAT_VERSION = 1

Status = Literal["unfinished", "finished", "stopped", "diverged", "failed"]


class Plan(BaseModel):
    """What identifies a search. Budgets and hardware are no part of it, and may change."""

    task: str
    model: str
    data_hash: str
    settings: dict[str, Any]  # of the first trial
    space: Space
    search: str
    scheduler: str

    @property
    def metric(self) -> str:
        return self.settings["eval.metric"]

    def default_path(self) -> StoragePath:
        return files.default_folder(f"{self.model}-search", self.identity(naming_values))

    def identity(
        self, select: Callable[[Settings], dict[str, Any]] = Settings.identity
    ) -> dict[str, Any]:
        """Return the plan's fields, with the values that `select` picks in place of `settings`."""
        settings = migrate_settings(self.task, self.model, self.settings)
        return select(settings) | self.model_dump(exclude={"settings"})


class Trial(BaseModel):
    number: int  # 0 has the default settings
    settings: dict[str, Any]  # those that are searched
    last_step: int  # unless it ends early
    status: Status = "unfinished"
    steps: int = 0
    validations: dict[float, float] = {}  # the metric, by the epochs trained
    score: float | None = None  # the best of the metric
    error: str | None = None

    @property
    def name(self) -> str:
        """The path of the trial's run folder within the search folder."""
        return f"trials/{self.number:03}"


class SearchRecord(BaseModel):
    plan: Plan
    trials: list[Trial] = []
    seconds: float = 0  # that the search has run, over all of its starts


def is_earlier_search(path: StoragePath) -> bool:
    """Whether `path` holds a search that predates one of the `NEW_IN_RECIPES` settings."""
    if not (path / SEARCH).is_file():
        return False
    plan = read_document(path / SEARCH, SearchRecord, FORMAT_VERSION).plan
    return predates(plan.task, plan.model, plan.settings)


@dataclass(frozen=True)
class Search:
    path: StoragePath
    record: SearchRecord

    @classmethod
    def at(cls, path: StoragePath, plan: Plan) -> "Search":
        """Open the search with this plan, or describe a new one. Refuse any other folder."""
        if not (path / SEARCH).exists():
            if not files.is_vacant(path):
                raise InputError(f"{path} exists and is not a search. Choose another --out.")
            return cls(path, SearchRecord(plan=plan))
        record = read_document(path / SEARCH, SearchRecord, FORMAT_VERSION)
        theirs, ours = record.plan.identity(), plan.identity()
        keys = ["model"] if record.plan.model != plan.model else list(ours)
        if differences := [
            f"it has a different space (see {SEARCH})"
            if key == "space"
            else f"its {key} is {theirs.get(key)}, not {ours[key]}"
            for key in keys
            if theirs.get(key) != ours[key]
        ]:
            raise InputError(
                f"{path} holds another search: {'; '.join(differences)}. Choose another --out."
            )
        return cls(path, record)

    def save(self) -> None:
        write_document(self.path / SEARCH, self.record, FORMAT_VERSION)

    def ranked(self) -> list[Trial]:
        """Return the trials, best first. A tie goes to the earlier one, and so to the defaults."""
        return sorted(self.record.trials, key=lambda t: 1 if t.score is None else -t.score)
