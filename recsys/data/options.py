"""The options of `prepare`."""

from typing import Literal

from pydantic import Field

from recsys.config import Config


class PrepareOptions(Config):
    task: Literal["session"] = "session"
    session_col: str | None = None
    item_col: str | None = None
    time_col: str | None = None
    min_item_count: int = Field(1, ge=1, lt=2**63)
    drop_unknown: bool = False
    valid_fraction: float = Field(0.2, ge=0, lt=1)
    test_fraction: float = Field(0.2, ge=0, lt=1)
