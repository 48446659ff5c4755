"""The layouts of well-known logs, which `--format` names."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class Layout:
    header: tuple[str, ...] = ()
    """The names of the columns, for a file that has no header."""
    columns: Mapping[str, str] = field(default_factory=dict)
    """A role's column, where the usual names would not find it."""
    marks: tuple[str, ...] = ()
    """Columns that identify the layout without `--format`, in lower case and unpunctuated."""
    lines: Literal["rows", "users", "sessions"] = "rows"
    """What a line is: a row of a table, a user and then items, or a session's items."""
    day_unit: str | None = None
    """The unit of a numeric column that is added to a date column."""
    no_user: str | None = None
    """The user id that stands for none."""
    ties_in_order: bool = False
    """Whether rows with equal times are in true order even in a newest-first file."""
    task: str = "session"
    gap: str = "30m"
    """The pause that ends a session, in a log that has only users."""


LAYOUTS = {
    "auto": Layout(),
    "yoochoose": Layout(header=("session", "time", "item", "category")),
    "diginetica": Layout(
        columns={"session": "sessionId", "time": "eventdate+timeframe"},
        marks=("timeframe", "eventdate"),
        day_unit="ms",
        no_user="NA",
    ),
    "retailrocket": Layout(header=("timestamp", "visitorid", "event", "itemid", "transactionid")),
    "otto": Layout(
        columns={"user": "session", "item": "aid", "event": "type"}, marks=("aid", "ts", "type")
    ),
    "gowalla": Layout(
        header=("user", "check-in time", "latitude", "longitude", "location id"),
        columns={"item": "location id", "time": "check-in time"},
        gap="1d",
    ),
    "lastfm": Layout(
        header=("user", "time", "artist id", "artist name", "track id", "track name"),
        columns={"item": "artist id"},
        gap="8h",
    ),
    "movielens": Layout(header=("user", "item", "rating", "time"), task="collaborative"),
    "amazon-ratings": Layout(header=("item", "user", "rating", "time"), task="collaborative"),
    "amazon-reviews": Layout(
        columns={"time": "unixReviewTime"},
        marks=("reviewerid", "asin", "unixreviewtime"),
        task="collaborative",
    ),
    "session-rec": Layout(columns={"time": "Time"}),
    "segment": Layout(columns={"item": "product_id", "event": "event"}, marks=("anonymousid",)),
    "shopify": Layout(
        columns={"session": "Name", "time": "Created at"},
        marks=("name", "createdat", "lineitemsku"),
        ties_in_order=True,
    ),
    "gng-ode": Layout(lines="sessions"),
    "sequences": Layout(lines="users", task="collaborative"),
}
