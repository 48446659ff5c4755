"""Options that a later log inherits from the log that a model trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from recsys.data.manifest import Manifest
from recsys.data.options import ALREADY_LEARNED, LogOptions

_OF_FILES = ("format", "encoding", "time_format", "list_separator")
_OF_CLICKS = ("events", "min_rating", "gap", "drop_repeats", "keep")
_OF_EVENTS = ("target_events", "bar_events")


@dataclass(frozen=True)
class Earlier:
    """What a log inherits from the one that its run was trained on."""

    columns: Mapping[str, str | None] = field(default_factory=dict)
    """The earlier log's column for each role. It is tried before the usual names."""
    options: frozenset[str] = frozenset()
    """The options that were inherited, not given. Each is dropped if its column is missing."""
    day_first: bool | None = None
    """For dates like 03/04/2024, where the log itself doesn't settle it."""
    actions: Sequence[str] = ()
    """The run's kinds of events, by number."""
    bar_events: Sequence[str] = ()
    """The event types that blocked an item in that run."""
    impressions: Sequence[str] = ()
    """See `Manifest`."""


def options_to_inherit(manifest: Manifest) -> dict[str, Any]:
    used, defaults = manifest.options | {"gap": manifest.gap}, LogOptions.parse({}).model_dump()
    kept = [reason for reason in manifest.options.get("keep", ()) if reason != ALREADY_LEARNED]
    used = defaults | used | {"keep": kept}
    keys = (*_OF_FILES, *_OF_CLICKS, *_OF_EVENTS)
    options = {key: used[key] for key in keys if used[key] != defaults[key]}
    if manifest.knows_request_time is False:  # Each row of a later log is a visit, too.
        options["split"] = "leave-one-out"
    return options


def inherit(
    columns: Mapping[str, str | None],
    day_first: bool | None,
    options: Mapping[str, Any],
    given: Mapping[str, Any] | None,
) -> tuple[dict[str, Any], Earlier]:
    """Merge the `given` options into an earlier log's. The given ones win."""
    given = LogOptions.given(given)
    forgotten = {*given, *(_OF_FILES if "format" in given else ())}
    kept = {key: value for key, value in options.items() if key not in forgotten}
    earlier = Earlier(columns, frozenset(kept), day_first)
    return kept | given, earlier
