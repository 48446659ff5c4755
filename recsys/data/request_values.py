"""Check the `actions` and the `where` of a request, and give them one form."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from numbers import Real
from typing import Any

import numpy as np

from recsys.core.arguments import argument
from recsys.core.errors import InputError, quoted, unknown
from recsys.core.limits import ID_CHARACTERS, REQUEST_ITEMS
from recsys.data.actions import MOST_ACTIONS, is_barring
from recsys.data.ids.values import id_of

Where = Mapping[str, Any] | None
"""For some of a catalogue's columns, the value that an item must have, or a list of such."""


def checked_actions(
    given: Sequence[Any], known: Sequence[str], bar_events: Sequence[str] | None
) -> tuple[list[str], list[bool], list[str]]:
    """Return the actions in lower case, whether each one blocks its item, and any warnings.

    `known` are the run's event types. If it has none, one arbitrary name is accepted for all
    non-blocking actions, since a request that blocks one item must give every item an action.
    """
    names = [(id_of(name) or "").strip() for name in given]
    if len(longest := max(names, key=len, default="")) > ID_CHARACTERS:
        raise InputError(f"{quoted(longest)} is far too long for an action.")
    others = [name for name in dict.fromkeys(names) if name and name.lower() not in known]
    bars = {name for name in others if is_barring(name, bar_events)}
    interest = list(dict.fromkeys(name.lower() for name in others if name not in bars))
    if interest and 0 < len(known) < MOST_ACTIONS:  # In a full list, rare kinds share the last.
        raise unknown("action", interest[0], [*known, *(bar_events or ())])
    if not known and len(interest) > 1:
        raise InputError(
            f"The model can't use the action {quoted(interest[-1])}: it has not learned to tell "
            "kinds of events apart, as a session or history model does from a log with an event "
            f"column. {argument('actions')} can only mark the items to leave out."
        )
    warnings = []
    if not known and interest:
        warnings.append(
            f"the model doesn't tell kinds of events apart, so {quoted(interest[0])} only shows "
            "interest in its item."
        )
    return [name.lower() for name in names], [name in bars for name in names], warnings


def checked_where(where: object) -> dict[str, list[str]]:
    """Return the values of each column as a list of texts."""
    if not isinstance(where, Mapping):
        raise InputError(
            f"{argument('where')} must map columns to values, like {{'category': 'tea'}}, and it "
            f"is {quoted(where)}."
        )
    return {str(column): _texts(column, values) for column, values in where.items()}


def _texts(column: object, given: Any) -> list[str]:
    is_list = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
    values = list(islice(given, REQUEST_ITEMS + 1)) if is_list else [given]
    if not 0 < len(values) <= REQUEST_ITEMS:
        raise InputError(
            f"{argument('where')} takes from 1 to {REQUEST_ITEMS:,} values for {quoted(column)}."
        )
    for value in values:
        if not isinstance(value, str | Real | np.bool_):
            raise InputError(
                f"In {argument('where')}, {quoted(column)} has {quoted(value)}, which is neither "
                "text nor a number."
            )
    return [str(value).lower() if isinstance(value, bool) else str(value) for value in values]
