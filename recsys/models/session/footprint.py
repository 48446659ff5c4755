"""The memory that training a neural session model needs."""

from recsys.models.base import Footprint, Load
from recsys.models.session.config import NeuralConfig

_STATES = 20  # vectors saved for the backward pass, even for a session of one click


def footprint(config: NeuralConfig, load: Load) -> Footprint:
    """Count the table and Adam's moments. A full softmax adds a unit table and 2 gradients.

    To catch up, one of the moments is held twice while its rows are renumbered.
    """
    neighbours, rows = _neighbour_numbers(config), load.items // load.row_shards
    tables = rows * ((3 if config.negatives else 6) * config.dim + neighbours)
    tables += load.items * config.features
    each = min(config.negatives or load.items, load.items) + _STATES * config.dim
    advice = "Lower model.dim, raise train.accumulate"
    if not config.negatives:
        advice += ", sample with model.negatives=2048"
    else:
        advice += ", use more --workers"
    carrying = 4 * rows * (4 * config.dim + neighbours)
    return Footprint(4 * (tables + load.batch * each), 0, advice, carrying)


def shardable_bytes(config: NeuralConfig) -> int:
    """The bytes of an item's row, Adam state and neighbours. 0 under a full softmax."""
    return 4 * (3 * config.dim + _neighbour_numbers(config)) if config.negatives else 0


def _neighbour_numbers(config: NeuralConfig) -> int:
    return 2 * config.votes + config.weigh_votes if config.repeat_head and config.votes else 0
