"""Small synthetic data, and models fitted to it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from recsys.data.arrays import UNKNOWN, offsets_of
from recsys.data.catalogue.table import Catalogue, Column, Columns
from recsys.data.draws import Draws
from recsys.data.examples import TIMES, Examples, Sessions
from recsys.data.histories import Histories
from recsys.data.times import SECOND
from recsys.data.train_data import TrainData
from recsys.data.visits import Timelines, VisitExamples
from recsys.data.vocabulary import Vocabulary
from recsys.models.base import Model
from recsys.models.tensors import to_device
from recsys.settings.resolve import resolve
from recsys.tasks import find_task
from recsys.tasks.collaborative import CollaborativeTask
from recsys.tasks.history import HistoryTask
from recsys.tasks.session import SessionTask

ITEMS = 30
LISTS = [[0, 1, 2], [2, 0], [3], [4, 5, 0, 6], [6, 7, 1], [5, 2, 7, 3, 0]]
LISTED_ITEMS = 9  # The last has no user.
HOUR = 3600 * SECOND
_NEW_YEAR = 1_704_067_200 * SECOND

Visits = Sequence[tuple[float, Any]]
"""A user's visits, each as (hours since the start of 2024, items)."""


class Samples(NamedTuple):
    """What the contract gives to the models of one task."""

    dim: int
    train_data: Callable[[Sequence[Sequence[int]], int | None], TrainData]  # from lists and items
    requests: Callable[[int], Any]  # from a seed
    examples: Any  # to train on
    smallest: tuple[dict[str, Any], Any]  # `build`'s arguments, and a minimal batch
    has_log_probabilities: bool  # whether its scores are log-probabilities


class Recipe(NamedTuple):
    """A model to check, by its task, name and preset."""

    task: str
    name: str
    preset: str | None = None
    device: str = "cpu"

    def build(
        self, lists: Sequence[Sequence[int]] = LISTS, items: int | None = None, **options: Any
    ) -> Model:
        """A small fitted model in eval mode. Weights depend only on the shapes.

        With `features` it gets a catalogue, whose last item has no click.
        """
        settings = resolve(self.task, self.name, self.preset, {}, has_validation=True)
        data = SAMPLES[self.task].train_data(lists, items)
        if options.get("features"):
            counts = np.append(data.item_counts[:-1], 0)
            data = replace(data, item_counts=counts, catalogue=catalogue_of(range(len(counts))))
        sizes, small = (
            self.sizes(len(data.item_counts), len(lists)),
            {"dim": SAMPLES[self.task].dim},
        )
        small = {key: value for key, value in small.items() if hasattr(settings.model, key)}
        settings = settings.updated({f"model.{k}": v for k, v in (small | options).items()})
        torch.manual_seed(0)
        model = settings.model_type(settings.model, **sizes)
        model.fit(data)
        return model.to(self.device).eval()

    def requests(self, seed: int = 0) -> Any:
        return SAMPLES[self.task].requests(seed)

    def sizes(self, items: int, users: int) -> dict[str, int]:
        """What the model's constructor takes after its config."""
        return dict(zip(find_task(self.task).stored_ids.kinds, (items, users), strict=False))


def catalogue_of(items: Sequence[int]) -> Catalogue:
    """Describe items by a title that their number decides. It recurs after every 12 items."""
    titles = pa.table({"title": [f"colour{item % 3} shape{item % 4}" for item in items]})
    columns = Columns(item="item", others=[Column(name="title", kind="text")])
    ids = Vocabulary(pa.array(map(str, items)))
    return Catalogue(ids, titles, np.ones(len(items), bool), columns)


def sessions_of(*sessions: tuple[Any, Any]) -> Sessions:
    """Build sessions from the (items, seconds) of each."""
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
    """Draw sessions that have repeats, self loops and gaps of zero."""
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


def timelines_of(*users: Visits, steps: bool = False) -> Timelines:
    rows = [
        (user, item, _NEW_YEAR + round(hours * HOUR))
        for user, visits in enumerate(users)
        for hours, items in visits
        for item in items
    ]
    user, item, times = np.array(rows, np.int64).T
    return Timelines.of(user, item, {TIMES: times}, len(users), steps=steps)


def random_visits(seed: int = 0, users: int = 8) -> list[Visits]:
    """Draw users' visits for `timelines_of`: baskets with repeats, minutes to weeks apart."""
    random = np.random.default_rng(seed)
    return [
        [
            (hours, first + random.choice(8, random.integers(1, 4), replace=False))
            for hours in random.choice([0.1, 5, 24, 70, 400], random.integers(2, 7)).cumsum()
        ]
        for first in random.integers(ITEMS - 8, size=users)
    ]


def random_timelines(seed: int = 0, users: int = 8) -> Timelines:
    return timelines_of(*random_visits(seed, users))


def history_data(timelines: Timelines, items: int = ITEMS) -> TrainData:
    """What a history model is given to fit these timelines."""
    return TrainData(
        np.bincount(timelines.items, minlength=items),
        timelines=timelines,
        knows_time=True,
        timed_items=lambda: iter([(timelines.items, timelines.times)]),
    )


def draws_for(examples: Any, step: int = 0) -> Draws:
    return Draws(0, 0, step, np.arange(len(examples)), len(examples))


def inputs_for(model: Model, examples: Any, draws: Draws | None = None) -> Any:
    """Collate examples, on the model's device."""
    some = next(chain(model.parameters(), model.buffers()), torch.empty(0))
    return to_device(model.collate(examples, draws), some.device)


@torch.no_grad()
def scores_of(model: Model, requests: Any) -> Tensor:
    return model.score(inputs_for(model, requests)).cpu()


def _session_data(lists: Sequence[Sequence[int]], items: int | None) -> TrainData:
    counts = np.arange(items or ITEMS, 0, -1)
    return TrainData(counts, 15.0, sessions=lambda: iter([random_sessions(9)]))


def _user_data(lists: Sequence[Sequence[int]], items: int | None) -> TrainData:
    histories = histories_of(lists)
    counts = np.bincount(histories.items, minlength=items or LISTED_ITEMS)
    return TrainData(counts, histories=histories)


def _history_requests(seed: int) -> VisitExamples:
    """The visits of a new user, and of one from the training data who comes back."""
    returning = [*_TRAINING_VISITS[0], (50, [3, 4, 9]), (200, [4])]
    return timelines_of(*random_visits(seed, users=1), returning).examples(knows_time=True)


_TRAINING_VISITS: list[Visits] = [[(0, [3]), (20, [3])], *random_visits(9)]
_TIMELINES = timelines_of(*_TRAINING_VISITS)

SAMPLES = {
    SessionTask.name: Samples(
        dim=8,
        train_data=_session_data,
        requests=lambda seed: random_examples(seed, sessions=3),
        examples=random_examples(),
        smallest=({}, prefixes_of(([3], [0]))),
        has_log_probabilities=True,
    ),
    CollaborativeTask.name: Samples(
        dim=4,
        train_data=_user_data,
        requests=lambda _: replace(
            histories_of(LISTS), users=np.array([0, UNKNOWN, 2, 3, UNKNOWN, 5])
        ),
        examples=np.arange(0, 18, 2),
        smallest=({"lists": [[0, 1, 2], [1]], "items": 3}, np.array([0, 2])),
        has_log_probabilities=False,
    ),
    HistoryTask.name: Samples(
        dim=8,
        train_data=lambda _, items: history_data(_TIMELINES, items or ITEMS),
        requests=_history_requests,
        examples=_TIMELINES.examples(knows_time=True),
        smallest=({}, _TIMELINES.examples(knows_time=True)[:1]),
        has_log_probabilities=True,
    ),
}
