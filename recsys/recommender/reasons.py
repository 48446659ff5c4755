"""Put into words why a model has recommended each item."""

import re
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest

import numpy as np
import pyarrow as pa
import torch

from recsys.data.actions import ACTIONS
from recsys.data.arrays import UNKNOWN, Bools, Ints, pack, stable_order
from recsys.data.column_names import words
from recsys.data.examples import TIMES
from recsys.data.queries import QueryBatch
from recsys.data.request import Timing
from recsys.data.times import SECOND
from recsys.evaluation.ranker import TopK
from recsys.models.base import Model, Reason
from recsys.recommender.assortment import Assortment

_BATCH, _MOST_SCORES = 256, 2**25

_NO_REASON = "ranked highly by the model"
"""The reason for an item that isn't a repeat, when the model gives no reason of its own."""
_NOT_POPULAR = "fills up the list"
"""The reason for a rarely clicked item in a trending list."""

_SENTENCES = {
    "follows": "often follows {}",
    "like": "like {}",
    "together": "often goes with {}",
    "because": "because of {}",
}
_VERBS = {  # The first that matches an action's name describes it.
    "added to the cart": r"cart|basket|\bbag\b",
    "saved": r"wish|\bfav|\bsave|bookmark",
    "bought": r"\bbuy|bought|purchas|transaction|\border",
    "rated": r"\brat(e|ed|ing)\b|review",
    "viewed": r"view|detail|^pv$",
    "clicked": r"click",
    "played": r"\bplay|listen|stream",
    "watched": r"watch",
    "liked": r"\blike",
}
_NEUTRAL_VERB = "chosen"
_UNITS = {"day": 86_400 * SECOND, "hour": 3600 * SECOND, "minute": 60 * SECOND}


@dataclass(frozen=True)
class Explainer:
    model: Model
    assortment: Assortment
    actions: Sequence[str]  # the run's
    timing: Timing
    is_popular: Bools  # see `popular_items`

    def columns(
        self,
        queries: QueryBatch,
        is_known: Bools,
        top: TopK,
        ids: pa.Array,
        barred: Container[tuple[int, str | None]],
    ) -> dict[str, pa.Array]:
        """Return the columns `reason` and `reason_item` for the recommended items `ids`.

        A query that isn't known has a trending list. No reason names a `barred` (query, id) pair.
        """
        reasons, repeats = self._reasons(queries, is_known, top), self._repeats(queries, top)
        named = [self._named_id(queries, reason) for reason in reasons]
        titles = self.assortment.titles(pa.array([id_ or "" for id_ in named], pa.string()))
        texts = []
        for entry, (reason, title) in enumerate(zip(reasons, titles.to_pylist(), strict=True)):
            row = int(top.row[entry])
            sentence = reason and self._sentence(reason, top.column[entry])
            if sentence and (row, named[entry]) not in barred:
                texts.append(sentence.format(title or named[entry]))
            else:
                texts.append(repeats[entry] or (_NO_REASON if is_known[row] else _NOT_POPULAR))
                named[entry] = ids[entry].as_py() if repeats[entry] else None
        return {"reason": pa.array(texts, pa.string()), "reason_item": pa.array(named, pa.string())}

    def _sentence(self, reason: Reason, column: int) -> str | None:
        """Choose a reason's words. An item with few clicks isn't called popular or trending."""
        if reason.kind not in ("popular", "trending"):
            return _SENTENCES.get(reason.kind)
        if column >= len(self.is_popular) or not self.is_popular[column]:
            return None
        return reason.kind if self.timing.has_times else "popular"

    @torch.no_grad()
    def _reasons(self, queries: QueryBatch, is_known: Bools, top: TopK) -> list[Reason | None]:
        """Ask the model for the reason behind each recommended item of the known queries."""
        found: list[Reason | None] = [Reason("trending")] * len(top.row)
        entries = np.flatnonzero(is_known[top.row])
        asked, row = np.unique(top.row[entries], return_inverse=True)
        size = min(_BATCH, max(1, _MOST_SCORES // self.model.items))
        for first in range(0, len(asked), size):
            own = slice(*row.searchsorted([first, first + size]))
            examples = queries[asked[first : first + size]].for_model()
            reasons = self.model.reasons(examples, row[own] - first, top.column[entries[own]])
            for entry, reason in zip_longest(entries[own], reasons or ()):
                found[entry] = reason
        return found

    def _named_id(self, queries: QueryBatch, reason: Reason | None) -> str | None:
        if reason is None or reason.item == UNKNOWN:
            return None
        known = self.assortment.items.ids
        if reason.item < len(known):
            return known[int(reason.item)].as_py()
        return queries.unknown_id(int(reason.item))

    def _repeats(self, queries: QueryBatch, top: TopK) -> list[str | None]:
        """Describe how often and how recently each recommended item occurs in its query, if so."""
        own = queries.own_clicks()
        at = queries.times_of_asking() if self.timing.knows_request_time else None
        keys, wanted = pack(own.row, own.column), pack(top.row, top.column)
        order = stable_order(keys)
        first, stop = (keys[order].searchsorted(wanted, side) for side in ("left", "right"))
        verbs = [_verb(action) for action in self.actions] or [_NEUTRAL_VERB]
        kinds = own.values.get(ACTIONS, np.zeros(len(keys), np.int8))
        found: list[str | None] = [None] * len(wanted)
        for entry in np.flatnonzero(stop > first):
            clicks = order[first[entry] : stop[entry]]
            counts = Counter(verbs[kind] for kind in kinds[clicks])
            text = " and ".join(f"{verb} {_times(count)}" for verb, count in counts.items())
            if at is not None:
                ago = _ago(at[top.row[entry]] - own.values[TIMES][clicks[-1]])
                text += f", most recently {ago}" if len(clicks) > 1 else f", {ago}"
            found[entry] = text
        return found


def popular_items(counts: Ints) -> Bools:
    """Return a mask of the items whose count is at least the median among clicked items."""
    return counts >= (np.median(counts[counts > 0]) if counts.any() else 1)


@cache
def _verb(action: str) -> str:
    name = " ".join(words(action))
    return next((verb for verb, like in _VERBS.items() if re.search(like, name)), _NEUTRAL_VERB)


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def _ago(microseconds: int) -> str:
    for unit, length in _UNITS.items():
        if count := microseconds // length:
            return f"{count:,} {unit}{'s' if count > 1 else ''} ago"
    return "a moment ago"
