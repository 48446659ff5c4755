"""The visits that a run has stored, and how they join those of a later dataset."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pyarrow as pa

from recsys.data.actions import renumber_actions
from recsys.data.arrays import UNKNOWN, Bools, Ints, changes, inverse
from recsys.data.bars import BARS, distinct_bars
from recsys.data.examples import TIMES
from recsys.data.times import SECOND
from recsys.data.visit_rows import EARLIER, VisitRows
from recsys.data.visits import Timelines
from recsys.data.vocabulary import Vocabulary

VISITS = pa.schema({"user": pa.string(), "item": pa.string(), "time": pa.int64()})

_ALIKE = 0.9  # An untimed log repeats the stored rows if over this share of positions match.


@dataclass(frozen=True)
class StoredVisits:
    timelines: Timelines
    users: Vocabulary
    items: Vocabulary
    held_out_from: int | None = None  # The model has learned no row of this time or a later one.
    bars: pa.Table = field(default_factory=BARS.empty_table)

    @property
    def is_learned(self) -> Bools:
        times = self.timelines.times
        return (
            np.ones(len(times), bool) if self.held_out_from is None else times < self.held_out_from
        )

    def with_actions(self, old: Sequence[str], new: Sequence[str]) -> Self:
        """Change the numbers of the kinds of events from one run's list to another's."""
        own = self.timelines
        columns = renumber_actions(own.columns, len(own.items), old, new)
        return replace(self, timelines=replace(own, columns=columns))

    def learned_table(self) -> pa.Table:
        """The learned rows as a table of `VISITS`."""
        own = self.timelines
        columns = [self.users.ids.take(own.row_users()), self.items.ids.take(own.items), own.times]
        return pa.table(columns, schema=VISITS).filter(self.is_learned)


@dataclass(frozen=True)
class JoinedVisits:
    """A dataset's rows and stored ones. Ids that only the stored rows have follow the dataset's."""

    rows: VisitRows
    users: Vocabulary
    items: Vocabulary
    bars: pa.Table = field(default_factory=BARS.empty_table)

    def after(self, stored: StoredVisits, *, has_times: bool, learns_again: bool = False) -> Self:
        """Merge in the stored rows that are missing here, as history for the later visits.

        A row that the model already trained on stops being a target, unless `learns_again`.
        """
        users, user = _extended(self.users, stored.users)
        items, item = _extended(self.items, stored.items)
        own, theirs = replace(self.rows, users=len(users)), stored.timelines
        old = replace(
            own,
            user=user[theirs.row_users()],
            item=item[theirs.items],
            time=theirs.times,
            split=np.full(len(theirs.items), EARLIER),
            columns={name: values for name, values in theirs.columns.items() if name != TIMES},
        )
        bars = self.bars
        if has_times:
            own_keys, old_keys = _keys(own, old, "user", "time", "item")
        else:
            old = old.timed_by_position()
            own = own.timed_by_position()
            delay = _delays(own, old)
            own = replace(own, time=own.time + delay[own.user])
            barring = users.translate(Vocabulary(bars["user"].combine_chunks()))
            times = bars["time"].to_numpy() + np.append(delay, 0)[barring]
            bars = bars.set_column(2, "time", pa.array(times))
            own_keys, old_keys = _keys(own, old, "user", "time")
        if not learns_again:
            is_learned = np.isin(own_keys, old_keys[stored.is_learned])
            own = replace(own, split=np.where(is_learned, EARLIER, own.split))
        rows = old[~np.isin(old_keys, own_keys)].followed_by(own)
        return type(self)(rows, users, items, distinct_bars(stored.bars, bars))


def _extended(own: Vocabulary, other: Vocabulary) -> tuple[Vocabulary, Ints]:
    """Append the ids that only `other` has. Also returns the number there of each of its ids."""
    numbers = own.translate(other)
    is_added = numbers == UNKNOWN
    numbers[is_added] = len(own) + np.arange(is_added.sum())
    return Vocabulary(pa.concat_arrays([own.ids, other.ids.filter(is_added)])), numbers


def _keys(one: VisitRows, other: VisitRows, *names: str) -> tuple[Ints, Ints]:
    """Number the rows of both, so that those which agree in the named fields are equal."""
    fields = [np.append(getattr(one, name), getattr(other, name)) for name in names]
    order = np.lexsort(fields)
    keys = np.any([changes(each[order]) for each in fields], axis=0).cumsum()[inverse(order)]
    return keys[: len(one.user)], keys[len(one.user) :]


def _delays(own: VisitRows, old: VisitRows) -> Ints:
    """Return each user's time offset that puts an untimed log after the `old` rows.

    The offsets are 0 if the log repeats those rows, as a cumulative log does.
    """
    earlier = np.bincount(old.user, minlength=old.users) * SECOND
    alike = np.isin(*_keys(own, old, "user", "time", "item")).sum()
    return 0 * earlier if alike > _ALIKE * (own.time < earlier[own.user]).sum() else earlier
