"""What is known of the clicks that were read from a log."""

from dataclasses import dataclass, field

from recsys.data.options import PrepareOptions
from recsys.ingest.columns.finder import Columns
from recsys.ingest.database import Database


@dataclass
class Clicks:
    """Describes the DuckDB view `clicks` (is_test, row, owner, item, time, and maybe more).

    It may also have `rating`, `visitor` and the `event_columns`. Barring rows are kept only in a
    log that is read for `recommend`. `row` is a click's position in the logs, and doubles as its
    `time` in a log without times.
    """

    columns: Columns
    options: PrepareOptions  # without inherited options that don't apply
    rows: int
    dropped: dict[str, int] = field(default_factory=dict)
    guesses: list[str] = field(default_factory=list)  # as sentences
    events: dict[str, int] = field(default_factory=dict)  # the rows of the commonest kinds
    day_first: bool | None = None  # if the log has dates like 10/03/2024
    has_visitors: bool = False  # whether a log of sessions also says whose they are
    # In a log without times, the column of `log` that names orders. The view then has `order_end`,
    # the last `row` of each click's order.
    untimed_orders: str | None = None
    actions: list[str] = field(default_factory=list)  # the event types that show interest, by index
    bar_events: list[str] = field(default_factory=list)  # the log's kinds that bar an item
    impressions: list[str] = field(default_factory=list)  # kinds that are only named like bars
    event_columns: list[str] = field(default_factory=list)  # of action, is_target and is_barring
    gap: str | None = None  # that sessions were cut at
    learned_until: int | None = None  # in a warm start, the time up to which rows aren't new

    @property
    def has_times(self) -> bool:
        return "time" in self.columns.fields

    @property
    def liked(self) -> str:
        """SQL that is true for a row whose rating is high enough, and that is no bar."""
        least = self.options.min_rating
        rated = "true" if least is None else f"rating >= {least!r}::DOUBLE"
        return f"({rated} AND NOT {self.barring})"

    @property
    def action(self) -> str:
        """SQL for a row's kind of event, as a position in `actions`."""
        return "action" if "action" in self.event_columns else "0::TINYINT"

    @property
    def barring(self) -> str:
        """SQL that is true for a row that bars its item."""
        return "is_barring" if "is_barring" in self.event_columns else "false"

    @property
    def target(self) -> str:
        """SQL that is true for a row of the kinds to predict."""
        return "is_target" if "is_target" in self.event_columns else "true"

    @property
    def of_events(self) -> str:
        """SQL that adds the `event_columns` to the end of a list of columns."""
        return "".join(f", {name}" for name in self.event_columns)

    @property
    def is_new(self) -> str:
        """SQL that is true for a row later than the last click of a warm start's parent.

        For a task that isn't sequential, that very time counts too, since times may be whole days.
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
