"""Write a list for each user, each session or each item to a file."""

import logging
import math
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from recsys.core.arguments import argument
from recsys.core.errors import InputError
from recsys.core.limits import SIMILAR_FILE_ITEMS
from recsys.core.workers import Workers, parse_workers
from recsys.data.item_filter import ItemFilter
from recsys.data.request import Request
from recsys.data.request_batch import RequestBatch
from recsys.data.times import exact_time
from recsys.data.vocabulary import Vocabulary
from recsys.recommender.output_file import Encoded, encoder_for, schema_for, write_lists
from recsys.recommender.scorer import Part, Scorer
from recsys.recommender.similar import SimilarItems
from recsys.storage.files import StoragePath

_log = logging.getLogger(__name__)

_LISTS = 8192  # most lists in one part
_PARTS = 1024  # the number of parts to aim for, so that many workers get even shares
_SMALLEST = 8  # The smallest part has `_LISTS / _SMALLEST` lists.


class UserRange(NamedTuple):
    """A range of the run's stored users. The worker that scores them builds their queries."""

    first: int
    stop: int
    at: int | None  # the request time, if any

    def part(self, scorer: Scorer) -> Part:
        known, own = scorer.named, np.arange(self.first, self.stop)
        assert known.users is not None
        requests = RequestBatch.of_users(own, self.at, known)
        return scorer.part(known.users.ids.take(own), requests, self.at)


class _Lists(NamedTuple):
    """A part's output rows, and how many of its sessions or users were scored or skipped."""

    encoded: Encoded
    known: int
    trending: int
    skipped: int
    at: int | None


def user_parts(scorer: Scorer, users: Vocabulary, at: int | None) -> list[UserRange]:
    """Split the run's stored users into ranges, independently of the number of workers."""
    at, count = scorer.default_time() if at is None else at, len(users)
    least = math.ceil(_LISTS / _SMALLEST)
    size = min(least * (count // (least * _PARTS) + 1), _LISTS)
    return [UserRange(first, min(first + size, count), at) for first in range(0, count, size)]


def write_recommendations(
    path: StoragePath,
    scorer: Scorer,
    parts: Iterable[Part | UserRange],
    request: Request,
    filter_: ItemFilter,
    workers: Workers,
) -> dict[str, Any]:
    owners = f"{scorer.task.owner}s"
    facts: dict[str, Any] = {owners: 0, "trending": 0, "skipped": 0}

    def counted(scored: Iterable[_Lists]) -> Iterator[Encoded]:
        at = None
        for encoded, known, trending, skipped, at in scored:
            facts[owners] += known + trending
            facts["trending"] += trending
            facts["skipped"] += skipped
            facts.update(scorer.time_used(at))
            yield encoded
        if facts[owners] == facts["trending"] and at is not None:
            raise InputError(
                f"No user has a row before {exact_time(at)}. Give a later {argument('at')}."
            )

    score = partial(
        _score,
        filter_=filter_,
        encode=encoder_for(path),
        k=request.k,
        explain=request.explain,
        fallback=request.fallback,
    )
    if workers is None:
        scored: Iterator[_Lists] = (score(scorer, part) for part in parts)
    else:
        from recsys.distributed.scoring import map_parts

        load = partial(Scorer, assortment=scorer.assortment)
        scored = map_parts(load, score, parts, scorer.run, parse_workers(workers))
    rows = write_lists(path, scorer.schema(explain=request.explain), counted(scored))
    _note_short_lists(rows, facts[owners], request.k)
    return {"output": str(path), **facts, "rows": rows}


def _score(
    scorer: Scorer,
    given: Part | UserRange,
    *,
    filter_: ItemFilter,
    encode: Callable[[pa.Table], Encoded],
    k: int,
    explain: bool,
    fallback: bool,
) -> _Lists:
    whole = given.part(scorer) if isinstance(given, UserRange) else given
    part, known = whole if fallback else whole.only_known(), int(whole.is_known.sum())
    encoded = encode(scorer.lists(part, filter_=filter_, k=k, explain=explain))
    return _Lists(encoded, known, len(part.ids) - known, len(whole.ids) - len(part.ids), part.at)


def write_similar(
    path: StoragePath, scorer: Scorer, similar: SimilarItems, request: Request, filter_: ItemFilter
) -> dict[str, Any]:
    every = scorer.vocabularies.items.ids
    schema = schema_for("similar_to", titles=scorer.assortment.catalogue is not None)
    if len(every) > SIMILAR_FILE_ITEMS:
        raise InputError(
            f"A file of similar items compares every pair, so it takes at most "
            f"{SIMILAR_FILE_ITEMS:,} items, and the model has {len(every):,}. Ask for single items "
            f"with {argument('item')}, or search the item vectors of an export with an index."
        )
    lists = 0

    def tables() -> Iterator[pa.Table]:
        nonlocal lists
        for first in range(0, len(every), _LISTS):
            top = similar.top_k(every[first : first + _LISTS], request, filter_)
            lists += int(np.count_nonzero(top.rank == 1))
            columns = scorer.entries(every.take(top.column), top).values()
            yield pa.table([every.take(first + top.row), top.rank, *columns], schema=schema)

    rows = write_lists(path, schema, map(encoder_for(path), tables()))
    _note_short_lists(rows, lists, request.k)
    return {"output": str(path), "items": lists, "skipped": len(every) - lists, "rows": rows}


def _note_short_lists(rows: int, lists: int, k: int) -> None:
    if rows < k * lists:
        _log.info("Some lists are shorter than %d: no more items were left to offer.", k)
