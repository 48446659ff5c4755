"""A dataset's `manifest.json`: how its log was read, and what its splits hold."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from recsys.data.actions import MOST_ACTIONS
from recsys.data.catalogue.table import Columns
from recsys.data.options import TaskName
from recsys.data.shard_file import Shard

SplitName = Literal["train", "valid", "test"]
SPLITS: tuple[SplitName, ...] = ("train", "valid", "test")
HELD_OUT = SPLITS[1:]


class Split(BaseModel):
    shards: list[Shard]
    times: tuple[int, int] | None  # the times of the first and the last click
    last_start: int | None = None  # when its latest session began
    repeats: int = 0  # targets that their session or user already has
    unknown_targets: int = 0
    unknown_users: int = 0  # examples of a user who is not in the training split
    rows: int = 0  # of a history dataset, in which a split may have rows and yet no example
    visits: int = 0  # including users' first visits, which aren't examples
    targets: int = 0  # the rows of the visits that are examples

    @property
    def sequences(self) -> int:
        return sum(shard.sequences for shard in self.shards)

    @property
    def examples(self) -> int:
        return sum(shard.examples for shard in self.shards)


class CatalogueFacts(BaseModel):
    """A summary of the catalogue that `prepare` read."""

    columns: Columns
    rows: int
    out_of_stock: int
    log_items: int  # the distinct items of the log
    described: int  # those of them that have a row
    joined: int  # catalogue items in the vocabulary that have no training click


class Manifest(BaseModel):
    task: TaskName
    content_hash: str = Field(pattern="^[0-9a-f]{64}$")
    options: dict[str, Any]
    columns: dict[str, str | None]
    gap: str | None  # the pause at which sessions were cut
    rows: int
    dropped: dict[str, int]
    items: int
    users: int | None
    median_gap: float | None
    splits: dict[SplitName, Split] = Field(min_length=len(SPLITS))
    last_time: int | None = None  # the log's end, ignoring a few stray rows far beyond it
    warnings: list[str] = []  # from reading the log
    guesses: list[str] = []  # about the log's format, as sentences
    events: dict[str, int] = {}  # how many rows the commonest event types have
    day_first: bool | None = None  # if the log has dates like 10/03/2024
    knows_request_time: bool | None = None  # history only: whether a model sees a visit's time
    # The event types that show interest, by index.
    actions: list[str] = Field([], max_length=MOST_ACTIONS)
    bar_events: list[str] = []  # the kinds that bar an item
    impressions: list[str] = []  # kinds named like those, which often precede a click instead
    bars: int = 0  # how many such events are stored
    catalogue: CatalogueFacts | None = None

    @property
    def has_times(self) -> bool:
        return self.columns.get("time") is not None

    @property
    def has_features(self) -> bool:
        """Whether it has a catalogue with a column that a model can read."""
        columns = self.catalogue.columns.others if self.catalogue else []
        return any(column.kind != "none" for column in columns)

    @property
    def has_test_log(self) -> bool:
        """Whether the test split is a log of its own, which is never learned from."""
        return self.options["test_fraction"] is None

    @property
    def learnable_held_out(self) -> tuple[SplitName, ...]:
        """The held-out splits that a run is fine-tuned on after it is scored."""
        return HELD_OUT[:1] if self.has_test_log else HELD_OUT

    @property
    def content_folder(self) -> str:
        return "content-" + self.content_hash[:16]
