"""Small synthetic data, and models fitted to it."""

from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from recsys.data.arrays import UNKNOWN, offsets_of
from recsys.data.draws import Draws
from recsys.data.examples import TIMES, Examples, Sessions
from recsys.data.histories import Histories
from recsys.data.times import SECOND
from recsys.data.train_data import TrainData
from recsys.models.base import Model, to_device
from recsys.settings.resolve import resolve

ITEMS = 30
LISTS = [[0, 1, 2], [2, 0], [3], [4, 5, 0, 6], [6, 7, 1], [5, 2, 7, 3, 0]]
LISTED_ITEMS = 9  # The last has no user.


class Recipe(NamedTuple):
    task: str
    name: str
    preset: str | None = None
    device: str = "cpu"

    def build(
        self, lists: Sequence[Sequence[int]] = LISTS, items: int | None = None, **options: Any
    ) -> Model:
        """A small fitted model in eval mode. Weights depend only on the shapes."""
        settings = resolve(self.task, self.name, self.preset, {}, has_validation=True)
        if self.task == "session":
            sizes, small = {"items": items or ITEMS}, {"dim": 8}
            data = TrainData(
                np.arange(sizes["items"], 0, -1), 15.0, sessions=lambda: iter([random_sessions(9)])
            )
        else:
            sizes, small = {"items": items or LISTED_ITEMS, "users": len(lists)}, {"dim": 4}
            histories = histories_of(lists)
            counts = np.bincount(histories.items, minlength=sizes["items"])
            data = TrainData(counts, histories=histories)
        small = {key: value for key, value in small.items() if hasattr(settings.model, key)}
        settings = settings.updated({f"model.{k}": v for k, v in (small | options).items()})
        torch.manual_seed(0)
        model = settings.model_type(settings.model, **sizes)
        model.fit(data)
        return model.to(self.device).eval()

    def requests(self, seed: int = 0) -> Any:
        if self.task == "session":
            return random_examples(seed, sessions=3)
        known = histories_of(LISTS)
        return Histories(np.array([0, UNKNOWN, 2, 3, UNKNOWN, 5]), known.offsets, known.items)


def sessions_of(*sessions: tuple[Any, Any]) -> Sessions:
    """From (items, seconds) for each session."""
    seconds = np.concatenate([times for _, times in sessions])
    return Sessions(
        offsets_of(np.array([len(items) for items, _ in sessions])),
        np.concatenate([items for items, _ in sessions]),
        {TIMES: np.round(seconds * SECOND).astype(np.int64)},
    )


def prefixes_of(*sessions: tuple[Any, Any]) -> Examples:
    """One example for each session, whose prefix is all of it."""
    whole = sessions_of(*(([*items, 0], [*times, times[-1]]) for items, times in sessions))
    return whole.examples()[np.cumsum([len(items) for items, _ in sessions]) - 1]


def random_sessions(seed: int = 0, sessions: int = 8) -> Sessions:
    """With repeats, self loops and gaps of zero."""
    random = np.random.default_rng(seed)
    return sessions_of(
        *(
            (random.integers(5, size=n) + random.integers(ITEMS - 5), gaps.cumsum())
            for n in random.integers(2, 9, size=sessions)
            for gaps in [random.choice([0, 10, 15, 20, 70], size=n)]
        )
    )


def random_examples(seed: int = 0, sessions: int = 8) -> Examples:
    return random_sessions(seed, sessions).examples()


def histories_of(lists: Sequence[Sequence[int]]) -> Histories:
    user = np.repeat(np.arange(len(lists)), [len(items) for items in lists])
    return Histories.of(user, np.concatenate(lists), len(lists))


def draws_for(examples: Any, step: int = 0) -> Draws:
    return Draws(0, 0, step, np.arange(len(examples)), len(examples))


def inputs_for(model: Model, examples: Any, draws: Draws | None = None) -> Any:
    """On the model's device."""
    some = next(chain(model.parameters(), model.buffers()), torch.empty(0))
    return to_device(model.collate(examples, draws), some.device)


@torch.no_grad()
def scores_of(model: Model, requests: Any) -> Tensor:
    return model.score(inputs_for(model, requests)).cpu()
