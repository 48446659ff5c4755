"""The retraining journal: each day's outcome, from which the usual hit rate is computed."""

from collections import defaultdict
from itertools import takewhile
from typing import Literal, Self

from pydantic import BaseModel, Field

from recsys.core.errors import InputError
from recsys.core.warning_list import warn
from recsys.evaluation.metrics import Metrics
from recsys.retraining.scores import hit_metrics
from recsys.runs.run import Run
from recsys.storage.documents import read_document, write_document
from recsys.storage.files import StoragePath

Outcome = Literal["published", "nothing_new", "undecided", "worse", "suspect"]

_FORMAT_VERSION = 1
_USUAL_DAYS = 7
_KEPT_DAYS = 100


class Day(BaseModel):
    """The outcome of one day's log.

    A `first` day holds the scores that a model was exported with.
    """

    outcome: Outcome | Literal["first"]
    reason: str = ""
    live: str  # the name of the export
    end: int | None = None  # the time of the log's last row
    since: int | None = None  # rows before this time were left out
    hit_rates: Metrics = {}  # of the live model
    examples: int = Field(default=0, ge=0)
    is_low: bool = False  # whether a hit rate was far below the usual
    export: str | None = None  # the name of the new export


class Journal(BaseModel):
    days: list[Day] = []

    @classmethod
    def read(cls, file: StoragePath, live: Run) -> Self:
        """Read the journal, adding a `first` day if it has no usable record of the live model.

        That happens if the model was exported by hand, or published on a day with a low score.
        """
        try:
            journal = read_document(file, cls, _FORMAT_VERSION) if file.exists() else cls()
        except InputError as error:
            warn("%s A new journal begins.", error)
            journal = cls()
        name, days = live.path.name, journal._since_first()
        if not any(name == day.live or (name == day.export and not day.is_low) for day in days):
            journal.days.append(_first_day(live))
        return journal

    def write(self, file: StoragePath, today: Day) -> None:
        days = [*self.days, today][-_KEPT_DAYS:]
        write_document(file, Journal(days=days), _FORMAT_VERSION)

    def forget(self, live: str, end: int) -> None:
        """Drop an earlier try at the same day, which must not count twice."""
        self.days = [day for day in self.days if (day.live, day.end) != (live, end)]

    def usual(self) -> Metrics:
        """The mean hit rates of the latest normal days, weighted by their examples."""
        days = [day for day in self._since_first() if day.examples and not day.is_low]
        sums, weights = defaultdict[str, float](float), defaultdict[str, int](int)
        for day in days[-_USUAL_DAYS:]:
            for name, rate in day.hit_rates.items():
                sums[name] += rate * day.examples
                weights[name] += day.examples
        return {name: sums[name] / weights[name] for name in sums}

    def low_days_in_a_row(self) -> int:
        return len(list(takewhile(lambda day: day.is_low, reversed(self._since_first()))))

    def suspect_ends(self, learned_until: int) -> list[int]:
        """The time just after each suspect day later than `learned_until`, latest first.

        Days that any model found suspect count, since the live one may have been rolled back.
        """
        ends = {day.end for day in self.days if day.outcome == "suspect" and day.end}
        return sorted((end + 1 for end in ends if end > learned_until), reverse=True)

    def left_out_until(self, learned_until: int) -> int | None:
        """The time before which rows were excluded from a model trained up to `learned_until`.

        They must stay excluded, or a cumulative log would bring them back as late arrivals.
        """
        times = (day.since for day in self.days if day.export and day.since)
        return max((time for time in times if time <= learned_until), default=None)

    def _since_first(self) -> list[Day]:
        firsts = (number for number, day in enumerate(self.days) if day.outcome == "first")
        return self.days[max(firsts, default=0) :]


def _first_day(live: Run) -> Day:
    """Begin the usual score with a model's test score or, without one, its validation score."""
    result = live.result()
    scores = result["test"] or result["valid"] or {}
    rates = {name: scores[name] for name in hit_metrics(live) if name in scores}
    # A result doesn't count its validation examples, so any later day outweighs them.
    examples = result["test_counts"]["examples"] if result["test"] else 1
    return Day(outcome="first", live=live.path.name, hit_rates=rates, examples=examples)
