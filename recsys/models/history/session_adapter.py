"""Turn a neural session model into a history model, whose session is a history's latest rows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field

from recsys.data.arrays import Bools, Ints, inverse, offsets_of, pack
from recsys.data.batch import SessionBatch
from recsys.data.draws import Draws
from recsys.data.examples import Sessions, select_clicks
from recsys.data.prefixes import items_in_columns
from recsys.data.train_data import TrainData
from recsys.data.visits import Timelines, VisitExamples
from recsys.models.history.columns import score_columns
from recsys.models.history.latest_rows import latest_rows, without_unknown
from recsys.models.session.config import NeuralConfig
from recsys.models.session.neighbour_votes import NextClicks, pair_weights
from recsys.models.session.neural import Inputs, NeuralSessionModel
from recsys.models.session.targets import Targets
from recsys.models.tensors import tensor


class LatestRowsConfig(NeuralConfig):
    max_length: int = Field(50, ge=1, le=10_000)
    """How many of a history's latest rows the model reads."""
    # The session models' defaults for the next three were chosen on sessions alone.
    repeat_cosines: bool = False
    """With votes, the repeat head also reads a common item's cosine to the last row's item."""
    backward: float = Field(1.0, ge=0, le=1)
    """What an item that came before another adds to its neighbours' counts, against one after."""
    weigh_votes: bool = False
    """A vote counts more for an item that the softmax likes, that is rising, or that is rare."""


class SessionAdapter(NeuralSessionModel):
    """A mixin that makes a neural session model a history model. List it first among the bases.

    A history is encoded once for all the items of its next visit, and their losses are averaged.
    Items' neighbours are counted in the order in which users first had them, so a user adds to a
    pair's count once, and training can subtract exactly that.
    """

    config_type: ClassVar[type[NeuralConfig]] = LatestRowsConfig
    defaults: ClassVar[Mapping[str, Any]] = {"train.epochs": 3, "train.batch_size": 256}

    def fit(self, data: TrainData) -> None:
        assert data.timelines is not None
        sessions, self._arrival = first_arrivals(data.timelines)
        super().fit(replace(data, sessions=lambda: iter([sessions])))

    def inherit(self, parent: Self, source: Ints) -> None:
        """Add nothing: `fit` has counted the parent's rows too."""

    def collate(self, examples: Any, draws: Draws | None = None) -> Inputs:
        if draws is not None:
            return self._for_training(examples, draws)
        examples, length = examples.compact(), self.config.max_length
        if not self.repeats_unknown:
            examples = without_unknown(examples, self.items)
        sessions, _ = latest_rows(examples, length)
        batch = SessionBatch.pack(sessions, length)
        inputs = self._with_unknown(batch)
        assert inputs.unknown is not None
        example = inputs.nodes.session.numpy()
        item = items_in_columns(sessions, example, inputs.unknown.column.numpy(), self.items)
        column, width = score_columns(examples, example, item, self.items)
        unknown = inputs.unknown._replace(column=tensor(column), extra_columns=width - self.items)
        return inputs._replace(unknown=unknown if width > self.items else None)

    def _for_training(self, examples: VisitExamples, draws: Draws) -> Inputs:
        sessions, rows = latest_rows(examples, self.config.max_length)
        batch, structure = self.arrange(SessionBatch.pack(sessions, self.config.max_length))
        example, target_row = examples.targets()
        target, sampler = examples.items[target_row], self._sampler
        targets = Targets.of_baskets(example, target, batch, draws, sampler, self.config)
        if not self.voting:
            return Inputs(self._nodes(batch), structure, targets)

        # The votes have few weights, and one of a visit's new items is enough to train them.
        is_new = targets.outcome.numpy() >= batch.nodes
        drawn = target_row[_draw_one(example, is_new, draws)]
        arrival = self._arrival[rows[batch.node_latest]]
        distances = self._arrival[drawn][batch.node_session] - arrival
        item, own = examples.items[drawn], pair_weights(distances, self.config.backward)
        next_clicks = NextClicks(tensor(item), tensor(sampler.chance(item)), tensor(own))
        return Inputs(self._nodes(batch), structure, targets, next_clicks)


def first_arrivals(timelines: Timelines) -> tuple[Sessions, Ints]:
    """Make a session of each user's distinct items, in the order of their first visits.

    Also returns, for each row, its item's click in those sessions. A basket's items are shuffled,
    or an item's neighbours would be those that have numbers near its own.
    """
    user = timelines.row_users()
    keys = pack(user, timelines.items)
    _, first, pair = np.unique(keys, return_index=True, return_inverse=True)
    shuffled = np.random.default_rng(0).random(len(first))
    order = np.lexsort((shuffled, timelines.begins.cumsum()[first]))
    rows, offsets = first[order], offsets_of(np.bincount(user[first], minlength=len(timelines)))
    sessions = Sessions(offsets, timelines.items[rows], select_clicks(timelines.columns, rows))
    return sessions, inverse(order)[pair]


def _draw_one(example: Ints, is_wanted: Bools, draws: Draws) -> Ints:
    """Draw the index of one target of each example: a wanted one, if it has any."""
    wanted = np.bincount(example, is_wanted)
    nth = (draws.per_example() * wanted).astype(np.int64)
    return np.lexsort((~is_wanted, example))[offsets_of(np.bincount(example))[:-1] + nth]
