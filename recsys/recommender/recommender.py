"""`Recommender`, the public class that recommends from a run or an export, in the caller's ids."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from copy import deepcopy
from functools import cache, partial
from typing import Any, cast

import pyarrow as pa

from recsys.core.arguments import argument
from recsys.core.errors import InputError, quoted
from recsys.core.warning_list import collecting, lists_warnings, warn
from recsys.core.workers import Workers
from recsys.data.item_filter import ItemFilter
from recsys.data.options import LogOptions
from recsys.data.request import DEFAULT_K, Ids, RequestChecker
from recsys.data.request_values import Where
from recsys.data.times import Time
from recsys.recommender.description import describe
from recsys.recommender.encoding import encode_sessions
from recsys.recommender.filters import CompiledFilter, FilterCompiler
from recsys.recommender.item_search import ItemSearch
from recsys.recommender.many_lists import (
    UserRange,
    user_parts,
    write_recommendations,
    write_similar,
)
from recsys.recommender.results import Encoding, ItemList, Matches, Recommendation, as_lists
from recsys.recommender.scorer import Part, Scorer
from recsys.recommender.similar import SimilarItems
from recsys.recommender.single_lists import CheckedRequest, SingleLists, stale_warnings
from recsys.recommender.warm_up import rehearse
from recsys.runs.layout import RESULT
from recsys.runs.run import Run
from recsys.storage import files

_log = logging.getLogger(__name__)


class Recommender:
    """A trained model on the CPU. `recsys.load` makes one. One thread at a time may use it."""

    def __init__(self, run: Run) -> None:
        self._run, self._encoding = run, run.data.log_options.get("encoding")
        with collecting() as self._run_warnings:
            self._scorer = Scorer(run, "cpu")
        self._weights_hash = run.weights_hash() if (run.folder / RESULT).exists() else None
        self._adopt_items([])

    def update_catalogue(self, catalogue: Any, *later: Any) -> None:
        """Merge in a newer catalogue. No other call may run on this object meanwhile.

        Its new items come in, and those that it marks as out of stock go out. An item that it lacks
        stays as it was.

        Args:
            catalogue: A file or a frame with a row for each item, as `train` takes.
            later: More of those, such as a table of stock. Each is laid over those before it.
        """
        warnings: list[str] = []
        for each in (catalogue, *later):
            warnings += [text for text in self._lay_over(each) if text not in warnings]
            self._adopt_items(warnings)

    def recommend(
        self,
        items: Sequence[str | int] | None = None,
        *,
        user: str | int | None = None,
        actions: Sequence[str | None] | None = None,
        times: Sequence[Time] | None = None,
        at: Time | None = None,
        k: int = DEFAULT_K,
        only: Ids = None,
        exclude: Ids = None,
        exclude_seen: bool | None = None,
        where: Where = None,
        explain: bool = False,
        fallback: bool = True,
    ) -> Recommendation:
        """Recommend `k` items, best first. A collaborative model leaves out the user's own.

        Args:
            items: A session's clicks, a new user's items, or what `user` has just done, oldest
                first. Those that the model doesn't know are listed, up to 100. Some models, such
                as `recent`, may still offer them again.
            user: A user whose history the run has stored. Any other is a new user.
            actions: Each item's kind of event, such as "view". By default, the log's commonest. One
                such as "shown" or "disliked" only bars its item.
            times: Each item's time: a `datetime`, ISO 8601 text or Unix time. By default a
                session's clicks are the training data's median gap apart, and a history's items
                come just before `at`.
            at: The time of the request. A session's ODE runs until then, or for as long after the
                last click as it did in training if that ends sooner, which is also the default. A
                history model reads only earlier rows. Its default is now or, if the latest row is
                over 30 days old, just after that row.
            k: How many items to return. A model that has fewer to offer returns those.
            only: Offer only these items: their ids, or the path of a file of them.
            exclude: Never offer these, likewise.
            exclude_seen: Whether to leave out the request's own items. By default those of a
                session or a history may come again. A collaborative model refuses False.
            where: Offer only items with these values in the catalogue, as in `{"category": "tea"}`.
                A list stands for any of its values.
            explain: Give each item the reason that weighs most in its score.
            fallback: If the model knows neither the user nor an item, list what is trending, with
                the `source` "trending". With False, that is an error.
        """
        with collecting():  # A warning is logged only once.
            checked = self.check(
                items,
                user=user,
                actions=actions,
                times=times,
                at=at,
                k=k,
                only=only,
                exclude=exclude,
                exclude_seen=exclude_seen,
                where=where,
                explain=explain,
                fallback=fallback,
            )
            _reported(checked.compiled)
            [result] = self.answer([checked])
            for text in result["warnings"][len(self._warnings) :]:
                warn(text)
        return result

    def check(self, items: Sequence[str | int] | None = None, **options: Any) -> CheckedRequest:
        """Validate the arguments of `recommend` for `answer`. Warnings are returned, not logged."""
        return self._single.check(self._check.check_request(items, **options))

    def answer(self, requests: Sequence[CheckedRequest]) -> list[Recommendation]:
        """Score checked requests together. Each gets the result that `recommend` gives it."""
        with collecting() as warnings:
            results = self._single.answer(requests) if requests else []
        for result in results:
            result["warnings"] = self._warnings + result["warnings"] + warnings
        return cast(list[Recommendation], results)

    @lists_warnings
    def recommend_all(
        self,
        output: files.PathLike,
        *,
        log: Any = None,
        log_options: Mapping[str, Any] | None = None,
        at: Time | None = None,
        k: int = DEFAULT_K,
        only: Ids = None,
        exclude: Ids = None,
        exclude_seen: bool | None = None,
        where: Where = None,
        explain: bool = False,
        fallback: bool = True,
        workers: Workers = None,
    ) -> dict[str, Any]:
        """Write the `k` best items for each session or user.

        Args:
            output: A `.parquet` or `.csv` file, with `session` or `user`, `rank`, `item`, `score`.
            log: Any log that `prepare` takes. By default, the users that the run has stored.
            log_options: How to read the log, where that differs from the run's own.
            at: For a history model, the request time. By default it is just after the end of the
                run's log, or of `log` if that is later.
            k: How many items for each.
            only, exclude, exclude_seen, where, explain: As in `recommend`.
            fallback: Give what is trending to those of whom nothing is known. With False, they are
                skipped. If nothing is known of anyone, that is an error either way.
            workers: Score on Ray workers, as in `train`. They take GPUs if the cluster has any.
        """
        request = self._check.check_options(
            k, only, exclude, exclude_seen, at, where, explain, fallback
        )
        path, filter_ = files.storage_path(output), _reported(self._filters.compile(request))
        parts: Iterable[Part | UserRange]
        if log is None:
            for text in stale_warnings(self._scorer, request.at):
                warn(text)
            for key in LogOptions.given(log_options):
                raise InputError(f"The option {key} needs a log, given with {argument('log')}.")
            parts = user_parts(self._scorer, self._check.users(), request.at)
        else:
            from recsys.recommender.input_log import log_parts  # Only a log needs DuckDB.

            parts = log_parts(self._scorer, log, log_options, request.at)
        facts = write_recommendations(path, self._scorer, parts, request, filter_, workers)
        return facts | {"warnings": self._warnings}

    def similar(
        self,
        item: str | int,
        *,
        by: str = "together",
        k: int = DEFAULT_K,
        only: Ids = None,
        exclude: Ids = None,
        where: Where = None,
    ) -> ItemList:
        """List `k` other items for an item's page, best first.

        Args:
            item: Its id. It may be out of stock.
            by: "together" for what is bought or viewed with it, "alike" for what could replace it.
            k, only, exclude, where: As in `recommend`.
        """
        with collecting() as warnings:
            request = self._check.check_similar(by, k=k, only=only, exclude=exclude, where=where)
            ids = pa.array([self._check.check_item(item, by)])
            top = self._similar.top_k(ids, request, _reported(self._filters.compile(request)))
        columns = self._scorer.entries(self._scorer.vocabularies.items.ids.take(top.column), top)
        return cast(ItemList, as_lists(columns) | {"warnings": self._warnings + warnings})

    @lists_warnings
    def similar_all(
        self,
        output: files.PathLike,
        *,
        by: str = "together",
        k: int = DEFAULT_K,
        only: Ids = None,
        exclude: Ids = None,
        where: Where = None,
    ) -> dict[str, Any]:
        """Write the list of `similar` for each of the model's items.

        Args:
            output: A `.parquet` or `.csv` file, with `similar_to`, `rank`, `item`, `score`.
            by, k, only, exclude, where: As in `similar`.
        """
        request = self._check.check_similar(by, k=k, only=only, exclude=exclude, where=where)
        path, filter_ = files.storage_path(output), _reported(self._filters.compile(request))
        facts = write_similar(path, self._scorer, self._similar, request, filter_)
        return facts | {"warnings": self._warnings}

    def encode(
        self,
        sessions: Sequence[Sequence[str | int]],
        *,
        actions: Sequence[Sequence[str | None] | None] | None = None,
        times: Sequence[Sequence[Time] | None] | None = None,
        at: Sequence[Time | None] | None = None,
    ) -> Encoding:
        """Encode sessions as queries to an index of the exported vectors. See `docs/serving.md`.

        Args:
            sessions: Each the `items` of `recommend`: a session's clicks, or a new user's items.
            actions, times, at: For each session, those of `recommend`.
        """
        return encode_sessions(self._scorer, self._check, sessions, times, at, actions)

    def search(self, text: str, k: int = DEFAULT_K) -> Matches:
        """Find up to `k` items whose id and title have each word of `text`, trending ones first."""
        ids = self._item_search().find(str(text), self._check.check_options(k).k)
        return cast(Matches, as_lists({"item": ids} | self._scorer.titles(ids)))

    def describe(self) -> dict[str, Any]:
        """Say what the model is, and what a request may hold. See `docs/serving.md`."""
        return deepcopy(self._description())

    def warm_up(self) -> None:
        """Fill the caches that the first requests would.

        No later request reads the run's folder.
        """
        self._scorer.stored.read_for_requests()
        rehearse(self, self._scorer.named)

    def _lay_over(self, catalogue: Any) -> list[str]:
        """Read and merge one catalogue, and return its warnings."""
        from recsys.ingest.catalogue import read_catalogue  # Loading a model needs no file reader.

        known, column = self._scorer.assortment, self._check.item_column
        like = None if known.catalogue is None else known.catalogue.columns
        with collecting() as warnings:
            newer = read_catalogue(catalogue, known.items, column, self._encoding, like)
            self._scorer.update_catalogue(newer)
        stock = " and ".join(map(quoted, newer.columns.stock))
        _log.info(
            "The catalogue has %s rows, and %s. The model's items: %s.",
            f"{len(newer):,}",
            f"its stock in {stock}" if stock else "no column for stock",
            self._scorer.assortment.changes_since(known),
        )
        return warnings

    def _adopt_items(self, warnings: list[str]) -> None:
        """Rebuild everything that depends on the items. `warnings` are added to every result."""
        scorer, data = self._scorer, self._run.data
        self._warnings, self._similar = self._run_warnings + warnings, SimilarItems(scorer)
        self._check = RequestChecker(
            refusals=partial(scorer.task.refusals, scorer.timing),
            vocabularies=scorer.named,
            item_column=data.columns.get("item"),
            timing=scorer.timing,
            actions=data.actions,
            bar_events=data.log_options.get("bar_events"),
            catalogue=scorer.assortment.catalogue,
        )
        self._filters = FilterCompiler(scorer.assortment, self._check.item_column, self._encoding)
        self._single = SingleLists(scorer, self._check, self._filters)
        self._item_search = cache(lambda: ItemSearch(scorer.assortment, scorer.trending()))
        self._description = cache(partial(describe, scorer, self._weights_hash))


def _reported(compiled: CompiledFilter) -> ItemFilter:
    """Log a compiled filter's warnings and notes, and return the filter."""
    for text in compiled.warnings:
        warn(text)
    for text in compiled.notes:
        _log.info("%s", text)
    return compiled.filter
