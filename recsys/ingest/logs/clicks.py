"""What is known of the clicks that were read from a log."""

from dataclasses import dataclass, field

from recsys.data.options import PrepareOptions
from recsys.ingest.columns.finder import Columns
from recsys.ingest.database import Database


@dataclass
class Clicks:
    """Describes the view `clicks` (is_test, row, owner, item, time, maybe rating or visitor).

    `row` is a click's place in the logs, and is also its `time` in a log without times.
    """

    columns: Columns
    options: PrepareOptions  # without the inherited ones that lapsed
    rows: int
    dropped: dict[str, int] = field(default_factory=dict)
    guesses: list[str] = field(default_factory=list)  # as sentences
    events: dict[str, int] = field(default_factory=dict)  # the rows of the commonest kinds
    day_first: bool | None = None  # if the log has dates like 10/03/2024
    has_visitors: bool = False  # whether a log of sessions also says whose they are
    gap: str | None = None  # that sessions were cut at
    learned_until: int | None = None  # in a warm start, the time up to which rows aren't new

    @property
    def has_times(self) -> bool:
        return "time" in self.columns.fields

    @property
    def liked(self) -> str:
        """SQL that is true for a row whose rating is high enough."""
        least = self.options.min_rating
        return "true" if least is None else f"rating >= {least!r}::DOUBLE"

    @property
    def is_new(self) -> str:
        """SQL that is true for a row later than the last click of a warm start's parent.

        An interaction of that very time may be new too, as where times are whole days.
        """
        later = ">" if self.options.is_sequential else ">="
        return "true" if self.learned_until is None else f"time {later} {self.learned_until}"

    @property
    def kept(self) -> int:
        return self.rows - sum(self.dropped.values())

    def count_dropped(self, kept: int, reason: str) -> None:
        """Count all but `kept` of the remaining rows as dropped for that reason."""
        self.dropped[reason] = self.dropped.get(reason, 0) + self.kept - kept

    def drop(self, db: Database, reason: str, rows: str) -> int:
        """Delete and count the `rows` of the table `log`, unless `--keep` names the reason."""
        deleted = 0 if reason in self.options.keep else db.value(f"DELETE FROM log WHERE {rows}")
        self.count_dropped(self.kept - deleted, reason)
        return deleted
