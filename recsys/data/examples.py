"""Sessions, and next-click examples as index ranges into them, so that no prefix is copied."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from recsys.data.actions import IS_TARGET
from recsys.data.arrays import UNKNOWN, Bools, Floats, Ints, offsets_of, pack, ranges, unpack

ClickColumns = Mapping[str, np.ndarray]
"""What is known of each click besides its item: a `[clicks]` array for each column's name."""

TIMES = "times"
"""The column that every dataset has: each click's time in microseconds."""


def select_clicks(columns: ClickColumns, clicks: Ints | Bools | slice) -> ClickColumns:
    return {name: values[clicks] for name, values in columns.items()}


@dataclass(frozen=True)
class Examples:
    """Example i predicts `target[i]` from the clicks `start[i]:stop[i]` of a shared pool."""

    items: Ints  # [pool], known items only
    columns: ClickColumns  # [pool] each
    start: Ints  # [examples]
    stop: Ints  # [examples]
    end: Ints  # [examples], where the session ends
    target: Ints  # [examples], may be UNKNOWN
    wait: Floats  # [examples], seconds from the last click to the request; NaN if not given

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
            end=self.end[index],
            target=self.target[index],
            wait=self.wait[index],
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only the examples' own sessions, not the whole pool."""
        sessions, session = np.unique(pack(self.start, self.end), return_inverse=True)
        start, end = unpack(sessions)
        _, clicks = ranges(start, end)
        shift = (offsets_of(end - start)[:-1] - start)[session]
        pool = self.items[clicks], select_clicks(self.columns, clicks)
        bounds = self.start + shift, self.stop + shift, self.end + shift
        return type(self), (*pool, *bounds, self.target, self.wait)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        pool_starts = offsets_of(np.array([len(part.items) for part in parts]))[:-1]
        shifts = np.repeat(pool_starts, [len(part) for part in parts])
        names = parts[0].columns
        return cls(
            items=np.concatenate([part.items for part in parts]),
            columns={n: np.concatenate([part.columns[n] for part in parts]) for n in names},
            start=np.concatenate([part.start for part in parts]) + shifts,
            stop=np.concatenate([part.stop for part in parts]) + shifts,
            end=np.concatenate([part.end for part in parts]) + shifts,
            target=np.concatenate([part.target for part in parts]),
            wait=np.concatenate([part.wait for part in parts]),
        )


@dataclass(frozen=True)
class Sessions:
    """Session i has the clicks `offsets[i]:offsets[i + 1]`, in time order.

    Every click but a session's first is a target, unless a model has learned it already or the
    column `IS_TARGET` says that it is none. All methods list targets in that order.
    """

    offsets: Ints  # [sessions + 1]
    items: Ints  # [clicks], may be UNKNOWN
    columns: ClickColumns  # [clicks] each
    is_new: Bools | None = None  # [clicks], false where an earlier run has learned the click
    rows: Ints | None = None  # [clicks], log row numbers: the order in a log without times

    @property
    def times(self) -> Ints:
        return self.columns[TIMES]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def first(self, sessions: int) -> Self:
        offsets = self.offsets[: sessions + 1]
        return self.with_clicks(slice(offsets[-1]), offsets)

    def with_clicks(self, clicks: Bools | slice, offsets: Ints) -> Self:
        """Keep only these clicks, which `offsets` divides into sessions."""
        is_new = None if self.is_new is None else self.is_new[clicks]
        rows = None if self.rows is None else self.rows[clicks]
        columns = select_clicks(self.columns, clicks)
        return type(self)(offsets, self.items[clicks], columns, is_new, rows)

    def targets(self) -> tuple[Ints, Ints]:
        """Each target's session and click."""
        session, click = ranges(self.offsets[:-1] + 1, self.offsets[1:])
        for mask in (self.is_new, self.columns.get(IS_TARGET)):
            if mask is not None:
                session, click = session[mask[click]], click[mask[click]]
        return session, click

    def repeats(self) -> Bools:
        """Whether each target's item came earlier in its session."""
        session, _ = ranges(self.offsets[:-1], self.offsets[1:])
        _, first_clicks = np.unique(pack(session, self.items), return_index=True)
        repeated = np.ones(len(self.items), dtype=bool)
        repeated[first_clicks] = False
        return repeated[self.targets()[1]]

    def examples(self) -> Examples:
        """An example for each target. Unknown items are skipped in prefixes."""
        known = self.items != UNKNOWN
        known_before = offsets_of(known)
        session, click = self.targets()
        inputs = {name: values for name, values in self.columns.items() if name != IS_TARGET}
        return Examples(
            items=self.items[known],
            columns=select_clicks(inputs, known),
            start=known_before[self.offsets[session]],
            stop=known_before[click],
            end=known_before[self.offsets[session + 1]],
            target=self.items[click],
            wait=np.full(len(click), np.nan),
        )
