"""Prepare the rows of a log that the live model hasn't learned, and score that model on them."""

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from recsys.core.errors import InputError
from recsys.data.cache import Hold
from recsys.data.catalogue.table import CATALOGUE
from recsys.data.dataset import Dataset
from recsys.data.options import LogOptions
from recsys.data.times import exact_time, format_time, parse_duration, parse_time
from recsys.retraining.live_model import BY_HAND
from recsys.retraining.scores import Hits, rank_test_split
from recsys.runs.run import Run
from recsys.runs.warm_start import learned_by
from recsys.workflows.training_data import find_dataset

_NO_SPLITS = {"valid_fraction": 0, "valid_last": None, "test_fraction": None, "test_last": None}


@dataclass(frozen=True)
class DayData:
    """A dataset of the job's log to train on, with the live model's ranks of its test split."""

    live: Run
    dataset: Dataset
    device: str
    is_whole: bool = False  # whether it also has the rows that the live model has learned

    @property
    def end(self) -> int:
        return self.dataset.manifest.last_time or 0

    @property
    def start(self) -> int:
        return (self.dataset.manifest.splits["train"].times or (self.end,))[0]

    @property
    def since(self) -> int | None:
        """The time before which the log's rows were left out, if any."""
        since = self.dataset.manifest.options["since"]
        return parse_time(since) if since else None

    @property
    def has_new_rows(self) -> bool:
        """Whether there is anything to train on. Late-arriving rows alone don't count."""
        return self.dataset.has("train") and self.end > (self.live.data.last_time or 0)

    @cached_property
    def live_ranks(self) -> pa.Table | None:
        """The live model's ranks on the test split, or None if there is none."""
        if self.is_whole:
            view = self.dataset.with_actions(self.live.data.actions)
        elif self.has_new_rows:
            view = self.live.with_parent(self.dataset, self.live.stored)
        else:
            return None
        return rank_test_split(self.live, view, self.device) if view.has("test") else None

    @cached_property
    def live_hits(self) -> Hits:
        ranks = self.live_ranks
        return Hits({}, {}, 0) if ranks is None else Hits.of(self.live, ranks)


@dataclass(frozen=True)
class DayLog:
    """The job's log. Its datasets stay in the cache until `holds` closes."""

    live: Run
    log: Any
    catalogue: Any
    options: Mapping[str, Any]
    device: str
    holds: ExitStack

    def new_rows(self, since: int | None, until: int | None = None) -> DayData:
        """What a warm start would learn between these times, and within those of the options."""
        window = {}
        for key, own, narrower in (("since", since, max), ("until", until, min)):
            if own:
                given = LogOptions.parse({key: self.options.get(key)}).model_dump()[key]
                window[key] = exact_time(narrower(own, parse_time(given)) if given else own)
        like = self.live.stored.feature_columns
        dataset = self._prepare(
            {**self.options, **window}, learned=learned_by(self.live), like=like
        )
        if not dataset.manifest.has_times:
            raise InputError("The log has no times, so new rows can't be told from learned ones.")
        return DayData(self.live, dataset, self.device)

    def whole(self, new: DayData) -> DayData:
        """Prepare the whole log for a model that can't warm-start, with `new`'s test period."""
        facts = self.live.data
        cause = f"{self.live.settings.name} trains no weights, so it is built anew from the log"
        if facts.knows_request_time is False:
            raise InputError(f"{cause}, which must be split by time. To replace it, {BY_HAND}.")
        whole = DayData(self.live, self._split_like(new), self.device, is_whole=True)
        first, last = facts.first_time or whole.start, facts.last_time or 0
        if whole.start >= last or 2 * (new.end - whole.start) < last - first:
            raise InputError(
                f"{cause}, and would forget the earlier days: this log starts at "
                f"{format_time(whole.start)}, and the live model's did at {format_time(first)}. "
                "Give a cumulative log, or a folder of all days."
            )
        return whole

    def _split_like(self, new: DayData) -> Dataset:
        options, splits = {**self.options, **_NO_SPLITS}, new.dataset.manifest.splits
        stored = self.live.stored
        base = stored.folder / CATALOGUE if stored.has_catalogue else None
        prepare = partial(self._prepare, like=stored.feature_columns, base_catalogue=base)
        if new.live_hits.are_few:
            return prepare(options | {"test_fraction": 0})
        cut = max(time for name in ("train", "valid") for time in splits[name].times or ())
        days = max(new.end - cut, 1) / parse_duration("1d")
        dataset = prepare(options | {"test_last": f"{days:.14f}d"})
        if (dataset.manifest.last_time or 0) >= new.end:
            return dataset
        # After a long pause, `test_last` takes the last day for a wrong clock. Use a fraction
        # instead.
        examples = sum(split.examples for split in dataset.manifest.splits.values())
        return prepare(options | {"test_fraction": splits["test"].examples / examples})

    def _prepare(self, options: Mapping[str, Any], **parent: Any) -> Dataset:
        hold, tasks = self.holds.enter_context(Hold()), [self.live.settings.task]
        return find_dataset(self.log, options, tasks, catalogue=self.catalogue, hold=hold, **parent)
