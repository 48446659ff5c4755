"""Sample lists for the report. Their visitors are made up, since a real one's list is private."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from recsys.data.catalogue.table import Catalogue
from recsys.recommender.recommender import Recommender
from recsys.runs.run import Run

_LENGTH = 5
_VISITORS = ((0,), (10,), (30, 100))  # each one's items, by their ranks in popularity


class Sample(NamedTuple):
    chosen: list[str]  # the titles of the visitor's items
    offered: list[tuple[str, str]]  # each item's title, and the reason for it


def sample_lists(run: Run) -> Iterator[Sample]:
    """Recommend for visitors who have chosen popular items, and for one who has chosen nothing."""
    recommender, known = Recommender(run), run.stored
    counts = known.item_counts()
    popular = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    for ranks in (*_VISITORS, ()):
        numbers = popular[[rank for rank in ranks if rank < len(popular)]]
        if len(numbers) < len(ranks):
            continue
        items = known.vocabularies.items.decode(numbers)
        answer = recommender.recommend(items, k=_LENGTH, exclude_seen=True, explain=True)
        offered = zip(_titles(known.catalogue, answer["items"]), answer["reasons"], strict=True)
        yield Sample(_titles(known.catalogue, items), list(offered))


def _titles(catalogue: Catalogue | None, items: list[str]) -> list[str]:
    """Each item's title or, if it has none, its id."""
    titles = catalogue.titles(items) if catalogue else [None] * len(items)
    return [title or item for title, item in zip(titles, items, strict=True)]
