"""The rows of a history dataset, each with its split, and the examples that they give."""

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from recsys.data.actions import IS_TARGET
from recsys.data.arrays import Bools, Ints, inverse, positions_in_rows, stable_order
from recsys.data.examples import TIMES, ClickColumns, select_clicks
from recsys.data.times import SECOND
from recsys.data.visits import Timelines, VisitExamples

EARLIER = -1
"""The split of a row that a model has learned already. It is input, and never a target."""
TRAIN = 0

_SPLIT = "split"


@dataclass(frozen=True)
class VisitRows:
    """A history dataset's rows, in any order. With `steps`, a user's ties keep their order."""

    user: Ints
    item: Ints
    time: Ints
    split: Ints  # a position in `SPLITS`, or `EARLIER`
    users: int
    steps: bool  # whether each row is a visit of its own
    columns: ClickColumns = field(default_factory=dict)  # any others, such as `ACTIONS`

    def __getitem__(self, rows: Bools) -> Self:
        user, item, time, split = (values[rows] for values in self._fields)
        columns = select_clicks(self.columns, rows)
        return replace(self, user=user, item=item, time=time, split=split, columns=columns)

    def followed_by(self, other: Self) -> Self:
        """Join the rows. A column that one side lacks is zero there."""
        user, item, time, split = map(np.append, self._fields, other._fields)
        columns = {
            name: np.concatenate(
                [
                    each.columns.get(name, np.zeros_like(each.user, like.dtype))
                    for each in (self, other)
                ]
            )
            for name, like in {**self.columns, **other.columns}.items()
        }
        return replace(self, user=user, item=item, time=time, split=split, columns=columns)

    def timed_by_position(self) -> Self:
        """Give each row its position among its user's as its time, in seconds."""
        order = stable_order(self.user)
        return replace(self, time=positions_in_rows(self.user[order])[inverse(order)] * SECOND)

    def learnable(self, items: int) -> Self:
        """Return the rows that a model with `items` items may train on.

        A parent run's rows that are later than the training split are dropped, since they would
        leak the held-out visits.
        """
        is_kept = (self.split <= TRAIN) & (self.item < items)
        if not self.steps and len(times := self.time[self.split == TRAIN]):
            is_kept &= self.time <= times.max()
        return self[is_kept]

    def timelines(self) -> Timelines:
        """Return the rows as timelines for a model's input, without the `IS_TARGET` column."""
        columns = {TIMES: self.time, **self.columns}
        columns.pop(IS_TARGET, None)
        return Timelines.of(self.user, self.item, columns, self.users, steps=self.steps)

    def examples(self, split: int, *, knows_time: bool) -> tuple[Timelines, VisitExamples]:
        """All the rows as timelines, and an example for each visit that is wholly of `split`."""
        columns = {TIMES: self.time, _SPLIT: self.split, **self.columns}
        marked = Timelines.of(self.user, self.item, columns, self.users, steps=self.steps)
        visit = marked.begins.cumsum() - 1
        columns = dict(marked.columns)
        others = np.bincount(visit, columns.pop(_SPLIT) != split)
        timelines = replace(marked, columns=columns)
        return timelines, timelines.examples(knows_time=knows_time, is_target=others[visit] == 0)

    @property
    def _fields(self) -> tuple[Ints, ...]:
        return self.user, self.item, self.time, self.split
