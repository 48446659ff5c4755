"""Requests with numbers in place of ids, from which a task builds a model's queries."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recsys.data.actions import ACTIONS, action_numbers
from recsys.data.arrays import UNKNOWN, Bools, Floats, Ints, offsets_of
from recsys.data.examples import TIMES, ClickColumns, select_clicks
from recsys.data.request import Request
from recsys.data.times import SECOND
from recsys.data.vocabulary import Vocabularies, Vocabulary

NO_TIME = -(2**63) + 1
"""Stands for a missing request time."""


class RequestBatch(NamedTuple):
    """Request i has the clicks `offsets[i]:offsets[i + 1]`, oldest first."""

    users: Ints  # [requests], UNKNOWN for anyone whom the run hasn't stored
    at: Ints  # [requests], the request time, or NO_TIME
    is_timed: Bools  # [requests], false if the clicks' times are made up
    offsets: Ints  # [requests + 1]
    items: Ints  # [clicks], with unknown items numbered after the vocabulary
    columns: ClickColumns  # [clicks] each
    liked: Bools  # [clicks], false where a rating is too low, and for a barring event
    unknown: pa.Array  # the ids of the unknown items, in the order of their numbers
    barring: Bools  # [clicks], true for an event that only bars its item
    user_ids: Sequence[str | None]  # [requests], also of users whom the run hasn't stored
    known: Vocabulary  # the model's items, with any that a later catalogue has added
    is_log: bool = False  # whether the clicks are a log's, which may be cumulative

    @classmethod
    def of(
        cls,
        requests: Sequence[Request],
        known: Vocabularies,
        median_gap: float | None,
        actions: Sequence[str],
    ) -> "RequestBatch":
        users = np.full(len(requests), UNKNOWN)
        items, times, bars, unknown, names = [], [], [], list[str](), list[str]()
        for row, request in enumerate(requests):
            if request.user is not None and known.users:
                users[row] = known.users.number(request.user)
            first = len(known.items) + len(unknown)
            others = {id_: number for number, id_ in enumerate(request.unknown_items, first)}
            items += [others.get(id_) or known.items.number(id_) for id_ in request.items]
            unknown += others
            count, given = len(request.items), request.times
            bars.append(np.array(request.barring or [False] * count, bool))
            times.append(even_times(bars[-1], median_gap) if given is None else given)
            names += request.actions or [""] * count
        columns, barring = {TIMES: np.concatenate(times)}, np.concatenate(bars)
        if len(actions) > 1:
            is_given = np.array([name != "" for name in names], np.int8)
            columns[ACTIONS] = action_numbers(names, actions) * is_given
        return cls(
            users=users,
            at=np.array([NO_TIME if request.at is None else request.at for request in requests]),
            is_timed=np.array([request.times is not None for request in requests]),
            offsets=offsets_of(np.array([len(request.items) for request in requests])),
            items=np.array(items, np.int64),
            columns=columns,
            liked=~barring,
            unknown=pa.array(unknown, pa.string()),
            barring=barring,
            user_ids=[request.user for request in requests],
            known=known.items,
        )

    @classmethod
    def of_users(cls, users: Ints, at: int | None, known: Vocabularies) -> "RequestBatch":
        """Make a request without clicks for each of these users."""
        assert known.users is not None
        count, none = len(users), np.zeros(0, np.int64)
        return cls(
            users=users,
            at=np.full(count, NO_TIME if at is None else at),
            is_timed=np.zeros(count, bool),
            offsets=np.zeros(count + 1, np.int64),
            items=none,
            columns={TIMES: none},
            liked=none.astype(bool),
            unknown=pa.array([], pa.string()),
            barring=none.astype(bool),
            user_ids=known.users.decode(users),
            known=known.items,
        )

    def rows(self) -> Ints:
        """The request of each click."""
        return np.arange(len(self.users)).repeat(np.diff(self.offsets))

    def item_ids(self) -> list[str]:
        """The id of each click's item."""
        size, unknown = len(self.known), self.unknown.to_pylist()
        pairs = zip(self.items, self.known.decode(self.items.clip(max=size - 1)), strict=True)
        return [id_ if number < size else unknown[number - size] for number, id_ in pairs]

    def without_barring(self) -> "RequestBatch":
        """Leave out the barring events, which are no input to a model."""
        if (is_kept := ~self.barring).all():
            return self
        return self._replace(
            offsets=offsets_of(is_kept)[self.offsets],
            items=self.items[is_kept],
            columns=select_clicks(self.columns, is_kept),
            liked=self.liked[is_kept],
            barring=self.barring[is_kept],
        )

    def wait(self) -> Floats:
        """The seconds from each request's last click to its request time, or NaN."""
        last = np.append(0, self.columns[TIMES])[self.offsets[1:]]
        return np.where(self.at == NO_TIME, np.nan, (self.at - last) / SECOND)


def even_times(barring: Bools, median_gap: float | None) -> Ints:
    """Make up click times, `median_gap` seconds apart. Barring events don't advance the time."""
    return offsets_of(~barring)[:-1] * round((median_gap or 1) * SECOND)
