"""The settings of GNG-ODE for histories."""

from typing import Literal

from pydantic import Field

from recsys.core.config import unmet
from recsys.models.base import ActionsConfig
from recsys.models.catalogue_encoder import CatalogueConfig


class HistoryOdeConfig(CatalogueConfig, ActionsConfig):
    ode: Literal["rotation", "decay", "none"] = "rotation"
    """Between visits, states decay and rotate, or only decay. With `none`, only order counts."""
    plain_times: bool = False
    """Without the ODE, still give the networks elapsed times, the hour and the weekday."""
    dim: int = Field(64, ge=1, le=16_384)
    """Width of the item vectors."""
    layers: int = Field(0, ge=0, le=16)
    """Gated layers over a user's visits. On a large, dense log the default is 2."""
    hidden: int = Field(48, ge=2, le=4096)
    """Width of the networks that score a user's own items and their neighbours."""
    dropout: float = Field(0.5, ge=0, lt=1)
    """Rate of the dropout on item vectors and on the user's vector."""
    scale: float = Field(6.0, gt=0, le=40)
    """A logit of the softmax over the catalogue is this times a cosine."""
    negatives: int = Field(512, ge=1, le=10_000_000)
    """Negative samples for that softmax, shared by the global batch."""
    votes: int = Field(128, ge=0, le=1000)
    """An item votes for up to this many neighbours: fewer if it is old, or the log has repeats."""
    voters: int = Field(16, ge=1, le=1000)
    """How many of a history's latest rows may vote."""
    max_length: int = Field(2048, ge=1, le=1_000_000)
    """Of a longer history, the model reads at least this many latest rows, and under twice that."""

    @property
    def has_ode(self) -> bool:
        return self.ode != "none"

    @property
    def reads_times(self) -> bool:
        return self.has_ode or self.plain_times

    def without_effect(self) -> dict[str, str]:
        return super().without_effect() | unmet(
            plain_times=(not self.has_ode, "model.ode=none"), voters=(self.votes, "model.votes")
        )


DEFAULTS = {
    "train.batch_size": 256,
    "train.lr": 0.02,
    "train.warmup_steps": 20,
    "train.precision": "fp32",
}
FEW_VISITS = 25_000
SMALL_LOG = {"train.epochs": 4, "train.batch_size": 64, "train.lr": 0.01}
DENSE_LOG = {
    "model.dim": 128,
    "model.layers": 2,
    "model.hidden": 64,
    "model.dropout": 0.2,
    "model.scale": 12,
    "model.votes": 48,
    "model.voters": 8,
    "train.epochs": 5,
    "train.batch_size": 1024,
    "train.lr": 0.01,
}
DENSE_SPACE = {"model.layers": [1, 2, 3], "train.epochs": [5, 8]}
WARM = {"train.lr": 0.01, "train.warmup_steps": 5}
SPACE = {
    "train.lr": {"low": 3e-3, "high": 4e-2, "log": True},
    "train.epochs": [2, 3, 5],
    "model.dim": [32, 64, 128],
    "model.hidden": [32, 48, 96],
    "model.dropout": {"low": 0.1, "high": 0.7},
}
