"""The run folder: the only record of a run. `docs/training.md` describes the format."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import yaml
from pydantic import BaseModel

from recsys import files
from recsys.data.dataset import ITEMS, SPLITS, USERS, Dataset
from recsys.data.histories import Histories
from recsys.data.later import Earlier, inherit, options_to_inherit
from recsys.data.options import PrepareOptions
from recsys.data.vocabulary import Vocabularies, Vocabulary
from recsys.errors import InputError
from recsys.files import Place
from recsys.models.base import Model
from recsys.training.checkpoints import WEIGHTS, Checkpoints, DamagedError, Weights, read_weights
from recsys.training.settings import Settings

FORMAT_VERSION = 1

SETTINGS = "settings.yaml"
SEARCH = "search.json"  # marks a folder of runs

_CONFIG = "config.json"
_RESULT = "result.json"
_MAY_CHANGE = ("train.epochs", "train.max_steps", "train.accumulate")

_log = logging.getLogger(__name__)


def default_path(settings: Settings, dataset: Dataset) -> Place:
    """A run that `train.max_steps` stopped is the start of the run without it, in its folder."""
    values = settings.values() | {"train.max_steps": None, "train.accumulate": 1}
    return files.default_folder(settings.name, [values, dataset.manifest.content_hash])


class DataFacts(BaseModel):
    """What a run remembers of its dataset."""

    path: str
    content_hash: str
    has_times: bool
    median_gap: float | None  # of sessions
    last_time: int | None  # of the training split
    columns: dict[str, str | None]
    log_options: dict[str, Any]  # that a later log is read with


@dataclass(frozen=True)
class Run:
    path: Place
    settings: Settings
    data: DataFacts

    @classmethod
    def of(cls, path: Place, settings: Settings, dataset: Dataset) -> "Run":
        """Describe a run. Nothing is written until `begin`."""
        manifest = dataset.manifest
        data = DataFacts(
            path=str(dataset.path),
            content_hash=manifest.content_hash,
            has_times=manifest.has_times,
            median_gap=manifest.median_gap,
            last_time=(manifest.splits["train"].times or (None, None))[1],
            columns=manifest.columns,
            log_options=options_to_inherit(manifest),
        )
        return cls(path, settings, data)

    @classmethod
    def open(cls, path: Place) -> "Run":
        if not (path / _CONFIG).is_file():
            if (path / SEARCH).is_file():
                raise InputError(
                    f"{path} is a search. Name one of its runs, like {path / 'trials/000'}: "
                    "trials.csv has the best one's number first."
                )
            problem = f"is not a run: it has no {_CONFIG}" if path.exists() else "does not exist"
            raise InputError(f"{path} {problem}.")
        with files.reading(path / _CONFIG):
            config = files.read_json(path / _CONFIG, FORMAT_VERSION)
            settings = Settings.parse(config["task"], config["model"], config["settings"])
            return cls(path, settings, DataFacts(**config["data"]))

    @property
    def checkpoints(self) -> Checkpoints:
        return Checkpoints(self.path / "checkpoints")

    def finished_result(self) -> dict[str, Any] | None:
        """The result, if the folder holds this very run, finished. Refuses any other content."""
        if not (self.path / _CONFIG).exists():
            if not files.is_vacant(self.path):
                raise InputError(f"{self.path} exists and is not a run. Choose another --out.")
            return None
        stored = Run.open(self.path)
        if differences := self._differences(stored):
            raise InputError(
                f"{self.path} holds another run: {'; '.join(differences)}. Choose another --out."
            )
        if stored.settings != self.settings or not (self.path / _RESULT).exists():
            return None
        result = files.read_json(self.path / _RESULT, FORMAT_VERSION)
        del result["format_version"]
        return {"run": str(self.path), **result}

    def begin(self, dataset: Dataset) -> None:
        """Create the folder's files, or reopen the run. The caller must be its only writer."""
        for path in files.children(self.path):
            if path.name == _RESULT or files.is_partial(path):
                files.remove(path)
        config = {
            "format_version": FORMAT_VERSION,
            "recsys_version": version("recsys"),
            "task": self.settings.task,
            "model": self.settings.name,
            "settings": self.settings.values(),
            "data": self.data.model_dump(mode="json"),
        }
        files.write_json(self.path / _CONFIG, config)
        with files.replacing(self.path / SETTINGS) as partial:
            partial.write_text(yaml.safe_dump(self.settings.values(), sort_keys=False))
        self._write_table(ITEMS, pa.table({"id": dataset.vocabulary.ids}))
        if users := dataset.vocabularies.users:
            known = dataset.vocabulary.translate(dataset.all_items)
            columns = {"id": users.ids}
            for name, every in (
                ("seen", dataset.histories(*SPLITS)),
                ("disliked", dataset.disliked()),
            ):
                own = every[: len(users)].renumbered(known)
                items = pa.array(own.items, pa.int32())
                columns[name] = pa.LargeListArray.from_arrays(own.offsets, items)
            self._write_table(USERS, pa.table(columns))

    def histories(self, kind: Literal["seen", "disliked"]) -> Histories:
        """Each user's items in any split of the run's dataset, or those with too low a rating."""
        lists = files.read_table(self.path / USERS)[kind].combine_chunks()
        items = lists.values.to_numpy().astype(np.int64)
        return Histories(np.arange(len(lists)), lists.offsets.to_numpy().copy(), items)

    def history(self) -> pa.Table | None:
        """The items that a collaborative run's users have seen, as ids: (place, user, item)."""
        if self.settings.task != "collaborative":
            return None
        seen = self.histories("seen")
        users, items = (files.read_table(self.path / name)["id"] for name in (USERS, ITEMS))
        place = np.arange(len(seen.items))
        return pa.table(
            {"place": place, "user": users.take(seen.rows), "item": items.take(seen.items)}
        )

    def log_options(self, given: Mapping[str, Any] | None) -> tuple[PrepareOptions, Earlier]:
        """How to read a later log: as the run's own was read, unless `given` says otherwise."""
        return inherit(self.settings.task, self.data.columns, self.data.log_options, given)

    def finish(self, result: dict[str, Any]) -> dict[str, Any]:
        files.write_json(self.path / _RESULT, {"format_version": FORMAT_VERSION, **result})
        return {"run": str(self.path), **result}

    def _write_table(self, name: str, table: pa.Table) -> None:
        with files.parquet_parts(self.path / name) as write:
            write(table)

    def dataset(self) -> Dataset:
        """The dataset that the run was trained on."""
        if not (path := files.place(self.data.path)).exists():
            raise InputError(f"The run's dataset, {self.data.path}, is gone. Name one with --data.")
        dataset = Dataset.open(path)
        if dataset.manifest.content_hash != self.data.content_hash:
            raise InputError(
                f"{self.data.path} has changed since the run was trained on it. To use it as it "
                "is now, name it with --data."
            )
        return dataset

    def load_model(self) -> tuple[Model, Vocabularies]:
        """The best model or, of a run that hasn't finished, the best so far."""
        finished = (self.path / _RESULT).exists()
        weights = read_weights(self.path / WEIGHTS) if finished else self._best_so_far()
        names = [ITEMS, USERS] if self.settings.task == "collaborative" else [ITEMS]
        ids = (files.read_table(self.path / name)["id"].combine_chunks() for name in names)
        vocabularies = Vocabularies(*map(Vocabulary, ids))
        model = self.settings.model_type(self.settings.model, **vocabularies.sizes)
        with files.reading(self.path):
            model.load_state_dict(weights)
        return model.eval(), vocabularies

    def _best_so_far(self) -> Weights:
        checkpoints = self.checkpoints
        steps = checkpoints.steps()[::-1]
        with suppress(DamagedError, IndexError):
            steps.insert(0, checkpoints.progress(steps[0]).best_step or steps[0])
        for step in dict.fromkeys(steps):
            try:
                return checkpoints.weights(step)
            except DamagedError as error:
                _log.warning("Warning: %s The latest sound checkpoint is used.", error)
        raise InputError(f"{self.path} has no model yet. Run its `recsys train` command again.")

    def _differences(self, stored: "Run") -> list[str]:
        if stored.settings.name != self.settings.name:
            return [f"its model is {stored.settings.name}, not {self.settings.name}"]
        theirs, ours = stored.settings.values(), self.settings.values()
        differences = [
            f"its {key} is {theirs[key]}, not {ours[key]}"
            for key in ours
            if key not in _MAY_CHANGE and theirs[key] != ours[key]
        ]
        if stored.data.content_hash != self.data.content_hash:
            differences.append(
                f"its data had the hash {stored.data.content_hash[:10]} (at {stored.data.path}), "
                f"not {self.data.content_hash[:10]}"
            )
        return differences
