"""The data that a finished run is scored on."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.core.errors import InputError
from recsys.data.dataset import Dataset
from recsys.data.options import LogOptions
from recsys.data.summary import describe_rows
from recsys.runs.dataset_lookup import dataset_of
from recsys.runs.run import Run
from recsys.workflows.training_data import open_dataset

_log = logging.getLogger(__name__)


@contextmanager
def dataset_to_score(
    run: Run, data: Any, given: Mapping[str, Any] | None, split: str, peers: Sequence[Run] = ()
) -> Iterator[Dataset]:
    """Yield the run's dataset, another one, or a temporary one whose test split is a whole log.

    For a log, users' histories come from the run, or from all of the `peers` together.
    """
    if data is None:
        refuse_log_options(given)
        yield dataset_of(run.scored())
    elif dataset := open_dataset(data, given):
        yield dataset
    elif split != "test":
        raise InputError(f"--split {split} needs a dataset. All of a log is the test split.")
    else:
        from recsys.ingest.files.locations import find_log
        from recsys.ingest.preparation.prepare import prepare_test

        options, earlier = run.log_options(given)
        with TemporaryDirectory(prefix="recsys-") as folder:
            log = find_log(data, options.layout)
            known, history = run.served().stored.vocabularies, joint_history(peers or [run])
            stages = run.task.stages()
            dataset = prepare_test(log, Path(folder), options, stages, earlier, known, history)
            lines = describe_rows(run.task.summary(dataset))
            _log.info("%s\nAll of the log is the test split.", "\n".join(lines))
            yield dataset


def refuse_log_options(given: Mapping[str, Any] | None) -> None:
    for key in LogOptions.given(given):
        raise InputError(f"--{key.replace('_', '-')} needs a log, given with --data.")


def joint_history(runs: Sequence[Run]) -> pa.Table | None:
    """Return the distinct user-item pairs that any of the runs has stored, with positions."""
    if not (tables := [own for run in runs if (own := run.served().stored.history()) is not None]):
        return None
    every = pa.concat_tables(tables)
    every = every.append_column("position", pa.array(np.arange(len(every))))
    first = every.group_by(["user", "item"]).aggregate([("position", "min")])
    return first.rename_columns({"position_min": "position"})
