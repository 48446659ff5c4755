"""A caller's ids and times as a request to a model."""

from collections.abc import Sequence, Sized

import numpy as np

from recsys.core.errors import InputError, quoted
from recsys.core.limits import ID_CHARACTERS, LISTED_UNKNOWN_ITEMS, REQUEST_ITEMS
from recsys.core.warning_list import warn
from recsys.data.arrays import UNKNOWN, Ints
from recsys.data.examples import TIMES, Examples
from recsys.data.histories import Histories
from recsys.data.ids.objects import clicks_of
from recsys.data.times import SECOND, Time, parse_time
from recsys.data.vocabulary import Vocabularies, Vocabulary
from recsys.runs.documents import DataFacts

_NAMED = 5  # ids in a message


def request_of(
    data: DataFacts,
    vocabularies: Vocabularies,
    items: Sequence[str | int],
    times: Sequence[Time] | None,
    at: Time | None,
    *,
    needs_known: bool,
) -> tuple[Examples | Histories, list[str]]:
    """A session or a new user, and the ids that the model doesn't know.

    A session keeps its clicks on those ids, which are numbered in order after the vocabulary.
    With `needs_known`, a request without any known item is refused.
    """
    if isinstance(items, str):
        raise InputError(f"Give the items as a list, such as [{quoted(items)}].")
    if isinstance(items, Sized) and getattr(items, "ndim", 1) > 0:
        _check_count(len(items))
    vocabulary = vocabularies.items
    ids, times = clicks_of(items, times, vocabulary, data.columns.get("item"))
    if not ids:
        raise InputError("There are no items to recommend from.")
    _check_count(len(ids))
    if len(longest := max(ids, key=len)) > ID_CHARACTERS:
        raise InputError(f"{quoted(longest)} is no id: it has over {ID_CHARACTERS:,} characters.")
    numbers = numbers_of(vocabulary, ids, "item") if needs_known else vocabulary.encode(ids)
    known = numbers != UNKNOWN
    unknown = list(dict.fromkeys(ids[i] for i in np.flatnonzero(~known)))
    if vocabularies.users is not None:
        own = np.array(list(dict.fromkeys(numbers[known])))
        return Histories(np.array([UNKNOWN]), np.array([0, len(own)]), own), unknown
    clicks, request = _times(data, len(numbers), times, at)
    wait = np.nan if request is None else (request - clicks[-1]) / SECOND
    beyond = {id_: number for number, id_ in enumerate(unknown, len(vocabulary))}
    numbers[~known] = [beyond[id_] for id_ in ids if id_ in beyond]
    return Examples.request(numbers, {TIMES: clicks}, wait), unknown


def numbers_of(vocabulary: Vocabulary, ids: list[str], kind: str) -> Ints:
    """Refuses `ids` of which none is known."""
    numbers = vocabulary.encode(ids)
    if (numbers == UNKNOWN).all():
        example, named = vocabulary.decode(np.array([0]))[0], some_of(ids)
        if kind == "user":
            raise InputError(
                f"The model didn't train on the user {named}. Its users are like {example!r}. For "
                "a new user, give the items with --items."
            )
        raise InputError(
            f"The model knows none of the items {named}. Its ids are like {example!r}."
        )
    return numbers


def some_of(ids: list[str]) -> str:
    """Name the first few ids for a message, and count the others."""
    named = ", ".join(map(quoted, ids[:_NAMED]))
    return f"{named} and {len(ids) - _NAMED:,} more" if len(ids) > _NAMED else named


def listed(unknown: list[str]) -> list[str]:
    """The unknown items that a result lists. A warning gives their number if that is not all."""
    if len(unknown) > LISTED_UNKNOWN_ITEMS:
        warn(
            "the model doesn't know %s of a request's items. Only the first %d are listed.",
            f"{len(unknown):,}",
            LISTED_UNKNOWN_ITEMS,
        )
    return unknown[:LISTED_UNKNOWN_ITEMS]


def even_times(data: DataFacts, clicks: int) -> Ints:
    """For clicks without times: the training data's median gap apart."""
    return np.arange(clicks) * round((data.median_gap or 1) * SECOND)


def _check_count(items: int) -> None:
    if items > REQUEST_ITEMS:
        raise InputError(
            f"A request has at most {REQUEST_ITEMS:,} items, and this one has {items:,}. Give the "
            "latest ones."
        )


def _times(
    data: DataFacts, clicks: int, times: Sequence[Time] | None, at: Time | None
) -> tuple[Ints, int | None]:
    if times is None:
        if at is not None:
            raise InputError("A request's time (--at) needs the clicks' times (--times).")
        return even_times(data, clicks), None
    if not data.has_times:
        raise InputError("The model was trained on a log without times: leave them out.")
    parsed = np.array([parse_time(time) for time in (times if at is None else [*times, at])])
    if (np.diff(parsed[:clicks]) < 0).any():
        raise InputError("The times go backwards. Give the clicks oldest first.")
    if parsed[-1] < parsed[clicks - 1]:
        raise InputError(f"The request's time, {at}, is before the last click.")
    return parsed[:clicks], None if at is None else int(parsed[-1])
