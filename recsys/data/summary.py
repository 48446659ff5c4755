"""Summarise a prepared dataset, as JSON and as text."""

from collections.abc import Iterator, Mapping
from typing import Any

from recsys.data.dataset import Dataset
from recsys.data.manifest import CatalogueFacts
from recsys.data.times import format_time


def summary(dataset: Dataset, owner: str) -> dict[str, Any]:
    """The facts that every task reports. `owner` is its word for what a row belongs to."""
    manifest = dataset.manifest
    times = [time for split in manifest.splits.values() for time in split.times or ()]
    read = {"task", "columns", "guesses", "gap", "rows", "events", "dropped", "items"}
    read |= {"actions", "bar_events", "catalogue"}
    facts = manifest.model_dump(include=read)
    facts["target_events"] = manifest.options.get("target_events") or []
    facts["kept"] = manifest.rows - sum(manifest.dropped.values())
    facts["time_range"] = [format_time(min(times)), format_time(max(times))] if times else None
    facts["splits"] = {
        name: {
            f"{owner}s": s.sequences,
            "examples": s.examples,
            "unknown_targets": s.unknown_targets,
        }
        for name, s in manifest.splits.items()
    }
    return {"dataset": str(dataset.path), **facts}


def describe(facts: Mapping[str, Any]) -> Iterator[str]:
    """Put a `summary` into lines of text, without its splits."""
    yield from describe_rows(facts)
    if len(facts["actions"]) > 1:
        yield f"Actions that a model tells apart: {_names(facts['actions'])}."
    if facts["target_events"]:
        yield f"Only these are predicted: {_names(facts['target_events'])} (--target-events)."
    if facts["catalogue"]:
        yield from _describe_catalogue(CatalogueFacts(**facts["catalogue"]))
    if facts["time_range"]:
        yield "Times: {} to {}".format(*facts["time_range"])
    counted = [key for key in ("users", "visits", "items") if key in facts]
    sizes = [f"{key.title()}: {facts[key]:,}" for key in counted]
    yield ". ".join([*sizes, f"Repeats: {facts['repeat_share']:.1%}."])


def describe_rows(facts: Mapping[str, Any]) -> Iterator[str]:
    columns = (f"{role} = {name or '(row order)'}" for role, name in facts["columns"].items())
    yield f"Columns: {', '.join(columns)}"
    yield from (f"Guess: {guess}" for guess in facts["guesses"])
    if facts["events"]:
        yield f"Events: {', '.join(f'{n:,} {kind!r}' for kind, n in facts['events'].items())}."
    if facts["bar_events"]:
        names = _names(facts["bar_events"])
        yield f"These events keep their item out of that visitor's lists: {names} (--bar-events)."
    if facts["gap"]:
        yield f"Sessions: a pause of more than {facts['gap']} starts a new one (--gap)."
    dropped = (f"{n:,} ({reason.replace('_', ' ')})" for reason, n in facts["dropped"].items() if n)
    yield (
        f"Rows: {facts['rows']:,}. Kept: {facts['kept']:,}. "
        f"Dropped: {', '.join(dropped) or 'none'}."
    )
    if facts["dropped"].get("missing_value") and "users" in facts:
        yield "A missing value is an empty user, item or time, as in a guest's order."


def _describe_catalogue(facts: CatalogueFacts) -> Iterator[str]:
    yield (
        f"Catalogue: {facts.rows:,} items, {facts.out_of_stock:,} of them out of stock. It has "
        f"{facts.described:,} of the log's {facts.log_items:,} items. Items that the model knows "
        f"from the catalogue alone: {facts.joined:,}."
    )
    yield from facts.columns.describe()


def _names(events: list[str]) -> str:
    return ", ".join(repr(name[:60]) for name in events[:30])
