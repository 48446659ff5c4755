"""The kinds of events that a model tells apart, such as a view and a purchase.

A dataset and a run list their kinds as `actions`, in lower case. A click's kind indexes that list.
"""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from recsys.data.column_names import words

ACTIONS = "actions"
"""The int8 column with each click's event type. It exists only with two or more types."""

IS_TARGET = "is_target"
"""The column that says whether a click is one of the `--target-events`, if those were given."""

MOST_ACTIONS = 16
"""The most event types that get their own index. Rarer ones share the last."""

_BARRING = re.compile(r"\b(disliked?|shown|hide|not ?interested|thumbs? ?down)\b")


def is_barring(name: str, bar_events: Sequence[str] | None) -> bool:
    """Whether an event blocks its item from being recommended. By default, its name decides."""
    if bar_events is None:
        return bool(_BARRING.search(" ".join(words(name))))
    return name.lower() in map(str.lower, bar_events)


def action_numbers(names: Sequence[str], actions: Sequence[str]) -> np.ndarray:
    """Map event names to indices in `actions`.

    An unlisted one gets 0, or the last if it is full.
    """
    numbers = {name: number for number, name in enumerate(actions)}
    other = MOST_ACTIONS - 1 if len(actions) == MOST_ACTIONS else 0
    return np.array([numbers.get(name.lower(), other) for name in names], np.int8)


def joined_actions(earlier: Sequence[str], later: Sequence[str]) -> list[str]:
    """The `earlier` kinds with their numbers, followed by those that only `later` has."""
    return list(dict.fromkeys([*earlier, *later]))[:MOST_ACTIONS]


def renumber_actions(
    columns: Mapping[str, np.ndarray], clicks: int, old: Sequence[str], new: Sequence[str]
) -> dict[str, np.ndarray]:
    """Re-index the `ACTIONS` column from the `old` list of event types to the `new` one."""
    others = {name: values for name, values in columns.items() if name != ACTIONS}
    if len(new) < 2:
        return others
    own = columns.get(ACTIONS, np.zeros(clicks, np.int8))
    return others | {ACTIONS: action_numbers(old or new, new)[own]}


def check_actions(numbers: np.ndarray, actions: Sequence[str]) -> None:
    """Check that stored numbers stand for kinds of events."""
    if len(numbers) and not 0 <= numbers.min() <= numbers.max() < len(actions):
        raise ValueError("it numbers a kind of event that doesn't exist.")
