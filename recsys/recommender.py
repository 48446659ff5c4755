"""Recommend from a run folder, in the user's own ids."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
import torch

from recsys.data.arrays import UNKNOWN, Ints
from recsys.data.examples import Examples
from recsys.data.times import SECOND, Time, parse_times
from recsys.errors import InputError
from recsys.evaluation.ranks import top_scores
from recsys.training.run import Run


class Recommendation(TypedDict):
    items: list[str]
    scores: list[float]
    unknown_items: list[str]


class Recommender:
    """A trained model on the CPU. `recsys.load` makes one."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._model, self._vocabulary = run.load_model()

    def recommend(
        self,
        items: Sequence[str | int],
        *,
        times: Sequence[Time] | None = None,
        at: Time | None = None,
        k: int = 20,
    ) -> Recommendation:
        """The `k` best next items for a session, best first.

        Args:
            items: The session's clicks, oldest first. Unknown ones are skipped and listed.
            times: Each click's time: a `datetime`, ISO 8601 text or Unix time. By default the
                clicks are the training data's median gap apart.
            at: The time of the request. By default the model's usual tail after the last click.
            k: How many items to return. A model that has fewer to offer returns those.
        """
        if isinstance(items, str):
            raise InputError(f"Give the session's items as a list, such as [{items!r}].")
        if k < 1:
            raise InputError(f"k must be at least 1, not {k}.")
        ids = [str(item) for item in items]
        if not ids:
            raise InputError("The session has no items.")
        numbers = self._vocabulary.encode(ids)
        known = numbers != UNKNOWN
        if not known.any():
            example = self._vocabulary.decode(np.array([0]))[0]
            raise InputError(
                f"The model knows none of the items {', '.join(map(repr, ids))}. "
                f"Its ids are like {example!r}."
            )
        clicks, request = self._times(len(ids), times, at)
        wait = np.nan if request is None else (request - clicks[known][-1]) / SECOND
        with torch.no_grad():
            examples = Examples.request(numbers[known], clicks[known], wait)
            scores, best = top_scores(self._model.score(self._model.collate(examples)), k)
        offered = scores > -torch.inf
        return {
            "items": self._vocabulary.decode(best[offered].numpy()),
            "scores": scores[offered].tolist(),
            "unknown_items": list(dict.fromkeys(ids[i] for i in np.flatnonzero(~known))),
        }

    def _times(
        self, clicks: int, times: Sequence[Time] | None, at: Time | None
    ) -> tuple[Ints, int | None]:
        if times is None:
            if at is not None:
                raise InputError("A request's time (--at) needs the clicks' times (--times).")
            return np.arange(clicks) * round(self._run.data.median_gap * SECOND), None
        if not self._run.data.has_times:
            raise InputError("The model was trained on a log without times: leave them out.")
        if len(times) != clicks:
            raise InputError(f"There are {clicks} items but {len(times)} times.")
        parsed = parse_times([*times] if at is None else [*times, at])
        if (np.diff(parsed[:clicks]) < 0).any():
            raise InputError("The times go backwards. Give the clicks oldest first.")
        if parsed[-1] < parsed[clicks - 1]:
            raise InputError(f"The request's time, {at}, is before the last click.")
        return parsed[:clicks], None if at is None else int(parsed[-1])
