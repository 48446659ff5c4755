"""Encode sessions as queries to an index of the exported vectors."""

from collections.abc import Sequence
from typing import Any, cast

from recsys.core.errors import InputError
from recsys.core.limits import LISTED_UNKNOWN_ITEMS
from recsys.core.warning_list import warn
from recsys.data.request import Request, RequestChecker
from recsys.recommender.results import Encoding
from recsys.recommender.scorer import Scorer
from recsys.recommender.single_lists import unlisted_warnings, with_default_time


def encode_sessions(
    scorer: Scorer, checker: RequestChecker, sessions: Sequence[Any], *others: Sequence[Any] | None
) -> Encoding:
    """Encode sessions as query vectors. `others` are their times, request times and actions."""
    if not (count := len(sessions)):
        raise InputError("There are no sessions to encode.")
    lists = [[None] * count if each is None else each for each in others]
    if any(len(each) != count for each in lists):
        raise InputError(f"Give actions=, times= and at= for each of the {count} sessions.")
    requests = []
    for number, (items, *values) in enumerate(zip(sessions, *lists, strict=True)):
        try:
            requests.append(
                _encodable(scorer, checker, checker.check_request(items, None, *values))
            )
        except InputError as error:
            raise InputError(f"Session {number}: {error}") from None
    encoded = scorer.encode(scorer.queries(scorer.batch(requests)))
    unknown = [list(each.unknown_items[:LISTED_UNKNOWN_ITEMS]) for each in requests]
    return cast(Encoding, encoded | {"unknown_items": unknown})


def _encodable(scorer: Scorer, checker: RequestChecker, request: Request) -> Request:
    """Reject a session with no item that the model can read: the fallback has no query vector."""
    reads_unknown = scorer.repeats_unknown or not scorer.task.needs_known_items
    is_read = reads_unknown and request.items_of_interest()
    if not is_read and (problem := checker.why_unknown(request)):
        raise InputError(problem)
    for text in (*request.warnings, *unlisted_warnings(request)):
        warn(text)
    return with_default_time(scorer, request)
