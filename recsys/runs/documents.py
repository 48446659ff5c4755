"""What a run's `config.json` and `result.json` hold."""

from typing import Any

from pydantic import BaseModel, Field

from recsys.data.actions import MOST_ACTIONS, joined_actions
from recsys.data.dataset import Dataset
from recsys.data.inherited_options import options_to_inherit
from recsys.evaluation.metrics import Metrics


class DataFacts(BaseModel):
    """What a run remembers of its dataset."""

    path: str
    content_hash: str
    has_times: bool
    median_gap: float | None = Field(gt=0, lt=1e13)  # between a session's clicks
    last_time: int | None  # the last click that the run or an ancestor trained on
    first_time: int | None  # the first such click, if it is known
    unrecorded_until: int | None  # clicks.parquet may lack trained-on clicks up to this time
    last_start: int | None  # when the training split's latest session began
    first_held_out: int | None = None  # the first time of the splits that it can catch up on
    learned_valid: bool = False  # whether the scored model trained on the validation split
    columns: dict[str, str | None]
    log_options: dict[str, Any]  # for reading later logs
    prepare_options: dict[str, Any] = {}  # all those of its dataset. Format 1 has none.
    day_first: bool | None  # whether the log's dates have the day before the month
    knows_request_time: bool | None = None  # history models only; if False, each row is a visit
    actions: list[str] = Field([], max_length=MOST_ACTIONS)  # the kinds of events, by number
    impressions: list[str] = []  # see `Manifest`

    @classmethod
    def of(cls, dataset: Dataset, parent: "Parent | None") -> "DataFacts":
        manifest = dataset.manifest
        times = [parent.first_time, parent.last_time] if parent else []
        if span := manifest.splits["train"].times:
            times += [span[0], min(span[1], manifest.last_time or span[1])]
        began = manifest.splits["train"].last_start
        held_out = (manifest.splits[name].times for name in manifest.learnable_held_out)
        return cls(
            path=str(dataset.path),
            content_hash=manifest.content_hash,
            has_times=manifest.has_times,
            median_gap=manifest.median_gap,
            last_time=max((time for time in times if time is not None), default=None),
            first_time=min((time for time in times if time is not None), default=None),
            unrecorded_until=parent.unrecorded_until if parent else None,
            last_start=began if began and began <= (manifest.last_time or began) else None,
            first_held_out=min((times[0] for times in held_out if times), default=None),
            columns=manifest.columns,
            log_options=options_to_inherit(manifest),
            prepare_options=manifest.options,
            day_first=manifest.day_first,
            knows_request_time=manifest.knows_request_time,
            actions=joined_actions(parent.actions if parent else [], manifest.actions),
            impressions=manifest.impressions,
        )


class Overlap(BaseModel):
    """How many ids a warm start's parent and its dataset have in common."""

    shared: int
    new: int
    absent: int  # from the dataset


class Parent(BaseModel):
    """What a run remembers of the one that it started from."""

    path: str
    weights_hash: str
    last_time: int | None
    first_time: int | None
    unrecorded_until: int | None
    items: Overlap
    users: Overlap | None = None
    actions: list[str] = []

    def describe(self) -> list[str]:
        return [f"Starting from {self.path}."] + [
            f"{kind}: {n.shared:,} carried over, {n.new:,} new, {n.absent:,} absent but kept."
            for kind, n in (("Items", self.items), ("Users", self.users))
            if n
        ]


class ExportOrigin(BaseModel):
    """The part of an export's `export.json` that names the run which it came from."""

    run: str


class RunConfig(BaseModel):
    recsys_version: str
    id: str = Field(pattern="^[0-9a-f]{32}$")
    task: str
    model: str
    settings: dict[str, Any]
    data: DataFacts
    parent: Parent | None


class RunResult(BaseModel):
    """A `result.json`: the result of `train` without `run`, and the best weights' hash."""

    model: str
    steps: int
    best_step: int
    seconds: float = Field(ge=0, allow_inf_nan=False)
    valid: Metrics | None
    test: Metrics | None
    test_counts: dict[str, int] | None
    baselines: dict[str, Metrics]
    parent: dict[str, Any] | None
    caught_up: dict[str, int] | None = None
    knows_request_time: bool | None = None  # None unless it predicts users' visits
    warnings: list[str]
    weights_hash: str
