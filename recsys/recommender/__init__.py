"""Recommend from a run folder, in the user's own ids."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa

from recsys import files
from recsys.data.arrays import UNKNOWN, Ints
from recsys.data.examples import Examples
from recsys.data.histories import Histories
from recsys.data.times import Time
from recsys.data.vocabulary import Vocabulary
from recsys.errors import InputError
from recsys.recommender.lists import schema_for, write_lists
from recsys.recommender.logs import Part, log_parts
from recsys.recommender.scorer import Scorer, lists_on_ray
from recsys.recommender.sessions import session_request
from recsys.training.run import Run
from recsys.workers import Workers, parse_workers

_USERS = 8192  # in one part


class Recommendation(TypedDict):
    items: list[str]
    scores: list[float]
    unknown_items: list[str]


class Recommender:
    """A trained model on the CPU. `recsys.load` makes one."""

    def __init__(self, run: Run) -> None:
        self._run = run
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
    ) -> Recommendation:
        """The `k` best items, best first. A collaborative model leaves out the user's own.

        Args:
            items: A session's clicks or a new user's items, oldest first. Unknown ones are skipped
                and listed.
            user: In place of `items`, a user whom a collaborative model trained on.
            times: Each click's time in a session: a `datetime`, ISO 8601 text or Unix time. By
                default the clicks are the training data's median gap apart.
            at: The time of the request. By default the model's usual tail after the last click.
            k: How many items to return. A model that has fewer to offer returns those.
        """
        _check(k)
        if (items is None) == (user is None):
            raise InputError("Give either items (--items) or a user (--user).")
        if self._users is not None and (times is not None or at is not None):
            raise InputError("A collaborative model takes no times: give the items oldest first.")
        request: Examples | Histories
        unknown: list[str] = []
        disliked = None
        if items is None:
            numbers = _encode(self._known_users(), [str(user)], "user")
            request, disliked = self._seen[numbers], self._disliked[numbers]
        else:
            if isinstance(items, str):
                raise InputError(f"Give the items as a list, such as [{items!r}].")
            ids = [str(item) for item in items]
            numbers = _encode(self._items, ids, "item")
            unknown = list(dict.fromkeys(ids[i] for i in np.flatnonzero(numbers == UNKNOWN)))
            if self._users is None:
                request = session_request(self._run.data, numbers, times, at)
            else:
                own = np.array(list(dict.fromkeys(numbers[numbers != UNKNOWN])))
                request = Histories(np.array([UNKNOWN]), np.array([0, len(own)]), own)
        _, _, best, scores = self._scorer.best(request, disliked, k)
        return {
            "items": self._items.decode(best),
            "scores": scores.tolist(),
            "unknown_items": unknown,
        }

    def recommend_all(
        self,
        output: files.PathLike,
        *,
        log: Any = None,
        log_options: Mapping[str, Any] | None = None,
        k: int = 20,
        workers: Workers = None,
    ) -> dict[str, Any]:
        """Write the `k` best items for each session or user.

        Args:
            output: A `.parquet` or `.csv` file, with `session` or `user`, `rank`, `item`, `score`.
            log: Any log that `prepare` takes. By default, the users that the model trained on.
            log_options: How to read the log, where that differs from the run's own.
            k: How many items for each.
            workers: Score on Ray workers, as in `train`. They take GPUs if the cluster has any.
        """
        _check(k)
        path, owner = files.place(output), "session" if self._users is None else "user"
        if log is None:
            parts = self._users_in_parts(self._known_users())
        else:
            parts = log_parts(self._run, self._vocabularies, log, log_options)
        counts = {f"{owner}s": 0, "skipped": 0}

        def counted() -> Iterator[Part]:
            for part in parts:
                counts[f"{owner}s"] += len(part.ids)
                counts["skipped"] += part.skipped
                yield part

        if workers is None:
            tables: Iterator[pa.Table] = (self._scorer.lists(part, k) for part in counted())
        else:
            tables = lists_on_ray(self._run, counted(), k, parse_workers(workers))
        rows = write_lists(path, schema_for(owner), tables)
        return {"output": str(path), **counts, "rows": rows}

    def _users_in_parts(self, users: Vocabulary) -> Iterator[Part]:
        for first in range(0, len(users), _USERS):
            own = np.arange(first, min(first + _USERS, len(users)))
            yield Part(users.ids.take(own), self._seen[own], self._disliked[own])

    @cached_property
    def _seen(self) -> Histories:
        return self._run.histories("seen")

    @cached_property
    def _disliked(self) -> Histories:
        return self._run.histories("disliked")

    def _known_users(self) -> Vocabulary:
        if self._users is None:
            raise InputError(
                "A session model knows no users. Give a session's clicks with --items, or a log "
                "of sessions with --input."
            )
        return self._users


def _check(k: int) -> None:
    if not isinstance(k, Integral) or k < 1:
        raise InputError(f"k must be a whole number of at least 1, not {k!r}.")


def _encode(vocabulary: Vocabulary, ids: list[str], kind: str) -> Ints:
    """Refuses `ids` of which none is known."""
    if not ids:
        raise InputError("There are no items to recommend from.")
    numbers = vocabulary.encode(ids)
    if (numbers == UNKNOWN).all():
        example, named = vocabulary.decode(np.array([0]))[0], ", ".join(map(repr, ids))
        if kind == "user":
            raise InputError(
                f"The model didn't train on the user {named}. Its users are like {example!r}. For "
                "a new user, give the items with --items."
            )
        raise InputError(
            f"The model knows none of the items {named}. Its ids are like {example!r}."
        )
    return numbers
