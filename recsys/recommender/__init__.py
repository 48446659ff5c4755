"""Recommend from a run folder, in the user's own ids."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, TypedDict

import numpy as np
import pyarrow as pa
import torch

from recsys import files
from recsys.data.arrays import UNKNOWN, Ints
from recsys.data.examples import Examples
from recsys.data.histories import Histories
from recsys.data.times import Time
from recsys.data.vocabulary import Vocabulary
from recsys.errors import InputError
from recsys.evaluation.ranks import rows_at_a_time, top_scores
from recsys.evaluation.users import hide
from recsys.recommender.lists import schema_for, write_lists
from recsys.recommender.logs import Part, log_parts
from recsys.recommender.sessions import session_request
from recsys.training.run import Run


class Recommendation(TypedDict):
    items: list[str]
    scores: list[float]
    unknown_items: list[str]


class Recommender:
    """A trained model on the CPU. `recsys.load` makes one."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._model, self._vocabularies = run.load_model()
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
        _, _, best, scores = self._best(request, disliked, k)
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
    ) -> dict[str, Any]:
        """Write the `k` best items for each session or user.

        Args:
            output: A `.parquet` or `.csv` file, with `session` or `user`, `rank`, `item`, `score`.
            log: Any log that `prepare` takes. By default, the users that the model trained on.
            log_options: How to read the log, where that differs from the run's own.
            k: How many items for each.
        """
        _check(k)
        path, owner = files.local_path(output), "session" if self._users is None else "user"
        if log is None:
            parts: Iterable[Part] = [Part(self._known_users().ids, self._seen, self._disliked)]
        else:
            parts = log_parts(self._run, self._vocabularies, log, log_options)
        counts, schema = {f"{owner}s": 0, "skipped": 0}, schema_for(owner)
        size = rows_at_a_time(len(self._items), self._run.settings.eval.batch_size)

        def lists() -> Iterator[pa.Table]:
            for ids, requests, disliked, skipped in parts:
                counts[f"{owner}s"] += len(ids)
                counts["skipped"] += skipped
                for first in range(0, len(ids), size):
                    own = slice(first, first + size)
                    row, place, best, scores = self._best(
                        requests[own], disliked and disliked[own], k
                    )
                    columns = ids.take(first + row), place + 1, self._items.ids.take(best), scores
                    yield pa.table(columns, schema=schema)

        rows = write_lists(path, schema, lists())
        return {"output": str(path), **counts, "rows": rows}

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

    @torch.no_grad()
    def _best(
        self, request: Examples | Histories, disliked: Histories | None, k: int
    ) -> tuple[Ints, Ints, Ints, Any]:
        """Of each offer: its row of the request, its place in that row's list, item and score."""
        scores = self._model.score(self._model.collate(request))
        if isinstance(request, Histories):
            hide(scores, request)
        if disliked is not None:
            hide(scores, disliked)
        values, items = (part.numpy() for part in top_scores(scores, k))
        row, place = np.nonzero(values > -np.inf)
        return row, place, items[row, place], values[row, place]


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
