"""The options that turn a log into a dataset. The command line is generated from them."""

import codecs
import re
from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field

from recsys.core.config import Config
from recsys.core.errors import InputError, unknown
from recsys.data.layouts import LAYOUTS, Layout
from recsys.data.times import parse_duration, parse_time

ALREADY_LEARNED = "already_learned"
"""The reason for leaving out a row that the parent of a warm start has learned from."""

BOT = "bot"
"""The reason for leaving out the rows of a session or a user that is too large for a person."""

NOT_CLICKS = ("duplicate", "placeholder", "return", "no_interest", "stray_time")
"""The reasons for which reading a log leaves out a row, unless `--keep` names them."""

_KEPT_ON_REQUEST = (*NOT_CLICKS, BOT, ALREADY_LEARNED)

TaskName = Literal["session", "collaborative", "history"]


def _format(name: Any) -> str:
    if str(name) not in LAYOUTS:
        raise unknown("format", str(name), LAYOUTS)
    return str(name)


def _encoding(name: Any) -> str:
    try:
        "".encode(str(name))
        return codecs.lookup(str(name)).name
    except (LookupError, UnicodeError):
        raise InputError(f"Unknown encoding {name!r}. Give one like utf-8 or cp1251.") from None


def _duration(value: Any) -> str:
    text = f"{value.total_seconds()}s" if isinstance(value, timedelta) else str(value)
    parse_duration(text)
    return text


def _time(value: Any) -> str:
    if re.fullmatch(r"(19|20)\d\d(\d\d){0,2}", str(value).strip()):
        raise InputError(
            f"{value} may be a date or Unix time. Write a date like 2024-03-01, or {value}.0."
        )
    parse_time(value)
    return str(value)


def _names(value: Any) -> Any:
    names = value.split(",") if isinstance(value, str) else value
    return [str(name).strip() for name in names] if isinstance(names, list | tuple) else names


def _events(value: Any) -> Any:
    """Kinds of events in lower case. The word `none` stands for no kind."""
    names = _names(value)
    if not isinstance(names, list):
        return names
    names = [name.lower() for name in names]
    return [] if names == ["none"] else names


def _reasons(value: Any) -> list[str]:
    given = value if isinstance(value, list | tuple) else [value]
    reasons = sorted({name for each in given for name in _names(str(each))})
    for reason in reasons:
        if reason not in _KEPT_ON_REQUEST:
            raise unknown("reason for --keep", reason, _KEPT_ON_REQUEST)
    return reasons


Column = Annotated[str | None, Field(title="NAME|N", coerce_numbers_to_str=True)]
Duration = Annotated[Annotated[str, BeforeValidator(_duration)] | None, Field(title="DURATION")]
Moment = Annotated[Annotated[str, BeforeValidator(_time)] | None, Field(title="TIME")]
Count = Annotated[int, Field(ge=1, lt=2**63)]


class LogOptions(Config):
    """How to read a log's clicks. A field's title is its metavar in `--help`."""

    format: Annotated[str, BeforeValidator(_format)] = Field(
        "auto", title="NAME", description=f"A known layout: {', '.join(list(LAYOUTS)[1:])}."
    )
    encoding: Annotated[str, BeforeValidator(_encoding)] | None = Field(None, title="NAME")
    """Of the files that are not in UTF-8 or UTF-16, if that isn't Windows-1252."""
    session_col: Column = None
    """The sessions' column, by name or position from 1, or two as user+visit."""
    user_col: Column = None
    """The users' column."""
    item_col: Column = None
    """The items' column."""
    time_col: Column = None
    """The times' column, or two as date+time, or none."""
    rating_col: Column = None
    """The ratings' column."""
    event_col: Column = None
    """The event types' column."""
    time_format: str | None = Field(None, title="PATTERN")
    """Like '%d/%m/%Y %H:%M', or what numbers are: s, ms, us, ns or excel."""
    list_separator: str | None = Field(None, title="TEXT", min_length=1)
    """What stands between the items where a cell lists several, or none."""
    events: Annotated[list[str], BeforeValidator(_names)] | None = Field(None, title="A,B")
    """Keep only these event types."""
    target_events: Annotated[list[str], BeforeValidator(_events)] | None = Field(None, title="A,B")
    """Predict only these event types, from all of them."""
    bar_events: Annotated[list[str], BeforeValidator(_events)] | None = Field(None, title="A,B")
    """Event types that bar an item for a user, or none. By default: dislike, shown and the like."""
    min_rating: float | None = Field(None, title="R")
    """Leave out rows with a lower rating."""
    since: Moment = None
    """Leave out rows before this time."""
    until: Moment = None
    """Leave out rows from this time on."""
    gap: Duration = None
    """A longer pause starts a user's next session. 30m in a log without sessions."""
    drop_repeats: bool = False
    """Leave out a click on the same item as the click before it."""
    keep: Annotated[list[str], BeforeValidator(_reasons)] = Field(
        [],
        title="REASON",
        description=f"Keep the rows that would be left out for this reason: "
        f"{', '.join(_KEPT_ON_REQUEST)}. Repeatable.",
    )

    @classmethod
    def given(cls, values: Mapping[str, Any] | None) -> dict[str, Any]:
        """The options that are set. None stands for an option's default."""
        for key in values or {}:
            if key not in cls.model_fields:
                raise unknown("option", key, cls.model_fields)
        return {key: value for key, value in (values or {}).items() if value is not None}

    @property
    def layout(self) -> Layout:
        return LAYOUTS[self.format]


class PrepareOptions(LogOptions):
    """How to read a log, and filter and split its clicks. A task may have a subclass."""

    needs_users: ClassVar[bool] = False  # whether rows belong to users, never to sessions
    is_sequential: ClassVar[bool] = True  # whether a model learns from the order of rows
    has_actions: ClassVar[bool] = True  # whether a model is told each row's kind of event

    task: TaskName = Field("session", title="NAME")
    """session, collaborative or history. By default the model's, the format's, or session."""
    min_item_count: Count = Field(1, title="N")
    """Leave out items with fewer clicks."""
    top_items: Count | None = Field(None, title="N")
    """Keep only the most clicked items."""
    min_session_length: Count = Field(2, ge=2, title="N")
    """Leave out sessions with fewer clicks."""
    max_session_length: Count | None = Field(None, ge=2, title="N")
    """Keep only the first clicks of a longer session."""
    k_core: Count = Field(1, title="N")
    """Keep only users and items with this many interactions."""
    drop_unknown: bool = False
    """Remove held-out clicks on unknown items, instead of counting them as misses."""
    split: Literal["auto", "leave-one-out", "time"] = Field("auto", title="NAME")
    """For users: time, leave-one-out, or by default auto: time if the log has times."""
    valid_fraction: float = Field(0.2, ge=0, lt=1, title="F")
    """The share that validates, of the data before the test split."""
    test_fraction: float = Field(0.2, ge=0, lt=1, title="F")
    """The share that tests, of all data."""
    valid_last: Duration = None
    """Instead of a fraction, validate on this much time before the test split."""
    test_last: Duration = None
    """Instead of a fraction, test on this much time at the log's end."""

    @classmethod
    def of(cls, values: Mapping[str, Any] | None) -> Self:
        """Parse the given options, and refuse one that would have no effect."""
        options = cls.parse(given := cls.given(values))
        for key, need in options.without_effect().items():
            if given.get(key, False) is not False:
                raise InputError(f"--{key.replace('_', '-')} needs {need}.")
        options._check_events()
        for split in ("valid", "test"):
            if given.keys() >= {f"{split}_last", f"{split}_fraction"}:
                raise InputError(f"Give --{split}-last or --{split}-fraction, not both.")
        return options

    @classmethod
    def for_rewritten_log(cls, stored: Mapping[str, Any]) -> Self:
        """Return the options that filter and split a dataset's rows again as `stored` did."""
        reading = LogOptions.model_fields.keys() - {"keep", "target_events"}
        kept = {k: v for k, v in stored.items() if k not in reading and v is not None}
        return cls.parse(kept | {"bar_events": []})

    def for_test_log(self) -> Self:
        """These options, changed to hold nothing out: all of the log is the test split."""
        return self.model_copy(update={"valid_fraction": 0, "split": "leave-one-out"})

    @property
    def keeps_orders_whole(self) -> bool:
        """Whether the rows of one order number must all land in the same split."""
        return False

    def _check_events(self) -> None:
        kept = [name.lower() for name in self.events or ()]
        for name in self.target_events or ():
            if name in (self.bar_events or ()):
                raise InputError(f"{name!r} is in both --target-events and --bar-events.")
            if kept and name not in kept:
                raise InputError(f"--events leaves out {name!r}, which --target-events names.")

    def without_effect(self) -> dict[str, str]:
        needs = {}
        if self.min_rating is None:
            needs["rating_col"] = "--min-rating"
        if self.layout.lines != "rows":
            keys: tuple[str, ...] = (
                "session_col",
                "user_col",
                "item_col",
                "time_col",
                "min_rating",
                "events",
            )
            keys += ("target_events", "bar_events")
            needs |= dict.fromkeys(keys, f"a log with columns, not --format {self.format}")
        return needs
