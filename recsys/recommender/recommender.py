"""Recommend from a run folder, in the user's own ids."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recsys.core.errors import InputError, quoted
from recsys.core.warning_list import collecting, lists_warnings
from recsys.core.workers import Workers, parse_workers
from recsys.data.examples import Examples
from recsys.data.histories import Histories
from recsys.data.ids.values import id_of
from recsys.data.options import LogOptions
from recsys.data.times import Time
from recsys.data.vocabulary import Vocabulary
from recsys.recommender.filters import Filter, Ids
from recsys.recommender.logs import Part, log_parts
from recsys.recommender.output import schema_for, write_lists
from recsys.recommender.requests import listed, numbers_of, request_of
from recsys.recommender.scorer import Scorer, lists_on_ray
from recsys.runs.run import Run
from recsys.storage import files

_log = logging.getLogger(__name__)

_USERS = 8192  # in one part


class Recommendation(TypedDict):
    items: list[str]
    scores: list[float]
    unknown_items: list[str]
    warnings: list[str]


class Encoding(TypedDict):
    queries: NDArray[np.float32]  # [sessions, dim]
    p_new: NDArray[np.float32]  # [sessions]
    repeats: list[dict[str, float]]
    votes: list[dict[str, float]]
    unknown_items: list[list[str]]


class Recommender:
    """A trained model on the CPU. `recsys.load` makes one."""

    def __init__(self, run: Run) -> None:
        self._run = run
        with collecting() as self._warnings:  # They concern every answer.
            self._scorer = Scorer(run, "cpu")
        self._vocabularies = self._scorer.vocabularies
        self._items, self._users = self._vocabularies.items, self._vocabularies.users

    def recommend(
        self,
        items: Sequence[str | int] | None = None,
        *,
        user: str | int | None = None,
        times: Sequence[Time] | None = None,
        at: Time | None = None,
        k: int = 20,
        only: Ids = None,
        exclude: Ids = None,
        exclude_seen: bool | None = None,
    ) -> Recommendation:
        """The `k` best items, best first. A collaborative model leaves out the user's own.

        Args:
            items: A session's clicks or a new user's items, oldest first. Those that the model
                doesn't know are listed, up to 100. `recent` and the repeat head may still offer
                them again.
            user: In place of `items`, a user whom a collaborative model trained on.
            times: Each click's time in a session: a `datetime`, ISO 8601 text or Unix time. By
                default the clicks are the training data's median gap apart.
            at: The time of the request. The ODE runs until then, or for as long after the last
                click as it did in training if that ends sooner, which is also the default.
            k: How many items to return. A model that has fewer to offer returns those.
            only: Offer only these items: their ids, or the path of a file of them.
            exclude: Never offer these, likewise.
            exclude_seen: Whether to leave out the request's own items. By default a session's may
                come again. A user's never do, so a collaborative model refuses False.
        """
        _check(k)
        if (items is None) == (user is None):
            raise InputError("Give either items (--items) or a user (--user).")
        self._check_times(times, at)
        request: Examples | Histories
        unknown: list[str] = []
        disliked = None
        if items is None:
            numbers = numbers_of(self._known_users(), [id_of(user) or ""], "user")
            request, disliked = self._seen[numbers], self._disliked[numbers]
        else:
            request, unknown = self._request(items, times, at)
        with collecting() as warnings:
            filter_ = self._filter(only, exclude, exclude_seen)
            offers = self._scorer.best(
                request, pa.array(unknown, pa.string()), disliked, filter_, k
            )
            unknown = listed(unknown)
        return {
            "items": offers.ids.to_pylist(),
            "scores": offers.scores.tolist(),
            "unknown_items": unknown,
            "warnings": self._warnings + warnings,
        }

    @lists_warnings
    def recommend_all(
        self,
        output: files.PathLike,
        *,
        log: Any = None,
        log_options: Mapping[str, Any] | None = None,
        k: int = 20,
        only: Ids = None,
        exclude: Ids = None,
        exclude_seen: bool | None = None,
        workers: Workers = None,
    ) -> dict[str, Any]:
        """Write the `k` best items for each session or user.

        Args:
            output: A `.parquet` or `.csv` file, with `session` or `user`, `rank`, `item`, `score`.
            log: Any log that `prepare` takes. By default, the users that the model trained on.
            log_options: How to read the log, where that differs from the run's own.
            k: How many items for each.
            only, exclude, exclude_seen: As in `recommend`.
            workers: Score on Ray workers, as in `train`. They take GPUs if the cluster has any.
        """
        _check(k)
        path, owner = files.place(output), "session" if self._users is None else "user"
        filter_ = self._filter(only, exclude, exclude_seen)
        if log is None:
            for key in LogOptions.given(log_options):
                raise InputError(f"The option {key} needs a log.")
            parts = self._users_in_parts(self._known_users())
        else:
            needs_known = self._scorer.needs_known
            parts = log_parts(
                self._run, self._vocabularies, log, log_options, needs_known=needs_known
            )
        counts = {f"{owner}s": 0, "skipped": 0}

        def counted() -> Iterator[Part]:
            for part in parts:
                counts[f"{owner}s"] += len(part.ids)
                counts["skipped"] += part.skipped
                yield part

        if workers is None:
            tables: Iterator[pa.Table] = (
                self._scorer.lists(part, filter_, k) for part in counted()
            )
        else:
            tables = lists_on_ray(self._run, counted(), filter_, k, parse_workers(workers))
        rows = write_lists(path, schema_for(owner), tables)
        if rows < k * counts[f"{owner}s"]:
            _log.info("Some lists are shorter than %d: no more items were left to offer.", k)
        return {"output": str(path), **counts, "rows": rows, "warnings": self._warnings}

    def encode(
        self,
        sessions: Sequence[Sequence[str | int]],
        *,
        times: Sequence[Sequence[Time] | None] | None = None,
        at: Sequence[Time | None] | None = None,
    ) -> Encoding:
        """What an index of the exported vectors needs. `docs/serving.md` turns it into scores.

        Args:
            sessions: Each the `items` of `recommend`: a session's clicks, or a new user's items.
            times, at: For each session, those of `recommend`.
        """
        if not (count := len(sessions)):
            raise InputError("There are no sessions to encode.")
        clocks: list[Any] = [[None] * count if each is None else each for each in (times, at)]
        if any(len(each) != count for each in clocks):
            raise InputError(f"Give times and at for each of the {count} sessions.")
        requests, unknown = [], []
        for number, (items, own_times, own_at) in enumerate(zip(sessions, *clocks, strict=True)):
            try:
                self._check_times(own_times, own_at)
                request, own_unknown = self._request(items, own_times, own_at)
            except InputError as error:
                raise InputError(f"Session {number}: {error}") from None
            requests.append(request)
            unknown.append(own_unknown)
        queries, p_new, repeats, votes = self._scorer.encode(requests, unknown)
        unknown = list(map(listed, unknown))
        return Encoding(
            queries=queries, p_new=p_new, repeats=repeats, votes=votes, unknown_items=unknown
        )

    def _request(
        self, items: Sequence[str | int], times: Sequence[Time] | None, at: Time | None
    ) -> tuple[Examples | Histories, list[str]]:
        data, needs_known = self._run.data, self._scorer.needs_known
        return request_of(data, self._vocabularies, items, times, at, needs_known=needs_known)

    def _filter(self, only: Ids, exclude: Ids, exclude_seen: bool | None) -> Filter:
        if self._users is not None and exclude_seen is not None and not exclude_seen:
            raise InputError(
                "exclude_seen=False would have no effect: a collaborative model never recommends "
                "a user's own items. Leave it out, or use a session model, which can repeat them."
            )
        column = self._run.data.columns.get("item")
        encoding = self._run.data.log_options.get("encoding")
        return Filter.of(self._items, column, only, exclude, bool(exclude_seen), encoding)

    def _check_times(self, times: object, at: object) -> None:
        if self._users is not None and (times is not None or at is not None):
            raise InputError("A collaborative model takes no times: give the items oldest first.")

    def _users_in_parts(self, users: Vocabulary) -> Iterator[Part]:
        for first in range(0, len(users), _USERS):
            own = np.arange(first, min(first + _USERS, len(users)))
            yield Part(users.ids.take(own), self._seen[own], self._disliked[own])

    @cached_property
    def _seen(self) -> Histories:
        return self._run.known.histories("seen")

    @cached_property
    def _disliked(self) -> Histories:
        return self._run.known.histories("disliked")

    def _known_users(self) -> Vocabulary:
        if self._users is None:
            raise InputError(
                "A session model knows no users. Give a session's clicks with --items, or a log "
                "of sessions with --input."
            )
        return self._users


def _check(k: int) -> None:
    if not isinstance(k, Integral) or k < 1:
        raise InputError(f"k must be a whole number of at least 1, not {quoted(k)}.")
