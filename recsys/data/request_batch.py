"""Requests with numbers in place of ids, from which a task builds a model's queries."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from recsys.data.arrays import UNKNOWN, Bools, Floats, Ints, offsets_of
from recsys.data.examples import TIMES, ClickColumns
from recsys.data.request import Request
from recsys.data.times import SECOND
from recsys.data.vocabulary import Vocabularies


class RequestBatch(NamedTuple):
    """Request i has the clicks `offsets[i]:offsets[i + 1]`, oldest first."""

    users: Ints  # [requests], UNKNOWN for anyone whom the model didn't train on
    wait: Floats  # [requests], seconds from the last click to the request; NaN if not given
    offsets: Ints  # [requests + 1]
    items: Ints  # [clicks], with unknown items numbered after the vocabulary
    columns: ClickColumns  # [clicks] each
    liked: Bools  # [clicks], false where a rating is too low
    unknown: pa.Array  # the ids of the unknown items, in the order of their numbers

    @classmethod
    def of(
        cls, requests: Sequence[Request], known: Vocabularies, median_gap: float | None
    ) -> "RequestBatch":
        users, wait = np.full(len(requests), UNKNOWN), np.full(len(requests), np.nan)
        items, times, unknown = [], [], list[str]()
        for row, request in enumerate(requests):
            if request.user is not None and known.users:
                users[row] = known.users.number(request.user)
            first = len(known.items) + len(unknown)
            others = {id_: number for number, id_ in enumerate(request.unknown_items, first)}
            items += [others.get(id_) or known.items.number(id_) for id_ in request.items]
            unknown += others
            given = request.times
            times.append(even_times(len(request.items), median_gap) if given is None else given)
            if request.at is not None:
                wait[row] = (request.at - times[-1][-1]) / SECOND
        offsets = offsets_of(np.array([len(request.items) for request in requests]))
        numbers, columns = np.array(items, np.int64), {TIMES: np.concatenate(times)}
        liked = np.ones(len(items), bool)
        return cls(users, wait, offsets, numbers, columns, liked, pa.array(unknown, pa.string()))

    @classmethod
    def of_users(cls, users: Ints) -> "RequestBatch":
        """Make a request without clicks for each of these users."""
        wait, offsets = np.full(len(users), np.nan), np.zeros(len(users) + 1, np.int64)
        none, unknown = offsets[:0], pa.array([], pa.string())
        return cls(users, wait, offsets, none, {TIMES: none}, none.astype(bool), unknown)


def even_times(clicks: int, median_gap: float | None) -> Ints:
    """Make up times for clicks that have none: the training data's median gap apart."""
    return np.arange(clicks) * round((median_gap or 1) * SECOND)
