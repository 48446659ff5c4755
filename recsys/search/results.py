"""A search's results: for the returned dictionary, `trials.csv` and TensorBoard."""

import csv
import statistics
from collections.abc import Mapping, Sequence
from contextlib import closing
from typing import Any

from tensorboardX.summary import hparams

from recsys.evaluation.metrics import tag
from recsys.observers.tensorboard import TENSORBOARD, EventFile
from recsys.search.folder import Search, Trial
from recsys.storage import files
from recsys.storage.files import StoragePath


def row(search: Search, trial: Trial) -> dict[str, Any]:
    facts = trial.model_dump(exclude={"number", "validations"})
    return {"trial": trial.number, **facts, "run": str(search.path / trial.name)}


def steps_saved(trials: Sequence[Trial]) -> float:
    """Return the share of all training steps that ASHA saved by stopping trials early."""
    saved = sum(trial.last_step - trial.steps for trial in trials if trial.status == "stopped")
    return saved / ((saved + sum(trial.steps for trial in trials)) or 1)


def over_seeds(results: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Return each metric's mean and sample standard deviation over the results of `train`."""

    def spread(split: str) -> dict[str, dict[str, float]]:
        columns = {name: [each[split][name] for each in results] for name in results[0][split]}
        return {
            "mean": {name: statistics.fmean(values) for name, values in columns.items()},
            "std": {name: statistics.stdev(values) for name, values in columns.items()},
        }

    spreads = {split: results[0][split] and spread(split) for split in ("valid", "test")}
    return {"runs": [each["run"] for each in results], **spreads}


def write_csv(search: Search) -> StoragePath:
    plan, path = search.record.plan, search.path / "trials.csv"
    with files.replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        out = csv.writer(file)
        out.writerow(["rank", "trial", "status", plan.metric, "steps", *plan.space, "error"])
        for rank, trial in enumerate(search.ranked(), 1):
            values = (trial.settings[key] for key in plan.space)
            out.writerow(
                [rank, trial.number, trial.status, trial.score, trial.steps, *values, trial.error]
            )
    return path


def write_hparams(search: Search, trial: Trial) -> None:
    """Put an ended trial's settings and score beside its curves, for the HParams view."""
    if trial.status == "unfinished":
        return
    plan = search.record.plan
    # A column has one type, and TensorBoard drops a value that is null.
    has_null = {key for key, each in plan.space.items() if isinstance(each, list) and None in each}
    values = {
        key: str(value) if key in has_null else value for key, value in trial.settings.items()
    }
    name, folder = tag("best", plan.metric), search.path / trial.name / TENSORBOARD
    with files.staging(search.path) as staged:
        with closing(EventFile(staged)) as events:
            for summary in hparams(values, {name: None}):
                events.add(summary=summary)
            if trial.score is not None:
                events.add_scalars({name: trial.score}, trial.steps)
        for file in list(staged.iterdir()):
            files.move(file, folder / file.name)
