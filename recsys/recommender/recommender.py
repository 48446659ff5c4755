"""`Recommender`, the public class that recommends from a run or an export, in the caller's ids."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, TypedDict, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from recsys.core.arguments import argument
from recsys.core.errors import InputError
from recsys.core.limits import LISTED_UNKNOWN_ITEMS
from recsys.core.warning_list import collecting, lists_warnings, warn
from recsys.core.workers import Workers, parse_workers
from recsys.data.item_filter import ItemFilter
from recsys.data.options import LogOptions
from recsys.data.queries import QueryBatch
from recsys.data.request import Ids, Request, RequestChecker
from recsys.data.request_batch import RequestBatch
from recsys.data.times import Time
from recsys.data.vocabulary import Vocabulary
from recsys.recommender.filters import build_filter
from recsys.recommender.output_file import schema_for, write_lists
from recsys.recommender.scorer import Part, Scorer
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
        self._task, self._vocabularies = self._scorer.task, self._scorer.vocabularies
        self._check = RequestChecker(
            refusals=self._task.refusals,
            vocabularies=self._vocabularies,
            item_column=run.data.columns.get("item"),
            has_times=run.data.has_times,
            needs_known=self._scorer.needs_known,
        )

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
        """Recommend `k` items, best first. A collaborative model leaves out the user's own.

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
        request = self._check.check_request(
            items, user, times, at, k=k, only=only, exclude=exclude, exclude_seen=exclude_seen
        )
        queries = self._queries([request])
        with collecting() as warnings:
            top = self._scorer.ranker.top_k(queries, self._filter(request), request.k)
            unknown = _unknown_to_list(request)
        return {
            "items": self._scorer.item_ids(queries, top.row, top.column).to_pylist(),
            "scores": top.scores.tolist(),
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
        request = self._check.check_options(k, only, exclude, exclude_seen)
        path, owner, filter_ = files.storage_path(output), self._task.owner, self._filter(request)
        if log is None:
            for key in LogOptions.given(log_options):
                raise InputError(f"The option {key} needs a log, given with {argument('log')}.")
            parts = self._user_parts(self._check.users())
        else:
            from recsys.recommender.input_log import log_parts  # Only a log needs DuckDB.

            parts = log_parts(self._scorer, log, log_options)
        counts = {f"{owner}s": 0, "skipped": 0}

        def counted() -> Iterator[Part]:
            for part in parts:
                counts[f"{owner}s"] += len(part.ids)
                counts["skipped"] += part.skipped
                yield part

        lists = partial(Scorer.lists, filter_=filter_, k=k)
        if workers is None:
            tables: Iterator[pa.Table] = (lists(self._scorer, part) for part in counted())
        else:
            from recsys.distributed.scoring import map_parts

            tables = map_parts(Scorer, lists, counted(), self._run, parse_workers(workers))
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
        """Encode sessions as queries to an index of the exported vectors. See `docs/serving.md`.

        Args:
            sessions: Each the `items` of `recommend`: a session's clicks, or a new user's items.
            times, at: For each session, those of `recommend`.
        """
        if not (count := len(sessions)):
            raise InputError("There are no sessions to encode.")
        times = [None] * count if times is None else times
        at = [None] * count if at is None else at
        if not len(times) == len(at) == count:
            raise InputError(f"Give times= and at= for each of the {count} sessions.")
        requests = []
        for number, (items, own_times, own_at) in enumerate(zip(sessions, times, at, strict=True)):
            try:
                requests.append(self._check.check_request(items, None, own_times, own_at))
            except InputError as error:
                raise InputError(f"Session {number}: {error}") from None
        encoded = self._scorer.encode(self._queries(requests))
        return cast(Encoding, encoded | {"unknown_items": list(map(_unknown_to_list, requests))})

    def _queries(self, requests: list[Request]) -> QueryBatch:
        batch = RequestBatch.of(requests, self._vocabularies, self._run.data.median_gap)
        return self._scorer.queries(batch)

    def _filter(self, request: Request) -> ItemFilter:
        encoding = self._run.data.log_options.get("encoding")
        return build_filter(request, self._vocabularies.items, self._check.item_column, encoding)

    def _user_parts(self, users: Vocabulary) -> Iterator[Part]:
        """Yield the queries of all the users that the model trained on."""
        for first in range(0, len(users), _USERS):
            own = np.arange(first, min(first + _USERS, len(users)))
            yield Part(users.ids.take(own), self._scorer.queries(RequestBatch.of_users(own)))


def _unknown_to_list(request: Request) -> list[str]:
    """Return the unknown items for a result, with a warning if there are too many to list."""
    if (count := len(request.unknown_items)) > LISTED_UNKNOWN_ITEMS:
        warn(
            f"the model doesn't know {count:,} of a request's items. Only the first "
            f"{LISTED_UNKNOWN_ITEMS} are listed."
        )
    return list(request.unknown_items[:LISTED_UNKNOWN_ITEMS])
