"""What a run's `config.json` and `result.json` hold."""

from typing import Any

from pydantic import BaseModel, Field

from recsys.evaluation.metrics import Metrics


class DataFacts(BaseModel):
    """What a run remembers of its dataset."""

    path: str
    content_hash: str
    has_times: bool
    median_gap: float | None = Field(gt=0, lt=1e13)  # of sessions
    last_time: int | None  # of the training split, or of a parent's if that is later
    first_time: int | None = None  # likewise, if that is earlier. Format 1 has none.
    unrecorded_until: int | None = None  # the last click of an ancestor of format 1
    last_start: int | None = None  # when the training split's latest session began
    columns: dict[str, str | None]
    log_options: dict[str, Any]  # that a later log is read with
    day_first: bool | None = None  # likewise


class Overlap(BaseModel):
    """Of a parent's ids and a dataset's."""

    shared: int
    new: int
    absent: int  # from the dataset


class Parent(BaseModel):
    """What a run remembers of the one that it started from."""

    path: str
    weights_hash: str
    last_time: int | None
    first_time: int | None = None
    unrecorded_until: int | None = None
    items: Overlap
    users: Overlap | None = None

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
    """What `train` returns but for the folder, and the hash of the selected weights."""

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
    warnings: list[str] = []
    weights_hash: str
