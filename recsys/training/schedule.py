"""The learning-rate schedule. It is a function of the step, so it has no state to save."""

from recsys.settings.train_config import TrainConfig

_DECAY_EPOCHS = 3


def learning_rate(config: TrainConfig, step: int, steps_per_epoch: int) -> float:
    """The rate of the step that follows `step` finished ones."""
    if step < config.warmup_steps:
        return config.lr * (step + 1) / config.warmup_steps
    match config.schedule:
        case "linear":
            total = config.epochs * steps_per_epoch
            return config.lr * (total - step) / (total - config.warmup_steps)
        case "step":
            return config.lr * 0.1 ** (step // steps_per_epoch // _DECAY_EPOCHS)
        case "constant":
            return config.lr
