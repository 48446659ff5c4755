"""Answer single requests in two steps: check each alone, and then score many together.

Neither step logs a warning, since that may name a user. Each result lists its own.
"""

import time
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from recsys.core.arguments import argument
from recsys.core.errors import InputError, quoted
from recsys.core.limits import LISTED_UNKNOWN_ITEMS
from recsys.data.arrays import Ints
from recsys.data.request import Request, RequestChecker
from recsys.data.times import exact_time, parse_duration
from recsys.recommender.filters import CompiledFilter, FilterCompiler
from recsys.recommender.results import as_lists
from recsys.recommender.scorer import Scorer

_DAY = parse_duration("1d")
_STALE_DAYS = 90


class CheckedRequest(NamedTuple):
    """A validated request, with its request time and its compiled filter."""

    request: Request
    compiled: CompiledFilter
    checker: RequestChecker  # to detect a catalogue update between `check` and `answer`


class SingleLists:
    def __init__(self, scorer: Scorer, checker: RequestChecker, filters: FilterCompiler) -> None:
        self._scorer, self._checker, self._filters = scorer, checker, filters

    def check(self, request: Request) -> CheckedRequest:
        """Finish the checks that `RequestChecker.check_request` began."""
        warnings = [*request.warnings, *stale_warnings(self._scorer, request.at)]
        request = with_default_time(self._scorer, request)
        if problem := self._checker.why_unknown(request):
            if not request.fallback:
                raise InputError(problem)
            if request.items_of_interest():  # Its ids may have the wrong format.
                warnings.append(f"{problem} Other items are listed by what is trending.")
        elif not request.fallback and not self._has_history(request):
            advice = f"Give a later {argument('at')}, or {argument('items')}."
            raise InputError(f"{_no_history(request)} {advice}")
        compiled = self._filters.compile(request)
        warnings += [*compiled.warnings, *unlisted_warnings(request)]
        return CheckedRequest(request._replace(warnings=warnings), compiled, self._checker)

    def answer(self, checked: Sequence[CheckedRequest]) -> list[dict[str, Any]]:
        """Score the requests in one batch at the largest k, and cut each list to its own k."""
        if any(each.checker is not self._checker for each in checked):
            raise InputError(
                "A request was checked for another model or catalogue. Check it again."
            )
        scorer, requests = self._scorer, [each.request for each in checked]
        batch, lengths = scorer.batch(requests), [each.k for each in requests]
        queries = scorer.queries(batch)
        is_known = scorer.knows(batch, queries)
        top = scorer.top_k(queries, is_known, [c.compiled.filter for c in checked], max(lengths))
        if min(lengths) < max(lengths):
            top = top.entries(top.rank <= np.array(lengths, float)[top.row])
        ids = scorer.item_ids(queries, top.row, top.column)
        results = _by_request(as_lists(scorer.entries(ids, top)), top.row, len(requests))

        if (explains := np.array([each.explain for each in requests])).any():
            own = top.entries(is_own := explains[top.row])
            reasons = as_lists(scorer.reasons(queries, is_known, own, ids.filter(is_own)))
            for row, lists in enumerate(_by_request(reasons, own.row, len(requests))):
                results[row] |= lists if explains[row] else {}
        return [
            lists | self._facts(request, is_known=known)
            for lists, request, known in zip(results, requests, is_known, strict=True)
        ]

    def _has_history(self, request: Request) -> bool:
        """Whether a request has a known item or stored interaction before its request time."""
        return bool(self._scorer.queries(self._scorer.batch([request])).has_known()[0])

    def _facts(self, request: Request, *, is_known: bool) -> dict[str, Any]:
        """Return a result's fields other than its lists."""
        warnings = list(request.warnings)
        if not is_known and not self._checker.why_unknown(request):
            warnings.append(f"{_no_history(request)} The list is what is trending.")
        return {
            "source": "model" if is_known else "trending",
            "unknown_items": list(request.unknown_items[:LISTED_UNKNOWN_ITEMS]),
            **self._scorer.time_used(request.at),
            "warnings": warnings,
        }


def with_default_time(scorer: Scorer, request: Request) -> Request:
    """Fill in the default request time, if the request has none."""
    if request.at is not None:
        return request
    latest = None if request.times is None else int(request.times[-1])
    return request._replace(at=scorer.default_time(latest, time.time_ns() // 1000))


def stale_warnings(scorer: Scorer, at: int | None) -> list[str]:
    """Return a warning if the request time is long after the stored histories end."""
    if at is None or (end := scorer.default_time()) is None or at - end <= _STALE_DAYS * _DAY:
        return []
    return [
        f"{argument('at')} is {(at - end) // _DAY:,} days after the end of the run's log, and the "
        "model knows nothing of that time. Train it on a later log."
    ]


def unlisted_warnings(request: Request) -> list[str]:
    """Warn if there are more unknown items than a result lists."""
    if (count := len(request.unknown_items)) <= LISTED_UNKNOWN_ITEMS:
        return []
    return [
        f"the model doesn't know {count:,} of a request's items. Only the first "
        f"{LISTED_UNKNOWN_ITEMS} are listed."
    ]


def _no_history(request: Request) -> str:
    until = "" if request.at is None else f" before {exact_time(request.at)}"
    return f"The user {quoted(request.user)} has no history{until}."


def _by_request(lists: dict[str, Any], row: Ints, count: int) -> list[dict[str, Any]]:
    """Split flat lists into one dict per request. `row` is each entry's request, ascending."""
    bounds = pairwise(row.searchsorted(np.arange(count + 1)).tolist())
    return [{name: each[start:stop] for name, each in lists.items()} for start, stop in bounds]
