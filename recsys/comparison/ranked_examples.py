"""The test examples that the runs share, and each run's rank of each."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.core.devices import choose_device
from recsys.core.errors import InputError
from recsys.core.loop_observer import LoopObserver
from recsys.data.arrays import UNKNOWN, Bools, Floats, Ints
from recsys.data.vocabulary import Vocabulary
from recsys.evaluation.metrics import GAINS
from recsys.evaluation.ranks import MISS
from recsys.parallel.group import Group
from recsys.runs.layout import RANKS
from recsys.runs.run import Run
from recsys.storage import files
from recsys.storage.parquet import read_table
from recsys.workflows.evaluate import evaluate_run
from recsys.workflows.scoring_data import dataset_to_score

_POPULARITY = "popularity"

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RankedExamples:
    reference: Run  # whose training data says what is popular
    table: pa.Table
    ranks: dict[str, Ints]  # by the run's folder
    warnings: list[str]
    knows_request_time: bool | None  # whether any of the models was told the visits' times

    @classmethod
    def of(
        cls, runs: Sequence[Run], data: Any, log_options: Mapping[str, Any] | None, device: str
    ) -> "RankedExamples":
        first, task = runs[0], runs[0].task
        if other := next((run for run in runs if run.task is not task), None):
            raise InputError(
                f"{first.path} is a {task.name} run, and {other.path} is not. A model that "
                "serves several tasks, such as `popular`, takes --task."
            )
        notes, advice = [_Warnings(run) for run in runs], "Score both on one log with --data LOG."
        if data is None:
            found = [(stored_ranks(run), run.data.knows_request_time) for run in runs]
        else:
            found = [_scored(own, runs, data, log_options, device) for own in notes]
            advice = "They read it differently: give the option that differs, such as --gap."
        ranked = cls.of_tables(runs, [table for table, _ in found], advice)
        warnings = [text for own in notes for text in own.texts]
        knew = {knows for _, knows in found}
        if len(knew) > 1:
            warnings.append("Only some of the models knew the time of each request.")
        if data is None and len({run.scored().data.learned_valid for run in runs}) > 1:
            warnings.append(
                "Only the runs of `train auto` had learned the validation split when they were "
                "tested, which favours them. Compare on a later log with --data LOG."
            )
        return cls(first.scored(), ranked.table, ranked.ranks, warnings, True in knew or knew.pop())

    @classmethod
    def of_tables(
        cls, runs: Sequence[Run], tables: Sequence[pa.Table], advice: str = ""
    ) -> "RankedExamples":
        """Pair the runs' tables of ranks. `advice` goes into the error if their examples differ."""
        first, keys = runs[0], list(runs[0].task.example_columns)
        tables = [table.sort_by([(key, "ascending") for key in keys]) for table in tables]
        for run, table in zip(runs, tables, strict=True):
            if not table.select(keys).equals(tables[0].select(keys)):
                raise InputError(
                    f"{first.path} and {run.path} were tested on different data "
                    f"({len(tables[0]):,} and {len(table):,} examples). {advice}"
                )
        ranks = (table["rank"].fill_null(MISS).to_numpy() for table in tables)
        by_folder = dict(zip((str(run.path) for run in runs), ranks, strict=True))
        return cls(first, tables[0], by_folder, [], first.data.knows_request_time)

    @cached_property
    def unit(self) -> Ints:
        """The number of each example's session or user."""
        owners = self.table[self.reference.task.owner]
        return owners.combine_chunks().dictionary_encode().indices.to_numpy()

    @cached_property
    def lists(self) -> Ints:
        """The number of the ranked list that each target was sought in."""
        return self.reference.task.lists(self.table, self.unit)

    @cached_property
    def targets(self) -> Ints:
        """For each example, how many targets share its ranked list."""
        return np.bincount(self.lists)[self.lists]

    @cached_property
    def weight(self) -> Floats:
        """Each example's weight in a metric, which is a mean over ranked lists."""
        return 1 / self.targets

    def by_unit(self, values: Floats) -> Floats:
        return np.bincount(self.unit, values).astype(np.float64)

    def gains(self, run: Run, metric: str) -> Floats:
        """Each example's contribution to a metric, which is `gains.sum() / weight.sum()`."""
        return _gains(self.ranks[str(run.path)], self.targets, metric)

    def mean(self, run: Run, metric: str) -> float:
        return float(self.gains(run, metric).sum() / self.weight.sum())

    def mean_of(self, run: Run, metric: str, by: str, part: str) -> float:
        """A metric in one of the `slices`.

        A task's own slice is scored as if its lists had no other targets, as `train` reports it.
        """
        own = self.slices[by][part]
        lists = self.lists[own]
        targets = self.targets[own] if by == _POPULARITY else np.bincount(lists)[lists]
        gains = _gains(self.ranks[str(run.path)][own], targets, metric)
        return float(gains.sum() / (1 / targets).sum())

    @cached_property
    def slices(self) -> dict[str, dict[str, Bools]]:
        """Ways to divide the examples, without empty parts."""
        found = self.reference.task.slices(self.table, self.reference.stored)
        found[_POPULARITY] = self._by_popularity()
        return {by: {k: v for k, v in parts.items() if v.any()} for by, parts in found.items()}

    def _by_popularity(self) -> dict[str, Bools]:
        """Divide by the target: head, middle and tail each have a third of the training clicks."""
        known, targets = self.reference.stored, Vocabulary(self.table["item"].combine_chunks())
        counts = known.item_counts()
        order = np.argsort(-counts, kind="stable")
        before = (counts[order].cumsum() - counts[order])[np.argsort(order)]
        third = np.where(counts > 0, 3 * before // counts.sum(), 3)
        number = known.vocabularies.items.translate(targets)
        part = np.where(number == UNKNOWN, 3, third[number])
        return {name: part == n for n, name in enumerate(("head", "middle", "tail", "untrained"))}


def _gains(ranks: Ints, targets: Ints, metric: str) -> Floats:
    """Each rank's part of its list's metric. `targets` says how many share that list."""
    name, _, cutoff = metric.partition("@")
    gain = np.array([0, *map(GAINS[name.replace("recall", "hr")], range(1, int(cutoff) + 1)), 0])
    gains = gain[ranks.clip(max=len(gain) - 1)]
    if name == "recall":
        return gains / targets
    return gains / gain.cumsum()[targets.clip(max=len(gain) - 1)]


def stored_ranks(run: Run) -> pa.Table:
    """The examples of the run's own test split, with the rank that it gave each."""
    if not run.result("to compare")["test"] or not (run.path / RANKS).exists():
        raise InputError(f"{run.path} has no ranks of a test split. Give a log with --data LOG.")
    with files.reading(run.path / RANKS):
        return read_table(run.path / RANKS).select([*run.task.example_columns, "rank"])


def _scored(
    notes: "_Warnings",
    runs: Sequence[Run],
    data: Any,
    log_options: Mapping[str, Any] | None,
    device: str,
) -> tuple[pa.Table, bool | None]:
    """Rank the examples of `data` for one run, except those that any of the runs has learned.

    Also returns whether its model knew the time of each request.
    """
    _log.info("Scoring %s.", (run := notes.run).path)
    tables: list[pa.Table] = []
    with dataset_to_score(run, data, log_options, "test", runs) as dataset:
        group, peers = Group(choose_device(device)), [each for each in runs if each is not run]
        result = evaluate_run(group, notes, run, dataset, "test", tables.append, peers)
    return pa.concat_tables(tables), result["knows_request_time"]


class _Warnings(LoopObserver):
    def __init__(self, run: Run) -> None:
        self.run, self.texts = run, list[str]()

    def on_warning(self, text: str) -> None:
        self.texts.append(f"{self.run.path}: {text}")
