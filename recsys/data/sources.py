"""What `--data` may name: a dataset, a log, a paper's data, or nothing: the synthetic shop."""

import hashlib
import json
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa
from filelock import FileLock

from recsys import files
from recsys.data import synthetic
from recsys.data.dataset import MANIFEST, Dataset
from recsys.data.downloads import NAMED, fetch
from recsys.data.options import PrepareOptions
from recsys.data.summary import describe, summary
from recsys.errors import InputError
from recsys.files import Place
from recsys.remote import has_key

if TYPE_CHECKING:
    from recsys.data.logs.locations import Log

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Recipe:
    """All that decides a dataset. A prepared dataset is opened without any log reader's import."""

    log: "Log"
    test: "Log | None"
    options: PrepareOptions

    @classmethod
    def of(cls, log: Any, test: Any, given: Mapping[str, Any], tasks: Sequence[str] = ()) -> Self:
        """The task is one of `tasks`, if there are any."""
        from recsys.data.logs.locations import find_log

        given, name = PrepareOptions.given(given), _name(log)
        if name:
            given = {"format": NAMED[name].format} | given
        if tasks and "task" not in given:
            implied = PrepareOptions.of({"format": given.get("format")}).task
            given["task"] = implied if implied in tasks else tasks[0]
        options = PrepareOptions.of(given)
        if test is not None or (name and NAMED[name].test):
            for key in given.keys() & {"test_fraction", "test_last"}:
                raise InputError(f"Give a test log or --{key.replace('_', '-')}, not both.")
        if name:
            log, own_test = fetch(name, files.local_runs_folder() / ".downloads")
            test = own_test if test is None else test
        found = find_log(log, options.layout)
        return cls(found, None if test is None else find_log(test, options.layout), options)

    def prepare(self, out: Place) -> Dataset:
        from recsys.data.preparation.prepare import prepare

        return prepare(self.log, self.test, out, self.options)

    def key(self) -> str:
        """A hash of the logs' content and the options."""
        logs = [None if log is None else _content(log) for log in (self.log, self.test)]
        identity = json.dumps([logs, self.options.model_dump(), version("recsys")])
        return hashlib.sha256(identity.encode()).hexdigest()[:16]


def open_dataset(data: Any, options: Mapping[str, Any] | None) -> Dataset | None:
    """The dataset at `data`, if that is one and not a log."""
    if not isinstance(data, str | os.PathLike) or has_key(os.fspath(data)):
        return None
    if not ((path := files.place(data)) / MANIFEST).exists():
        return None
    for key in PrepareOptions.given(options):
        raise InputError(f"--{key.replace('_', '-')} is for a log, and {path} is a dataset.")
    return Dataset.open(path)


def find_dataset(data: Any, options: Mapping[str, Any] | None, tasks: Sequence[str]) -> Dataset:
    """Open a dataset, or prepare one for one of `tasks`, once for each content and options."""
    if dataset := open_dataset(data, options):
        return dataset
    if data is None:
        _log.info("No data given: using the built-in synthetic shop.")
    recipe = Recipe.of(synthetic.shop() if data is None else data, None, options or {}, tasks)
    name = "synthetic-shop" if data is None else _name(data) or "log"
    out = files.runs_folder() / ".datasets" / f"{name}-{recipe.key()}"
    files.make_folder(locks := files.local_runs_folder() / ".datasets")
    with FileLock(locks / f"{out.name}.lock"):  # Runs that start together prepare it once.
        if (out / MANIFEST).exists():
            _log.info("Using the dataset that was prepared from this log in %s.", out)
            dataset = Dataset.open(out)
        else:
            _log.info("Preparing a dataset in %s.", out)
            dataset = recipe.prepare(out)
    facts = summary(dataset)
    examples = (f"{split['examples']:,} {name}" for name, split in facts["splits"].items())
    _log.info("%s\nExamples: %s.", "\n".join(describe(facts)), ", ".join(examples))
    return dataset


def _name(log: Any) -> str | None:
    """A paper's data. A log of that name in the working folder goes first."""
    if not isinstance(log, str) or (Path(log).exists() and not Path(log, MANIFEST).exists()):
        return None
    if log not in NAMED and not Path(log).exists() and log.replace("-", "").isalpha():
        raise InputError(f"{log} does not exist, and is none of these: {', '.join(NAMED)}.")
    return log if log in NAMED else None


def _content(log: "Log") -> list[Any]:
    if isinstance(log, pa.Table):
        digest = hashlib.sha256(str(log.schema).encode())
        for batch in log.to_batches(2**20):
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, log.schema) as writer:
                writer.write_batch(batch)
            digest.update(sink.getvalue())
        return [digest.hexdigest()]
    return [
        [file.partitions, file.digest(), (t := file.times_file()) and t.digest()] for file in log
    ]
