"""Users' rows in time order, divided into visits, and the examples that point into them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from recsys.data.actions import ACTIONS, IS_TARGET
from recsys.data.arrays import Bools, Ints, changes, offsets_of, pack, ranges
from recsys.data.examples import TIMES, ClickColumns, select_clicks


@dataclass(frozen=True)
class VisitExamples:
    """Next-visit examples, as index ranges into a shared pool of rows.

    Example i predicts the rows `stop[i]:target_stop[i]` from `start[i]:stop[i]`, which is never
    empty. The examples of one user have the same `start`, so a model can encode their rows once. A
    prediction must read nothing from `stop` on.
    """

    items: Ints  # [pool]; those outside the model's vocabulary are numbered after it
    columns: ClickColumns  # [pool] each
    begins: Bools  # [pool], true for the first row of a visit
    start: Ints  # [examples], the user's first row
    stop: Ints  # [examples]
    target_stop: Ints  # [examples], equal to `stop` in a request
    end: Ints  # [examples], where the user's rows end
    at: Ints  # [examples], the request time or, if the model may not know it, the last row's

    @property
    def times(self) -> Ints:
        return self.columns[TIMES]

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, index: Ints | slice) -> Self:
        return replace(
            self,
            start=self.start[index],
            stop=self.stop[index],
            target_stop=self.target_stop[index],
            end=self.end[index],
            at=self.at[index],
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the rows of the examples' own users, not the whole pool."""
        return type(self), tuple(vars(self.compact()).values())

    def compact(self) -> Self:
        """The same examples, in a pool of their own users' rows alone."""
        start, first, user = np.unique(self.start, return_index=True, return_inverse=True)
        end = self.end[first]
        _, rows = ranges(start, end)
        shift = (offsets_of(end - start)[:-1] - start)[user]
        pool = self.items[rows], select_clicks(self.columns, rows), self.begins[rows]
        bounds = self.start, self.stop, self.target_stop, self.end
        start, stop, target_stop, end = (each + shift for each in bounds)
        return type(self)(*pool, start, stop, target_stop, end, self.at)

    def targets(self) -> tuple[Ints, Ints]:
        """Return each target's example and row, keeping only `IS_TARGET` rows if that is set."""
        example, row = ranges(self.stop, self.target_stop)
        if IS_TARGET not in self.columns:
            return example, row
        is_target = self.columns[IS_TARGET][row]
        return example[is_target], row[is_target]

    def unknown_items(self, items: int) -> tuple[Ints, Ints, Ints]:
        """List the distinct items of each history that are outside a vocabulary of size `items`.

        Returns each one's example, number and column of the scores. Those columns follow the
        vocabulary's, in the order of the items' first rows.
        """
        start, user = np.unique(self.start, return_inverse=True)
        stop = start.copy()
        np.maximum.at(stop, user, self.stop)
        owner, row = ranges(start, stop)
        is_unknown = self.items[row] >= items
        owner, row = owner[is_unknown], row[is_unknown]
        first = np.sort(row[np.unique(pack(owner, self.items[row]), return_index=True)[1]])
        low = first.searchsorted(self.start)
        example, index = ranges(low, first.searchsorted(self.stop))
        return example, self.items[first[index]], items + index - low[example]


@dataclass(frozen=True)
class Timelines:
    """User i has the rows `offsets[i]:offsets[i + 1]`, in time order. A user may have none.

    A visit has each of its items once, in the order of their numbers, whatever the log's order.
    """

    offsets: Ints  # [users + 1]
    items: Ints  # [rows]
    columns: ClickColumns  # [rows] each
    begins: Bools  # [rows], true for the first row of a visit

    @classmethod
    def of(cls, user: Ints, item: Ints, columns: ClickColumns, users: int, *, steps: bool) -> Self:
        """Group rows into visits: a user's rows of one time or, with `steps`, each row alone.

        Steps of one time keep the order in which they are given. Of an item's rows in a visit, the
        one with the rarest kind of event stays.
        """
        times = columns[TIMES]
        rarity = (-columns[ACTIONS],) if ACTIONS in columns else ()
        order = np.lexsort((times, user) if steps else (*rarity, item, times, user))
        begins = changes(user[order]) | changes(times[order]) | steps
        is_kept = begins | changes(item[order])
        order, begins = order[is_kept], begins[is_kept]
        offsets = offsets_of(np.bincount(user[order], minlength=users))
        return cls(offsets, item[order], select_clicks(columns, order), begins)

    @property
    def times(self) -> Ints:
        return self.columns[TIMES]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, users: Ints | slice) -> Self:
        starts, stops = self.offsets[:-1][users], self.offsets[1:][users]
        _, rows = ranges(starts, stops)
        columns = select_clicks(self.columns, rows)
        return type(self)(offsets_of(stops - starts), self.items[rows], columns, self.begins[rows])

    def row_users(self) -> Ints:
        """The user of each row."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def examples(self, *, knows_time: bool, is_target: Bools | None = None) -> VisitExamples:
        """Return an example for each visit with a target, except each user's first visit.

        `is_target`, with a value for each row, keeps only the visits whose first row it marks.
        """
        bounds = np.append(np.flatnonzero(self.begins), len(self.items))
        user = self.offsets.searchsorted(bounds[:-1], "right") - 1
        is_wanted = bounds[:-1] > self.offsets[user]
        if is_target is not None:
            is_wanted &= is_target[bounds[:-1]]
        if IS_TARGET in self.columns:
            is_wanted &= np.diff(offsets_of(self.columns[IS_TARGET])[bounds]) > 0
        user, stop = user[is_wanted], bounds[:-1][is_wanted]
        rows = self.offsets[user], stop, bounds[1:][is_wanted], self.offsets[user + 1]
        at = self.times[stop if knows_time else stop - 1]
        return VisitExamples(self.items, self.columns, self.begins, *rows, at)

    def requests(self, at: Ints | None) -> VisitExamples:
        """An example for the next visit of each user, all of whom must have rows."""
        start, stop = self.offsets[:-1], self.offsets[1:]
        at = self.times[stop - 1] if at is None else at
        return VisitExamples(self.items, self.columns, self.begins, start, stop, stop, stop, at)
