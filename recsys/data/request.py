"""A request for recommendations, and all the checks that it must pass."""

from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from recsys.core.arguments import argument
from recsys.core.errors import InputError, quoted
from recsys.core.limits import ID_CHARACTERS, REQUEST_ITEMS
from recsys.data.arrays import Ints
from recsys.data.ids.objects import clicks_of
from recsys.data.ids.values import id_of
from recsys.data.times import Time, parse_time
from recsys.data.vocabulary import Vocabularies, Vocabulary
from recsys.storage.files import PathLike

Ids = PathLike | Iterable[Any] | None
"""The path of a file of ids, or the ids in a list, array, Series or frame. In a list, a `Path` is
a file."""

_NAMED = 5  # ids in a message


class Request(NamedTuple):
    """A checked request, in the caller's ids. One for a file of lists has only `k` and filters."""

    k: int
    only: Ids
    exclude: Ids
    exclude_seen: bool
    user: str | None = None
    items: Sequence[str] = ()  # oldest first
    unknown_items: Sequence[str] = ()  # the distinct `items` that the model doesn't know
    times: Ints | None = None  # of the items, in microseconds
    at: int | None = None  # the time of asking, likewise


@dataclass(frozen=True)
class RequestChecker:
    """Turns a caller's arguments into a `Request` to one model, or raises `InputError`."""

    refusals: Callable[[], Mapping[str, str]]  # see `Task.refusals`
    vocabularies: Vocabularies
    item_column: str | None  # its name in the training log
    has_times: bool  # whether that log had times
    needs_known: bool  # whether the model needs an item that it knows

    def check_options(
        self, k: int = 1, only: Ids = None, exclude: Ids = None, exclude_seen: bool | None = None
    ) -> Request:
        """Check the arguments that apply to every list alike."""
        if not isinstance(k, Integral) or k < 1:
            raise InputError(
                f"{argument('k')} must be a whole number of at least 1, not {quoted(k)}."
            )
        if exclude_seen is not None and not exclude_seen:
            self._require("seen items")
        return Request(k, only, exclude, bool(exclude_seen))

    def check_request(
        self,
        items: Sequence[str | int] | None,
        user: str | int | None,
        times: Sequence[Time] | None,
        at: Time | None,
        **options: Any,
    ) -> Request:
        """Check the arguments of one list. `options` are those of `check_options`."""
        request = self.check_options(**options)
        if (items is None) == (user is None):
            raise InputError(f"Give either {argument('items')} or {argument('user')}.")
        if times is not None or at is not None:
            self._require("times")
        if items is None:
            return request._replace(user=self._user(user))
        ids, times = self._clicks(items, times)
        unknown = self._unknown_items(ids)
        clicked, asked = self._times(times, at)
        return request._replace(items=ids, unknown_items=unknown, times=clicked, at=asked)

    def users(self) -> Vocabulary:
        """Return the users that a request may name."""
        self._require("user")
        assert self.vocabularies.users is not None
        return self.vocabularies.users

    def _require(self, feature: str) -> None:
        if refusal := self.refusals().get(feature):
            raise InputError(refusal)

    def _user(self, user: object) -> str:
        users, id_ = self.users(), id_of(user) or ""
        if id_ not in users:
            raise InputError(
                f"The model didn't train on the user {quoted(id_)}. Its users are like "
                f"{users.example!r}. For a new user, give the items with {argument('items')}."
            )
        return id_

    def _clicks(
        self, items: Sequence[str | int], times: Sequence[Time] | None
    ) -> tuple[list[str], list[Time] | None]:
        if isinstance(items, str):
            raise InputError(f"Give the items as a list, such as [{quoted(items)}].")
        if isinstance(items, Sized) and getattr(items, "ndim", 1) > 0:
            _check_count(len(items))  # before a huge array is converted
        ids, times = clicks_of(items, times, self.vocabularies.items, self.item_column)
        if not ids:
            raise InputError("There are no items to recommend from.")
        _check_count(len(ids))
        if len(longest := max(ids, key=len)) > ID_CHARACTERS:
            raise InputError(
                f"{quoted(longest)} is no id: it has over {ID_CHARACTERS:,} characters."
            )
        return ids, times

    def _unknown_items(self, ids: list[str]) -> list[str]:
        items, distinct = self.vocabularies.items, dict.fromkeys(ids)
        unknown = [id_ for id_ in distinct if id_ not in items]
        if self.needs_known and len(unknown) == len(distinct):
            named = ", ".join(map(quoted, ids[:_NAMED]))
            if len(ids) > _NAMED:
                named += f" and {len(ids) - _NAMED:,} more"
            raise InputError(
                f"The model knows none of the items {named}. Its ids are like {items.example!r}."
            )
        return unknown

    def _times(self, times: list[Time] | None, at: Time | None) -> tuple[Ints | None, int | None]:
        if times is None:
            if at is not None:
                raise InputError(f"{argument('at')} needs the clicks' times ({argument('times')}).")
            return None, None
        if not self.has_times:
            raise InputError("The model was trained on a log without times: leave them out.")
        clicked = np.array([parse_time(time) for time in times])
        asked = None if at is None else parse_time(at)
        if (np.diff(clicked) < 0).any():
            raise InputError("The times go backwards. Give the clicks oldest first.")
        if asked is not None and asked < clicked[-1]:
            raise InputError(f"The request's time, {at}, is before the last click.")
        return clicked, asked


def _check_count(items: int) -> None:
    if items > REQUEST_ITEMS:
        raise InputError(
            f"A request has at most {REQUEST_ITEMS:,} items, and this one has {items:,}. Give the "
            "latest ones."
        )
