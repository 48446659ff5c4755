"""A request for recommendations, and all the checks that it must pass."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from recsys.core.arguments import argument
from recsys.core.errors import InputError, quoted, unknown
from recsys.core.limits import ID_CHARACTERS, REQUEST_ITEMS
from recsys.data.arrays import Ints
from recsys.data.catalogue.table import Catalogue
from recsys.data.ids.objects import clicks_of
from recsys.data.ids.values import id_of
from recsys.data.request_values import Where, checked_actions, checked_where
from recsys.data.times import Time, exact_time, parse_time
from recsys.data.vocabulary import Vocabularies, Vocabulary
from recsys.storage.files import PathLike

Ids = PathLike | Iterable[Any] | None
"""The path of a file of ids, or the ids in a list, array, Series or frame. In a list, a `Path` is
a file."""

RELATIONS = ("together", "alike")
"""The ways in which items can be similar."""

DEFAULT_K = 20

_NAMED = 5  # ids in a message


class Timing(NamedTuple):
    """What time information a run's model was trained with."""

    has_times: bool  # whether its log had times
    knows_request_time: bool | None  # see `Manifest`


class Refusals(NamedTuple):
    """The error message for each request field that a model doesn't support, or None."""

    user: str | None = None
    times: str | None = None
    at: str | None = None
    at_alone: str | None = None  # `at` without `times`, as for a file of lists
    seen_items: str | None = None  # `exclude_seen=False`


class Request(NamedTuple):
    """A checked request, in the caller's ids. One for a file of lists has no user and no items."""

    k: int
    only: Ids
    exclude: Ids
    exclude_seen: bool
    user: str | None = None  # may be new to the run
    items: Sequence[str] = ()  # oldest first
    unknown_items: Sequence[str] = ()  # the distinct `items` that the model doesn't know
    times: Ints | None = None  # of the items, in microseconds
    at: int | None = None  # the request time, in microseconds
    actions: Sequence[str] | None = None  # of the items, in lower case; "" where it isn't given
    barring: Sequence[bool] | None = None  # for each item, whether its action blocks it
    where: Mapping[str, Sequence[str]] | None = None  # the values that each column may have
    explain: bool = False
    by: str | None = None  # in a request for similar items, one of `RELATIONS`
    fallback: bool = True  # whether an unknown visitor gets trending items
    warnings: Sequence[str] = ()  # not logged, since they may name the user

    def items_of_interest(self) -> list[str]:
        """The items, without those of barring events."""
        barring = self.barring or [False] * len(self.items)
        return [id_ for id_, bars in zip(self.items, barring, strict=True) if not bars]


@dataclass(frozen=True)
class RequestChecker:
    """Turns a caller's arguments into a `Request` to one model, or raises `InputError`."""

    refusals: Callable[[], Refusals]  # lazy, since argument names depend on the caller
    vocabularies: Vocabularies  # with the users that a request may name
    item_column: str | None  # its name in the training log
    timing: Timing
    actions: Sequence[str]  # the kinds of events of interest in the training log
    bar_events: Sequence[str] | None  # see `is_barring`
    catalogue: Catalogue | None

    def check_options(
        self,
        k: int = DEFAULT_K,
        only: Ids = None,
        exclude: Ids = None,
        exclude_seen: bool | None = None,
        at: Time | None = None,
        where: Where = None,
        explain: bool = False,
        fallback: bool = True,
    ) -> Request:
        """Check the arguments that apply to every list alike."""
        if not isinstance(k, Integral) or k < 1:
            raise InputError(
                f"{argument('k')} must be a whole number of at least 1, not {quoted(k)}."
            )
        if exclude_seen is not None and not exclude_seen:
            _refuse(self.refusals().seen_items)
        if where is not None and (where := checked_where(where)) and self.catalogue is None:
            raise InputError(
                f"{argument('where')} needs a catalogue, and the run has none. Give one with "
                f"{argument('catalogue')}."
            )
        return Request(
            k,
            only,
            exclude,
            bool(exclude_seen),
            at=self._at(at, has_times=False),
            where=where,
            explain=bool(explain),
            fallback=bool(fallback),
        )

    def check_similar(self, by: str, **options: Any) -> Request:
        """Check the arguments of lists of similar items. `options` are those of `check_options`."""
        if by not in RELATIONS:
            raise unknown(f"value of {argument('by')}", str(by), RELATIONS)
        return self.check_options(**options)._replace(by=by)

    def check_item(self, item: object, by: str) -> str:
        """Validate the item to find similar ones for. For "alike", a catalogue row is enough."""
        items, id_ = self.vocabularies.items, id_of(item) or ""
        has_row = self.catalogue is not None and id_ in self.catalogue.ids
        if id_ in items or (has_row and by == "alike"):
            return id_
        advice = f"Its ids are like {items.example!r}."
        if has_row:
            advice = f"The catalogue has it, so {argument('by')} can be 'alike'."
        raise InputError(f"The model doesn't know the item {quoted(id_)}. {advice}")

    def check_request(
        self,
        items: Sequence[str | int] | None,
        user: str | int | None = None,
        times: Sequence[Time] | None = None,
        at: Time | None = None,
        actions: Sequence[str | None] | None = None,
        **options: Any,
    ) -> Request:
        """Check the arguments of one list. `options` are those of `check_options`."""
        request = self.check_options(**options)
        if times is not None:
            _refuse(self.refusals().times)
        for keyword, values in (("times", times), ("actions", actions)):
            if values is not None and items is None:
                raise InputError(f"{argument(keyword)} needs {argument('items')}.")
        ids, (times, actions) = self._clicks(items, times=times, actions=actions)
        names, barring, warnings = None, [False] * len(ids), list[str]()
        if actions is not None:
            names, barring, warnings = checked_actions(actions, self.actions, self.bar_events)
        asked = self._at(at, has_times=times is not None)
        user_id = None if user is None else id_of(user) or ""
        if user_id is not None and user_id not in self.users():
            warnings.append(f"the model {self._new_user(user_id)} This is taken to be a new user.")
        return request._replace(
            user=user_id,
            items=ids,
            warnings=warnings,
            unknown_items=[id_ for id_ in dict.fromkeys(ids) if id_ not in self.vocabularies.items],
            actions=names,
            barring=barring,
            times=self._times(times, asked) if times else None,
            at=asked,
        )

    def why_unknown(self, request: Request) -> str | None:
        """Say why neither a request's user nor its items are known. None if one of them is."""
        items, user = self.vocabularies.items, request.user
        if user is not None and user in self.users():
            return None
        wanted = request.items_of_interest()
        if any(id_ in items for id_ in wanted):
            return None
        if wanted:
            named = ", ".join(map(quoted, wanted[:_NAMED]))
            if len(wanted) > _NAMED:
                named += f" and {len(wanted) - _NAMED:,} more"
            return f"The model knows none of the items {named}. Its ids are like {items.example!r}."
        if user is not None:
            advice = f"For a new user, give the items with {argument('items')}."
            return f"The model {self._new_user(user)} {advice}"
        if request.items:
            return "There are no items to recommend from: no item's action is a sign of interest."
        return f"There are no items to recommend from. Give some with {argument('items')}."

    def users(self) -> Vocabulary:
        """Return the users that a request may name."""
        _refuse(self.refusals().user)
        assert self.vocabularies.users is not None
        return self.vocabularies.users

    def _new_user(self, user: str) -> str:
        """Describe an unknown user. It shows only the format of real ids, to leak none."""
        shape = re.sub(r"[^\W\d_]", "x", re.sub(r"\d", "9", self.users().example))
        return (
            f"didn't train on the user {quoted(user)}. Its users' ids have the shape "
            f"{quoted(shape)}, where 9 is a digit and x a letter."
        )

    def _clicks(self, items: Any, **lists: Any) -> tuple[list[str], list[list[Any] | None]]:
        if items is None:
            return [], [None] * len(lists)
        if isinstance(items, str):
            raise InputError(f"Give the items as a list, such as [{quoted(items)}].")
        if isinstance(items, Sized) and getattr(items, "ndim", 1) > 0:
            _check_count(len(items))  # before a huge array is converted
        ids, values = clicks_of(items, lists, self.vocabularies.items, self.item_column)
        _check_count(len(ids))
        if len(longest := max(ids, key=len, default="")) > ID_CHARACTERS:
            raise InputError(
                f"{quoted(longest)} is too long: an id may have {ID_CHARACTERS:,} characters."
            )
        return ids, values

    def _at(self, at: Time | None, *, has_times: bool) -> int | None:
        if at is None:
            return None
        _refuse(self.refusals().at)
        if not has_times:
            _refuse(self.refusals().at_alone)
        return parse_time(at)

    def _times(self, times: list[Time], asked: int | None) -> Ints:
        if not self.timing.has_times:
            raise InputError("The model was trained on a log without times: leave them out.")
        clicked = np.array([parse_time(time) for time in times])
        if (np.diff(clicked) < 0).any():
            raise InputError("The times go backwards. Give the clicks oldest first.")
        if asked is not None and asked < clicked[-1]:
            raise InputError(f"The request's time, {exact_time(asked)}, is before the last click.")
        if self.timing.knows_request_time and asked == clicked[-1]:
            raise InputError(
                f"The request's time, {exact_time(int(clicked[-1]))}, is that of the last item. A "
                "prediction reads only earlier ones, so ask a moment later."
            )
        return clicked


def _check_count(items: int) -> None:
    if items > REQUEST_ITEMS:
        raise InputError(
            f"A request has at most {REQUEST_ITEMS:,} items, and this one has {items:,}. Give the "
            "latest ones."
        )


def _refuse(message: str | None) -> None:
    if message:
        raise InputError(message)
