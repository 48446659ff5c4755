"""The data that a model has trained on, which a warm start or a later test leaves out."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from recsys.data.arrays import Bools, ranges
from recsys.data.bars import BARS
from recsys.data.dataset import Dataset
from recsys.data.examples import Sessions
from recsys.data.manifest import SplitName
from recsys.data.pairs import pack_pairs, pair_numbers
from recsys.data.vocabulary import Vocabularies, Vocabulary
from recsys.data.warm_start.latest_clicks import CLICKS
from recsys.data.warm_start.stored_visits import StoredVisits


@dataclass(frozen=True)
class LearnedRows:
    until: int | None  # the time of the last click, if the model's logs had times
    items: Vocabulary
    pairs: pa.Table | None = None  # `user` and `item`: what a collaborative model trained on
    last_start: int | None = None  # when the latest session began, if that is known
    first: int | None = None  # the first click's time; needed to accept late-arriving rows
    clicks: pa.Table | None = None  # `item` and `time`: a session model's `latest_clicks`
    unrecorded_until: int | None = None  # Up to this time, `clicks` may lack learned ones.
    rare: pa.Table | None = None  # `id` and `count`: items that a session model found too rare
    day_first: bool | None = None  # how its logs wrote dates, which a later log may not show
    visits: StoredVisits | None = None  # a history model's
    knows_request_time: bool | None = None  # whether a history model was told its visits' times
    actions: Sequence[str] = ()  # the model's kinds of events, by number
    bar_events: Sequence[str] = ()  # the kinds that it was told to bar by
    impressions: Sequence[str] = ()  # see `Manifest`
    bars: pa.Table = field(default_factory=BARS.empty_table)  # its users' barring events

    def digest(self) -> str:
        facts = [self.until, self.first, self.unrecorded_until, self.day_first]
        digest = hashlib.sha256(json.dumps([*facts, self.items.ids.to_pylist()]).encode())
        visits = self.visits.learned_table() if self.visits else None
        for table in (self.pairs, self.clicks, self.rare, visits):
            for batch in [] if table is None else table.to_batches(2**16):
                digest.update(json.dumps(batch.to_pydict()).encode())
        return digest.hexdigest()

    def reaches(self, time: int) -> bool:
        """Whether the model trained on any row at or after `time`, even a wrongly dated one."""
        if self.clicks and time <= self.clicks["time"][-1].as_py():
            return True
        if self.visits and (self.visits.timelines.times[self.visits.is_learned] >= time).any():
            return True
        return self.until is not None and time <= self.until

    def is_new(self, sessions: Sessions, items: Vocabulary) -> Bools:
        """For each click, whether it comes after the last trained-on click of its session.

        A session is recognised only by two remembered clicks, since another visitor may have
        clicked the same item at the same time. `items` is the vocabulary of `sessions`.
        """
        session, _ = ranges(sessions.offsets[:-1], sessions.offsets[1:])
        never = np.iinfo(np.int64).min
        until = np.full(len(sessions), self.unrecorded_until or never)
        if self.clicks:
            own = {"item": items.ids.take(sessions.items), "time": sessions.times}
            table = pa.table(own, schema=CLICKS).append_column("session", pa.array(session))
            near = self.clicks.filter(pc.is_in(self.clicks["time"], pa.array(sessions.times)))
            found = table.join(near, ["item", "time"], join_type="left semi", use_threads=False)
            number, time = found["session"].to_numpy(), found["time"].to_numpy()
            is_known = np.bincount(number)[number] > 1
            np.maximum.at(until, number[is_known], time[is_known])
        return sessions.times > until[session]

    def interactions_in(self, dataset: Dataset, *splits: SplitName) -> int:
        """How many of a collaborative dataset's interactions the model trained on."""
        if self.pairs is None:
            return 0
        theirs = pair_numbers(self.pairs, dataset.all_users, dataset.all_items)
        return int(np.isin(pack_pairs(dataset.histories(*splits)), theirs).sum())

    @property
    def vocabularies(self) -> Vocabularies:
        users = None if self.pairs is None else Vocabulary(self.pairs["user"].unique())
        return Vocabularies(self.items, self.visits.users if self.visits else users)

    def visits_in(self, dataset: Dataset, split: SplitName) -> int:
        """How many of a history split's examples are older than the last learned row."""
        if self.until is None or not dataset.manifest.has_times:
            return 0
        _, examples = dataset.held_out_visits(split)
        return int((examples.times[examples.stop] < self.until).sum())

    def is_earlier(self, sessions: Sessions) -> Bools:
        """Whether each session lies within the period that the model trained on."""
        if self.until is None:
            return np.zeros(len(sessions), bool)
        began = sessions.times[sessions.offsets[:-1]] <= (self.last_start or self.until)
        return began & (sessions.times[sessions.offsets[1:] - 1] <= self.until)

    def sessions_in(self, dataset: Dataset, split: SplitName) -> int:
        """How many of a split's sessions with an example are from the time of the learned ones."""
        span, count = dataset.manifest.splits[split].times, 0
        if self.until is None or span is None or span[0] > self.until:
            return 0
        for sessions in dataset.sessions_of(split):
            count += int(self.is_earlier(sessions)[np.unique(sessions.targets()[0])].sum())
        return count
