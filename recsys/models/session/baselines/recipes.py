"""The `paper` presets of the session baselines."""

from typing import Any

from recsys.models.base import Preset

# SR-GNN's training, which many later papers took over.
SR_GNN_TRAINING = {
    "train.batch_size": 100,
    "train.schedule": "step",
    "train.weight_decay": 1e-5,
    "train.decoupled_decay": False,
}
GNG_ODE_TRAINING = {"train.schedule": "step", "train.weight_decay": 1e-4, "train.patience": 2}


def published(training: dict[str, Any] | None = None, **model: Any) -> dict[str, Preset]:
    """Return the preset `paper`: a softmax over the whole catalogue, with no repeat head."""
    plain = {"negatives": 0, "repeat_head": False, "similarity": "dot"}
    model = plain | {"dropout": 0.2} | model
    usual = {"train.epochs": 30, "train.lr": 1e-3, "train.warmup_steps": 0}
    settings = usual | {"train.schedule": "constant"} | (training or {})
    settings |= {f"model.{key}": value for key, value in model.items()}
    return {"paper": Preset(settings, {"train.epochs": 4}, {"model.dim": [64, 128, 256, 512]})}
