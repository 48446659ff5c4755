"""Send one request of each kind, so that no client waits for lazy initialisation."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

from recsys.core.errors import InputError
from recsys.data.request import RELATIONS
from recsys.data.vocabulary import Vocabularies

if TYPE_CHECKING:
    from recsys.recommender.recommender import Recommender

_UNKNOWN_ID = "no such id"


def rehearse(recommender: "Recommender", known: Vocabularies) -> None:
    item = known.items.example
    requests: list[dict[str, Any]] = [
        {"items": [item]},
        {"items": [item, _UNKNOWN_ID], "exclude_seen": True, "explain": True},
        {"items": [_UNKNOWN_ID], "explain": True},
    ]
    if known.users is not None:
        requests += [{"user": known.users.example}, {"user": _UNKNOWN_ID}]
    checked = [recommender.check(**request) for request in requests]
    recommender.answer(checked[:1])
    recommender.answer(checked)
    with suppress(InputError):  # The filter may leave nothing.
        recommender.check(exclude=[item, _UNKNOWN_ID])
    for by in RELATIONS:
        with suppress(InputError):  # Not every model can say which items are alike.
            recommender.similar(item, by=by)
    recommender.search(item)
    recommender.describe()
