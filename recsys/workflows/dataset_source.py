"""The logs and options that a dataset is prepared from, and its key in the cache."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pyarrow as pa

from recsys.core.errors import InputError
from recsys.core.version import VERSION
from recsys.data.catalogue.table import Catalogue, Columns
from recsys.data.dataset import FORMAT_VERSION, MANIFEST, Dataset
from recsys.data.layouts import LAYOUTS
from recsys.data.options import PrepareOptions
from recsys.data.warm_start.learned_rows import LearnedRows
from recsys.ingest.downloads import NAMED, fetch
from recsys.storage import files
from recsys.storage.files import StoragePath
from recsys.tasks import find_task, prepare_options

if TYPE_CHECKING:
    from recsys.ingest.files.locations import Log


@dataclass(frozen=True)
class DatasetSource:
    """The inputs that determine a dataset. The log readers are imported lazily."""

    log: "Log"
    test: "Log | None"
    options: PrepareOptions
    learned: LearnedRows | None = None
    catalogue: Any = None  # a path or a frame
    like: Columns | None = None  # the columns of the catalogue that it updates
    base_catalogue: StoragePath | None = None  # that catalogue's file, if the dataset must hold it

    @classmethod
    def of(
        cls,
        log: Any,
        test: Any,
        given: Mapping[str, Any],
        tasks: Sequence[str] = (),
        catalogue: Any = None,
    ) -> Self:
        """Find the logs and check the options. The task defaults to one of any `tasks`."""
        from recsys.ingest.files.locations import find_log

        given, name = PrepareOptions.given(given), paper_data_name(log)
        if name:
            given = {"format": NAMED[name].format} | given
        if tasks and "task" not in given:
            implied = prepare_options({"format": given.get("format")}).task
            given["task"] = implied if implied in tasks else tasks[0]
        options = prepare_options(given)
        if test is not None or (name and NAMED[name].test):
            for key in given.keys() & {"test_fraction", "test_last"}:
                raise InputError(f"Give a test log or --{key.replace('_', '-')}, not both.")
        if name:
            log, own_test = fetch(name, files.local_runs_folder() / ".downloads")
            test = own_test if test is None else test
        found = find_log(log, options.layout)
        tested = None if test is None else find_log(test, options.layout)
        return cls(found, tested, options, catalogue=catalogue)

    def prepare(self, out: StoragePath) -> Dataset:
        from recsys.ingest.preparation.catalogue import CatalogueSource
        from recsys.ingest.preparation.prepare import prepare

        stages = find_task(self.options.task).stages()
        base = None if self.base_catalogue is None else Catalogue.read(self.base_catalogue)
        has_one = self.catalogue is not None or base is not None
        source = CatalogueSource(self.catalogue, self.like, base) if has_one else None
        return prepare(self.log, self.test, out, self.options, stages, self.learned, source)

    def key(self) -> str:
        """A hash of the content of the logs and the catalogue, and of the options."""
        from recsys.ingest.files.locations import find_log

        logs = [None if log is None else _content(log) for log in (self.log, self.test)]
        if self.catalogue is not None:
            like = self.like and self.like.model_dump()
            logs.append([_content(find_log(self.catalogue, LAYOUTS["auto"])), like])
        if self.base_catalogue is not None:
            logs.append([files.digest(self.base_catalogue)])
        return cache_key(logs, self.options.model_dump(), self.learned and self.learned.digest())


def cache_key(*identity: Any) -> str:
    text = json.dumps([*identity, VERSION, FORMAT_VERSION])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def paper_data_name(log: Any) -> str | None:
    """Return `log` if it names a public dataset. A local file of that name takes precedence."""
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
