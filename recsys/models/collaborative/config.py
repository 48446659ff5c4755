"""Settings that collaborative models share."""

import math
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from recsys.core.config import unmet
from recsys.models.base import Preset
from recsys.models.catalogue_encoder import CatalogueConfig


class EmbeddingConfig(CatalogueConfig):
    dim: int = Field(128, ge=1, le=16_384)
    """Width of the embeddings."""
    dropout: float = Field(0.0, ge=0, lt=1)
    """Rate of all of the model's dropout. In most models it drops entries of the graph."""
    init_std: float | None = Field(0.1, gt=0)
    """The standard deviation of the initial embeddings. null is Xavier's uniform."""
    penalty: float = Field(0.0, ge=0)
    """The weight of the embeddings' squared length in the loss."""
    id_dropout: float = Field(0.02, ge=0, lt=1)
    """With features, how often training hides an item's own vector, as a new item has none."""


class RankingConfig(EmbeddingConfig):
    loss: Literal["softmax", "bpr"] = "softmax"
    """A sampled softmax over cosines, or BPR over dot products."""
    negatives: int = Field(512, ge=1, le=10_000_000)
    """Negative samples for the softmax, shared by the global batch or by a group."""
    group_size: int | None = Field(None, ge=1)
    """A step takes its pairs in groups this large, each with new negatives. On for a large log."""
    temperature: float = Field(0.2, ge=0.025)
    """The softmax's temperature: a logit is a cosine divided by this."""
    pairs: Literal["each", "by-user"] = "each"
    """An epoch takes each interaction once, or as many by drawing a user and then an item."""
    recency_decay: float = Field(1.0, ge=0, le=10)
    """In the graph and the loss, an interaction weighs (1 + the user's later ones)^-this."""
    transitions: int = Field(3, ge=0, le=100)
    """The graph links an item to this many of its user's next items, the nth with weight 1 / n."""
    popularity: float = Field(0.2, ge=0, le=1)
    """Scoring scales an item by (1 + the sum of its interactions' squared weights)^this."""
    lateness: float = Field(0.35, ge=0, le=2)
    """Scoring scales an item by (how late it comes in its users' histories)^this."""
    look_ahead: float = Field(0.5, ge=0, le=10)
    """Scoring turns a known user's vector towards the items that follow theirs, by this much."""

    def without_effect(self) -> dict[str, str]:
        softmax = self.loss == "softmax", "model.loss=softmax"
        return super().without_effect() | unmet(negatives=softmax, temperature=softmax)


class MfConfig(RankingConfig):
    transitions: int = Field(0, ge=0, le=100)
    """The graph links an item to this many of its user's next items, the nth with weight 1 / n."""


DEFAULTS = {
    "train.epochs": 15,
    "train.batch_size": 4096,
    "train.lr": 0.02,
    "train.warmup_steps": 0,
    "eval.every_epochs": 5,
}

LARGE_LOG = 2**20
"""The training interactions beyond which the default batch grows with the log."""

_STEPS_PER_EPOCH = 16


def in_large_batches(examples: int) -> dict[str, Any]:
    """Return large-batch settings: few steps an epoch, since each propagates the whole graph."""
    return {
        "train.batch_size": math.ceil(examples / _STEPS_PER_EPOCH),
        "model.group_size": DEFAULTS["train.batch_size"],
        "train.lr": 0.05,
        "train.beta2": 0.9,  # In so few steps, Adam would never forget the first, large gradients.
        "train.epsilon": 1e-12,  # A row's gradient shrinks as the table grows.
    }


CLASSIC_TRAINING = {
    "train.epochs": 1000,
    "train.batch_size": 2048,
    "train.lr": 1e-3,
    "train.schedule": "constant",
    "train.patience": 5,
    "eval.every_epochs": 10,
}


RANKING_SPACE = {
    "train.lr": {"low": 0.005, "high": 0.1, "log": True},
    "model.dim": [64, 128, 256],
    "model.temperature": {"low": 0.1, "high": 0.4, "log": True},
    "model.recency_decay": {"low": 0, "high": 2},
}

LAYERS = {"layers": [1, 2, 3, 4, 5]}
DROPOUTS = {"dropout": [0.1, 0.3, 0.5]}
PENALTIES = {"penalty": [1e-4, 1e-3, 1e-2]}


def published(grid: Mapping[str, Any], name: str = "paper", **model: Any) -> dict[str, Preset]:
    """Return the GODE-CF paper's BPR training, with a `grid` to search and `model.` settings."""
    shared = {"loss": "bpr", "penalty": 1e-4, "pairs": "by-user", "recency_decay": 0}
    shared |= {"transitions": 0, "popularity": 0, "lateness": 0, "look_ahead": 0}
    settings = {f"model.{key}": value for key, value in (shared | model).items()}
    space = {f"model.{key}": values for key, values in grid.items()}
    return {name: Preset(CLASSIC_TRAINING | settings, {"train.epochs": 250}, space)}
